"""A result as JUnit XML. What would fail a gate is a failure; a lost input alone is not."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from agency_eval.core.folders import REPORT_MARK
from agency_eval.core.messages import printable
from agency_eval.reports.key_removal import KeyRemover
from agency_eval.reports.summaries import weakest_point
from agency_eval.reports.summary import Summary
from agency_eval.results.kinds import CheckReport, Ranking, ScoreReport
from agency_eval.results.loading import Result
from agency_eval.results.overview import RunOverview
from agency_eval.results.verdicts import PairVerdict, SuiteVerdict

Problem = Literal["failure", "error", "skipped"] | None


class _Test(NamedTuple):
    group: str
    name: str
    problem: Problem
    message: str


def junit_xml(result: Result, summary: Summary) -> bytes:
    tests = list(_tests(result, " ".join([*summary.lead, summary.gate or ""]).strip()))
    problems = Counter(test.problem for test in tests)
    counts = {
        "tests": str(len(tests)),
        "failures": str(problems["failure"]),
        "errors": str(problems["error"]),
    }
    root = ElementTree.Element("testsuites", counts)
    # Jenkins's schema allows the count of skipped tests on a suite, but not on the root.
    suite = ElementTree.SubElement(
        root, "testsuite", counts, skipped=str(problems["skipped"]), name=_text(summary.title)
    )
    remove_keys = KeyRemover(name for test in tests for name in (test.group, test.name))
    for test in tests:
        case = ElementTree.SubElement(
            suite, "testcase", classname=_text(test.group), name=_text(test.name)
        )
        message = _text(remove_keys(test.message))
        if test.problem:
            ElementTree.SubElement(case, test.problem, message=message).text = message
        elif message:
            ElementTree.SubElement(case, "system-out").text = message
    ElementTree.indent(root)
    opening = f'<?xml version="1.0" encoding="utf-8"?>\n{REPORT_MARK}\n'
    return (opening + ElementTree.tostring(root, encoding="unicode")).encode()


def _tests(result: Result, headline: str) -> Iterator[_Test]:
    match result:
        case SuiteVerdict():
            yield from _suite_tests(result, headline)
        case CheckReport():
            problems: dict[str, Problem] = {
                "failed": "failure",
                "unknown": "error",
                "unjudged": "error",
            }
            for item in result.per_input:
                yield from (
                    _Test(item.input_id, r.check, problems.get(r.status), r.detail)
                    for r in item.results
                )
        case ScoreReport():
            yield _Test(
                "overall", "mean score", "failure" if result.passed is False else None, headline
            )
            for scored in result.per_input:
                score = "" if scored.score is None else f"{scored.score:.0f}: "
                problem: Problem = "failure" if scored.output.status == "failed" else None
                yield _Test(
                    "inputs",
                    scored.input_id,
                    problem if score else "error",
                    score + weakest_point(scored),
                )
        case PairVerdict():
            yield _Test(
                "overall", "B is no worse", "failure" if result.winner == "A" else None, headline
            )
        case Ranking():
            yield _Test("overall", "ranking", None if result.complete else "error", headline)
            yield from (
                _Test("runs", run.path, None, f"rating {run.rating:.0f}") for run in result.runs
            )
        case RunOverview():
            yield from _run_tests(result)
        case _:
            yield _Test("overall", "calibration", None, headline)


def _run_tests(run: RunOverview) -> Iterator[_Test]:
    for item in run.per_input:
        for trial in item.trials:
            name = item.input_id + f" (trial {trial.trial})" * (len(item.trials) > 1)
            unmet = (f"{r.check}: {r.detail}" for r in trial.checks or () if r.status != "passed")
            problem: Problem = None if trial.passed else "failure"
            if trial.passed is None:
                problem = "error" if trial.status == "missing" else "skipped"
            yield _Test("inputs", name, problem, trial.error_message or "\n".join(unmet))


def _suite_tests(verdict: SuiteVerdict, headline: str) -> Iterator[_Test]:
    is_worse = verdict.decision.outcome in ("worse", "mixed")
    failed = not verdict.gate.passed if verdict.gate else is_worse
    is_unsure = verdict.gate is not None and verdict.gate.could_not_tell
    yield _Test(
        "overall", "conclusion", "error" if is_unsure else "failure" if failed else None, headline
    )
    regressed = verdict.regressions_by_input()
    # A regression that chance could explain must not fail a build whose gate passed.
    problem: Problem = "failure" if failed else "skipped"
    yield from (_Test("inputs", i, problem, "\n".join(causes)) for i, causes in regressed.items())
    new = {item.input_id for item in verdict.measurements if item.is_new}
    for item in verdict.per_input:
        if item.input_id not in regressed:
            yield _Test("inputs", item.input_id, None, f"Winner: {item.winner}. {item.reasoning}")
    for entry in verdict.not_counted:
        if entry.input_id not in regressed:
            is_skipped = entry.reason == "not reached" or entry.input_id in new
            problem = None if entry.reason == "no goal" else "skipped" if is_skipped else "error"
            yield _Test("inputs", entry.input_id, problem, str(entry))


def _text(text: str) -> str:
    """Spell out control characters, most of which XML can't hold even when escaped."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
