"""A result as JUnit XML. What would fail a gate is a failure; a lost input alone is not."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from agency_eval.core.messages import printable
from agency_eval.judging.checking import CheckReport
from agency_eval.judging.ranking import Ranking
from agency_eval.judging.scoring import ScoreReport
from agency_eval.judging.verdicts import PairVerdict, SuiteVerdict
from agency_eval.reports.results import Result
from agency_eval.reports.summaries.score import weakest_point
from agency_eval.reports.summary import Summary
from agency_eval.runs.file_sets import REPORT_MARK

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
        "skipped": str(problems["skipped"]),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=_text(summary.title))
    for test in tests:
        case = ElementTree.SubElement(
            suite, "testcase", classname=_text(test.group), name=_text(test.name)
        )
        if test.problem:
            ElementTree.SubElement(case, test.problem, message=_text(test.message)).text = _text(
                test.message
            )
        elif test.message:
            ElementTree.SubElement(case, "system-out").text = _text(test.message)
    ElementTree.indent(root)
    opening = f'<?xml version="1.0" encoding="utf-8"?>\n{REPORT_MARK}\n'
    return (opening + ElementTree.tostring(root, encoding="unicode")).encode()


def _tests(result: Result, headline: str) -> Iterator[_Test]:
    match result:
        case SuiteVerdict():
            yield from _suite_tests(result, headline)
        case CheckReport():
            problems: dict[str, Problem] = {"failed": "failure", "unknown": "error"}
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
        case _:
            yield _Test("overall", "calibration", None, headline)


def _suite_tests(verdict: SuiteVerdict, headline: str) -> Iterator[_Test]:
    is_worse = verdict.conclusion is not None and verdict.conclusion.better == "A"
    failed = not verdict.gate.passed if verdict.gate else is_worse
    yield _Test("overall", "conclusion", "failure" if failed else None, headline)
    regressed = verdict.regressions_by_input()
    yield from (
        _Test("inputs", name, "failure", "\n".join(causes)) for name, causes in regressed.items()
    )
    for item in verdict.per_input:
        if item.input_id not in regressed:
            yield _Test("inputs", item.input_id, None, f"Winner: {item.winner}. {item.reasoning}")
    for entry in verdict.not_counted:
        if entry.input_id not in regressed:
            problem: Problem = "skipped" if entry.reason == "not reached" else "error"
            yield _Test("inputs", entry.input_id, problem, str(entry))


def _text(text: str) -> str:
    """XML has no way to write most control characters, even escaped."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
