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
from agency_eval.results.verdicts import NotCounted, PairVerdict, SuiteVerdict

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
            yield from _check_tests(result)
        case ScoreReport():
            yield from _score_tests(result, headline)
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


def _check_tests(report: CheckReport) -> Iterator[_Test]:
    problems: dict[str, Problem] = {"failed": "failure", "unknown": "error", "unjudged": "error"}
    for item in report.per_input:
        for result in item.results:
            yield _Test(item.input_id, result.check, problems.get(result.status), result.detail)


def _score_tests(report: ScoreReport, headline: str) -> Iterator[_Test]:
    yield _Test("overall", "mean score", "failure" if report.passed is False else None, headline)
    for scored in report.per_input:
        if scored.score is None:
            yield _Test("inputs", scored.input_id, "error", weakest_point(scored))
            continue
        problem: Problem = "failure" if scored.output.status == "failed" else None
        message = f"{scored.score:.0f}: {weakest_point(scored)}"
        yield _Test("inputs", scored.input_id, problem, message)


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
    overall = _overall_problem(verdict)
    yield _Test("overall", "conclusion", overall, headline)
    regressed = verdict.regressions_by_input()
    for input_id, causes in regressed.items():
        # An input must not fail a build whose gate passed.
        yield _Test("inputs", input_id, "failure" if overall else "skipped", "\n".join(causes))
    for item in verdict.per_input:
        if item.input_id not in regressed:
            yield _Test("inputs", item.input_id, None, f"Winner: {item.winner}. {item.reasoning}")
    new = {item.input_id for item in verdict.measurements if item.is_new}
    for entry in verdict.not_counted:
        if entry.input_id not in regressed:
            problem = _problem_of_unjudged(entry, is_new=entry.input_id in new)
            yield _Test("inputs", entry.input_id, problem, str(entry))


def _overall_problem(verdict: SuiteVerdict) -> Problem:
    if verdict.gate is None:
        return "failure" if verdict.decision.outcome in ("worse", "mixed") else None
    if verdict.gate.could_not_tell:
        return "error"
    return None if verdict.gate.passed else "failure"


def _problem_of_unjudged(entry: NotCounted, *, is_new: bool) -> Problem:
    if entry.reason == "no goal":
        return None
    return "skipped" if is_new or entry.reason == "not reached" else "error"


def _text(text: str) -> str:
    """Spell out control characters, most of which XML can't hold even when escaped."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
