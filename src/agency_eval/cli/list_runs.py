import contextlib
import datetime
import functools

from agency_eval.cli.flags import flag, flags
from agency_eval.cli.help import command_named
from agency_eval.cli.output import progress_bar, say
from agency_eval.core.json_text import as_text
from agency_eval.core.messages import dollars, one_line
from agency_eval.core.options import Heading
from agency_eval.engine.overviews import each_run
from agency_eval.reports.summary import percent
from agency_eval.results.overview import RunOverview
from agency_eval.runs import layout
from agency_eval.runs.options import RunsDirOptions

_HEADER = ["Run", "Started", "Commit", "Inputs", "Trials", "Passed", "Cost", "Parameters"]
_FIGURES = range(3, 7)
_UNKNOWN = "–"


@command_named("list", "", "--limit 5")
@flag(
    "--limit", type=int, metavar="N", help="Show only the newest N runs.", heading=Heading.READING
)
@flags(RunsDirOptions)
def command(runs_dir: str | None, limit: int | None) -> None:
    """Show the runs, newest first, with their date, commit, pass rate, cost and parameters.

    A + after a commit means that the run also had changes that were not committed.
    """
    runs_dir = runs_dir or layout.RUNS
    with progress_bar() as bar:
        rows = list(map(_row, each_run(runs_dir, limit, functools.partial(bar, label="runs read"))))
    if not rows:
        say(f"There are no runs in {runs_dir}. Make one with `agency eval run`.")
        return
    widths = [max(map(len, column)) for column in zip(_HEADER, *rows, strict=True)]
    for row in (_HEADER, *rows):
        cells = (
            cell.rjust(width) if column in _FIGURES else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        say("  ".join(cells).rstrip())


def _row(run: RunOverview) -> list[str]:
    planned, finished = len(run.trials), sum(trial.status != "missing" for trial in run.trials)
    commit = one_line(run.commit or "")[:8] + "+" * run.has_uncommitted_changes
    return [
        one_line(run.name, 255),
        _local_time(run.started_at),
        commit or _UNKNOWN,
        f"{len(run.per_input):,}",
        f"{planned:,}" if finished == planned else f"{finished:,} of {planned:,}",
        _passed(run),
        _UNKNOWN if run.cost_usd is None else dollars(run.cost_usd),
        " ".join(one_line(f"{key}={as_text(value)}", 60) for key, value in run.params.items()),
    ]


def _passed(run: RunOverview) -> str:
    if run.finish_rate is not None and run.finish_rate < 1:
        return f"{percent(run.finish_rate)} finished"
    return percent(run.pass_rate)


def _local_time(moment: str | None) -> str:
    with contextlib.suppress(ValueError, OverflowError):
        return f"{datetime.datetime.fromisoformat(moment or '').astimezone():%Y-%m-%d %H:%M}"
    return _UNKNOWN
