"""The steps around every command that makes a result: check, run, print, and write reports."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from agency_eval.cli.output import progress_bar, say
from agency_eval.core.errors import InputError
from agency_eval.core.messages import notice
from agency_eval.judging.verdicts import PairVerdict, SuiteVerdict
from agency_eval.models.estimate import estimate
from agency_eval.reports.reporting import check_report_path, report
from agency_eval.reports.results import Result, summarise
from agency_eval.reports.summary import estimate_text
from agency_eval.reports.terminal import terminal_text

R = TypeVar("R", bound=Result)
_FILE_OPTIONS = ("inputs", "rubric", "checks", "judge_instructions")


def run_judging(
    function: Callable[..., R], paths: Sequence[str], options: dict[str, Any]
) -> R | None:
    """`options` are the command's flags. Returns None after a dry run."""
    reports, is_dry_run = options.pop("reports"), options.pop("dry_run")
    check_reports(reports, paths, options)
    job = functools.partial(function, *paths, **options)
    if is_dry_run:
        say(estimate_text(estimate(job)))
        return None
    with progress_bar() as on_progress:
        result = job(on_progress=on_progress)
    present(result, options["out"], reports)
    return result


def check_reports(reports: Sequence[str], paths: Sequence[str], options: dict[str, Any]) -> None:
    for path in reports:
        check_report_path(path, [*paths, *map(options.get, _FILE_OPTIONS)])
        if options["out"] and os.path.realpath(path) == os.path.realpath(options["out"]):
            raise InputError(f"{path}: is both --out and --report. Give each its own path.")


def present(result: Result, out: str | None, reports: Sequence[str], rows_shown: int = 5) -> None:
    summary = summarise(result)
    if isinstance(result, PairVerdict):  # Its output is specified to the line.
        notice(summary.spend.pop())
    say(terminal_text(summary, rows_shown))
    if out or reports:
        say()
    if out:
        say(
            "Wrote "
            f"{'verdict' if isinstance(result, PairVerdict | SuiteVerdict) else 'result'} to {out}"
        )
    for path in reports:
        say(f"Wrote report to {report(result, path)}")


def exit_code(
    passed: bool | None, stopped: str | None, judge_failures: Sequence[str], has_results: bool
) -> int:
    """A gate, if there is one, has already counted each judge failure against the candidate."""
    if stopped:
        notice(f"Error: {stopped}")
        return 3
    if judge_failures and (passed is None or not has_results):
        notice(
            f"Error: the judge failed on {len(judge_failures):,}: {judge_failures[0]}. "
            "Run the command again to retry only those."
        )
        return 3
    return 1 if passed is False else 0
