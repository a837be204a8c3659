"""The steps around every command that makes a result: check, run, print, and write reports."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from agency_eval.api.report import check_report_path, report
from agency_eval.cli.output import progress_bar, say
from agency_eval.core.errors import InputError
from agency_eval.core.messages import notice
from agency_eval.engine.commands import carry_out, plan_of, size_of
from agency_eval.engine.jobs import Job
from agency_eval.reports.summaries import summarise
from agency_eval.reports.summary import estimate_text
from agency_eval.reports.terminal import terminal_text
from agency_eval.results.loading import Result
from agency_eval.results.verdicts import PairVerdict, SuiteVerdict
from agency_eval.runs.reading import find_run

R = TypeVar("R", bound=Result)
_FILE_OPTIONS = ("inputs", "rubric", "checks", "labels", "judge_instructions")


def run_command(
    command: Callable[..., R], paths: Sequence[str], flags: dict[str, Any], rows_shown: int = 5
) -> R | None:
    """Run a command with its flags, print its result and write its reports. None for a dry run."""
    reports, is_dry_run = flags.pop("reports"), flags.pop("dry_run", False)
    found = [find_run(path, flags.get("runs_dir")) for path in paths]
    for path in reports:
        check_report_path(path, [*found, *map(flags.get, _FILE_OPTIONS)])
        if flags["out"] and os.path.realpath(path) == os.path.realpath(flags["out"]):
            raise InputError(f"{path}: is both --out and --report. Give each its own path.")
    job = plan_of(command)(*paths, **flags)
    if is_dry_run:
        say(estimate_text(size_of(job)))
        return None
    had_out = job.out is not None and os.path.isfile(job.out)
    with progress_bar() as job.bar:
        result: R = carry_out(job)
    _present(job, result, reports, had_out, rows_shown)
    return result


def _present(
    job: Job[Any], result: Result, reports: Sequence[str], had_out: bool, rows_shown: int
) -> None:
    summary = summarise(result)
    if isinstance(result, PairVerdict):  # Its output is specified to the line.
        notice(summary.spend.pop())
    say(terminal_text(summary, rows_shown))
    if job.out or reports:
        say()
    kept = "Kept {} as it was, since nothing was judged."
    if job.out:
        kind = "verdict" if isinstance(result, PairVerdict | SuiteVerdict) else "result"
        is_kept = had_out and job.judged_nothing
        say(kept.format(job.out) if is_kept else f"Wrote {kind} to {job.out}")
    for path in reports:
        say(f"Wrote report to {report(result, path)}" if job.may_write(path) else kept.format(path))
