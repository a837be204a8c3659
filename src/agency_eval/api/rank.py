"""`agency eval rank`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import Progress
from agency_eval.core.options import argument, takes
from agency_eval.core.settings import Settings
from agency_eval.engine.commands import async_twin, command
from agency_eval.engine.jobs import Job
from agency_eval.engine.measuring import load_current_suite
from agency_eval.engine.options import out_option, progress_option
from agency_eval.engine.ranking import RankingJob
from agency_eval.engine.result_paths import check_result_path
from agency_eval.judges.judge import Judge
from agency_eval.results.kinds import Ranking
from agency_eval.runs.options import StoredRunOptions
from agency_eval.runs.reading import Run, find_run


@dataclass(frozen=True)
class RankOptions(Settings, StoredRunOptions):
    runs: Sequence[StrPath] = argument("Two or more run directories.", Sequence[str])
    _: KW_ONLY
    out: StrPath | None = out_option()
    on_progress: Progress | None = progress_option("the number of inputs judged, and their total")


# Each run is an argument of its own, which the class's signature can't say.
_any_number_of_runs: Callable[..., RankOptions] = RankOptions


@command
@takes(_any_number_of_runs)
def rank(options: RankOptions) -> Job[Ranking]:
    """Rank runs by judging every two of them on every input.

    Example:
        best = rank("runs/small", "runs/medium", "runs/large").runs[0]
    """
    paths = [find_run(run, options.runs_dir) for run in options.runs]
    if len({os.path.realpath(path) for path in paths}) < max(2, len(paths)):
        raise InputError("rank needs two or more run directories, each named once.")
    check_result_path(options.out, [*paths, options.inputs, options.judge_instructions])
    if options.position_bias == "none":
        raise InputError(
            "--position-bias none would rank runs by the order they are named in. Use swap."
        )
    runs = [Run(path) for path in paths]
    suite = load_current_suite(options.inputs, runs, options.columns())
    job = RankingJob(runs, suite, options.show)
    job.assign(Judge(options.judge, options, explain=False))
    job.out, job.on_progress = options.out, options.on_progress
    return job


rank_async = async_twin(rank)
