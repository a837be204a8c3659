"""`agency eval check`."""

import os
from collections.abc import Iterable
from typing import Literal

from agency_eval.checks.check import CheckResult
from agency_eval.checks.loading import CheckLike, load_checks
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_json
from agency_eval.judging.answers import check_attempt
from agency_eval.judging.jobs import check_result_path
from agency_eval.judging.subjects import subjects
from agency_eval.judging.verdicts import Stored


class CheckedInput(Stored):
    input_id: str
    results: list[CheckResult]


class CheckReport(Stored, kw_only=True):
    checks_version: Literal[1] = 1
    generated_at: str
    source: str
    passed: bool
    per_input: list[CheckedInput]


def check(
    source: StrPath,
    checks: StrPath | Iterable[CheckLike] | None = None,
    *,
    inputs: StrPath | None = None,
    out: StrPath | None = None,
) -> CheckReport:
    """Apply checks to a record, a statelog or a run. No model is called.

    A run's inputs bring their own, or those of the suite `inputs`. `checks` are added for all.
    """
    check_result_path(out, [source, checks, inputs])
    extra = [] if checks is None else load_checks(checks)
    per_input = []
    for subject in subjects(source, inputs):
        item, attempt = subject.input, subject.attempt
        results = check_attempt(
            attempt, item.checks, item.expected, trust_python=subject.is_from_today
        )
        if results := results + check_attempt(attempt, extra, item.expected):
            per_input.append(CheckedInput(item.id, results))
    if not per_input:
        raise InputError(
            f"{source}: there are no checks to apply. Pass --checks FILE, "
            "or add `checks` to the suite."
        )
    passed = all(result.status == "passed" for item in per_input for result in item.results)
    report = CheckReport(
        generated_at=timestamp(), source=os.fspath(source), passed=passed, per_input=per_input
    )
    if out is not None:
        write_json(out, report)
    return report
