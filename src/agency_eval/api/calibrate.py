"""`agency eval calibrate`."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import Progress
from agency_eval.core.options import argument, takes
from agency_eval.core.settings import Settings
from agency_eval.engine.calibrating import Calibrating, labelled_pairs
from agency_eval.engine.commands import async_twin, command
from agency_eval.engine.jobs import Job
from agency_eval.engine.options import out_option, progress_option
from agency_eval.engine.result_paths import check_result_path
from agency_eval.judges.judge import Judge
from agency_eval.judges.labels import read_labels
from agency_eval.models.budget import Budget
from agency_eval.results.kinds import Calibration
from agency_eval.suites.options import ColumnOptions


@dataclass(frozen=True)
class CalibrateOptions(Settings, ColumnOptions):
    labels: StrPath = argument("A table of pairs, each with `goal`, `a`, `b` and `label`.")
    _: KW_ONLY
    out: StrPath | None = out_option()
    on_progress: Progress | None = progress_option("the number of pairs judged, and their total")


@command
@takes(CalibrateOptions)
def calibrate(options: CalibrateOptions) -> Job[Calibration]:
    """Measure a judge against labelled pairs. `judge` may be a list, which shares one budget.

    Example:
        calibrate("labels.jsonl", judge="openai:gpt-6-luna").judges[0].agreement
    """
    check_result_path(options.out, [options.labels, options.judge_instructions])
    rows = read_labels(options.labels, options.columns())
    pairs = list(labelled_pairs(rows, options.show))
    is_list = isinstance(options.judge, Sequence) and not isinstance(options.judge, str)
    models = options.judge if is_list else [options.judge]
    if not models:
        raise InputError("`judge` is an empty list. Name a judge, or leave it out.")
    budget = Budget(options.max_calls, options.max_cost)
    judges = [Judge(model, options, explain=False, budget=budget) for model in models]
    job = Calibrating(os.fspath(options.labels), pairs, len(rows) - len(pairs), judges)
    job.out, job.on_progress = options.out, options.on_progress
    return job


calibrate_async = async_twin(calibrate)
