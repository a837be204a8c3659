"""One run by itself, for `agency eval report RUN`, and every run, for `agency eval list`."""

from agency_eval.core.files import StrPath
from agency_eval.engine.overviews import each_run, overview_of
from agency_eval.results.overview import RunOverview
from agency_eval.runs import layout
from agency_eval.runs.reading import Run, find_run


def overview(run: StrPath, *, runs_dir: StrPath | None = None) -> RunOverview:
    """Describe one run, with the checks of each trial. It calls no judge.

    Args:
        run: The run's directory, or its id.
        runs_dir: Where to look for a run that is named by its id. The default is "runs".

    Example:
        overview("runs/new").pass_rate
    """
    return overview_of(Run(find_run(run, runs_dir)))


def list_runs(runs_dir: StrPath = layout.RUNS, *, limit: int | None = None) -> list[RunOverview]:
    """Describe the runs in a folder, newest first. One that can't be read gets a warning.

    Args:
        runs_dir: Where runs are kept.
        limit: How many of the newest to describe. The default is all.

    Example:
        for run in list_runs():
            print(run.name, run.pass_rate, run.cost_usd)
    """
    return list(each_run(runs_dir, limit))
