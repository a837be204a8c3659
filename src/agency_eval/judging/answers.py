"""What judging needs from an attempt, without the record, which can be large."""

import os
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import UNSET

from agency_eval.checks.applying import apply_checks
from agency_eval.checks.check import Check, CheckResult
from agency_eval.checks.evidence import Evidence
from agency_eval.core.files import StrPath
from agency_eval.core.messages import first_line, warn
from agency_eval.judging.sections import Brief
from agency_eval.judging.verdicts import Side
from agency_eval.records import response
from agency_eval.records.builder import build_record
from agency_eval.records.loading import is_statelog, load_record
from agency_eval.runs.inputs import Input, digest
from agency_eval.runs.reading import Attempt


class Answer(msgspec.Struct):
    side: Side
    asked: str | None = None
    llm_calls: int = 0
    cost_usd: float | None = None
    tokens: float | None = None
    tool_calls: int = 0
    duration_ms: float | None = None


def answer_of(attempt: Attempt, checks: list[CheckResult] | None = None) -> Answer:
    side = Side(path=attempt.path or UNSET, status=attempt.status, checks=checks or UNSET)
    if attempt.error is not None:
        side.error_message = attempt.error
    if (record := attempt.record) is None:
        return Answer(side)
    side.response = response.response_text(record)
    if (output := response.final_output(record)) and output.truncated:
        side.truncated = True
    return Answer(
        side,
        asked=response.task_text(record),
        llm_calls=record.metrics["llmCalls"],
        cost_usd=response.total_cost(record),
        tokens=response.total_tokens(record),
        tool_calls=max(record.metrics["toolStarts"], record.metrics["toolEnds"]),
        duration_ms=response.duration_ms(record),
    )


def attempt_in_file(path: StrPath) -> Attempt:
    """A record, or a statelog that stands in for one."""
    path = os.fspath(path)
    if is_statelog(path):
        record, statelog = build_record(path), path
        for warning in record.warnings:
            warn(f"{path}: {warning}")
    else:
        record = load_record(path)
        statelog = next(
            (log for log in _logs_beside(path, record.source) if os.path.isfile(log)), ""
        )
    failure = response.failure_message(record)
    return Attempt("ok" if failure is None else "failed", record, failure, path, statelog or None)


def _logs_beside(path: str, source: str) -> Iterator[str]:
    yield path.removesuffix(".eval.json") + ".statelog.jsonl"
    yield os.path.join(os.path.dirname(path), os.path.basename(source))
    yield source  # Read only if its trace id is the record's.


def check_attempt(
    attempt: Attempt, checks: list[Check], expected: object = UNSET, *, trust_python: bool = True
) -> list[CheckResult]:
    if attempt.status == "ok" and attempt.record:
        evidence = Evidence(attempt.record, attempt.statelog, expected, trust_python=trust_python)
        return apply_checks(checks, evidence)
    cause = first_line(attempt.error)
    if attempt.status == "failed":
        return [
            CheckResult(check.label, "failed", f"the agent failed: {cause}") for check in checks
        ]
    return [
        CheckResult(check.label, "unknown", f"could not be checked: {cause}") for check in checks
    ]


def brief_of(item: Input, goal: str, asked: str | None = None) -> Brief:
    task = asked if item.task is None else response.value_text(item.task)
    return Brief(goal, task, None if item.expected is UNSET else response.value_text(item.expected))


def observation_of(item: Input, brief: Brief) -> str:
    """Equal for inputs with the same task, goal and files, which are not independent."""
    return digest(brief.task or item.id, brief.goal, item.files_digest or item.files)


def todays_inputs(suite: StrPath | None) -> Mapping[str, Input]:
    if suite is None:
        return {}
    from agency_eval.runs.suite import load_suite

    return {item.id: item for item in load_suite(suite)}
