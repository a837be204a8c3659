"""`agency eval judge`."""

import os
from dataclasses import KW_ONLY, dataclass

from agency_eval.analysis.options import DecisionOptions
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import Progress
from agency_eval.core.options import Heading, argument, option, takes
from agency_eval.core.settings import Settings
from agency_eval.engine.commands import async_twin, command
from agency_eval.engine.jobs import Job
from agency_eval.engine.measuring import load_current_suite
from agency_eval.engine.options import LabelOptions, out_option, progress_option
from agency_eval.engine.pair_comparison import PairComparison
from agency_eval.engine.result_paths import check_result_path
from agency_eval.engine.stored_comparison import StoredComparison
from agency_eval.judges.judge import Judge
from agency_eval.results.verdicts import PairVerdict, SuiteVerdict
from agency_eval.runs.options import StoredRunOptions
from agency_eval.runs.reading import Run, find_run


@dataclass(frozen=True)
class JudgeOptions(Settings, DecisionOptions, LabelOptions, StoredRunOptions):
    a: StrPath = argument("The baseline.")
    b: StrPath = argument("The candidate.")
    _: KW_ONLY
    goal: str | None = option(
        None,
        "What success looks like. Required for two records.",
        metavar="TEXT",
        heading=Heading.READING,
    )
    out: StrPath | None = out_option("A.vs.B.verdict.json")
    on_progress: Progress | None = progress_option("the number of inputs judged, and their total")


@command
@takes(JudgeOptions)
def judge(options: JudgeOptions) -> Job[PairVerdict | SuiteVerdict]:
    """Compare two runs, or two records or statelogs, and decide which is better.

    Example:
        verdict = judge("runs/old", "runs/new", fail_if="worse")
        print(verdict.decision.text, verdict.gate.passed)
    """
    a, b = find_run(options.a, options.runs_dir), find_run(options.b, options.runs_dir)
    options.check_gate()
    make_job = _compare_runs if _are_runs(a, b) else _compare_records
    sources = [a, b, options.inputs, options.labels, options.judge_instructions]
    check_result_path(options.out, sources)
    job = make_job(a, b, options)
    job.out, job.seed, job.on_progress = options.out, options.seed, options.on_progress
    return job


judge_async = async_twin(judge)


def _compare_runs(a: StrPath, b: StrPath, options: JudgeOptions) -> StoredComparison:
    if options.goal is not None:
        raise InputError(
            "--goal is for two records; runs carry their own goals. Drop it, or use --inputs SUITE."
        )
    rules = options.rules(options.alpha)
    runs = Run(a), Run(b)
    suite = load_current_suite(options.inputs, runs, options.columns())
    job = StoredComparison(runs, suite, options, rules)
    if options.labels is not None:
        job.comparison.use_labels(options.labels)
    return job


def _compare_records(a: StrPath, b: StrPath, options: JudgeOptions) -> PairComparison:
    if not (options.goal and options.goal.strip()):
        raise InputError(
            '--goal is required to compare two records. Add --goal "what success looks like".'
        )
    has_gate = options.part(DecisionOptions) != DecisionOptions(seed=options.seed)
    if options.inputs or options.labels or has_gate:
        raise InputError(
            "--inputs, --labels, --stop-early and the gates are for run directories. Drop them."
        )
    return PairComparison(a, b, options.goal, Judge(options.judge, options))


def _are_runs(a: StrPath, b: StrPath) -> bool:
    for path in (a, b):
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or directory. Check the path.")
    if os.path.isdir(a) != os.path.isdir(b):
        raise InputError(
            f"{a} and {b}: one is a file and one a directory. Give two records or two runs."
        )
    return os.path.isdir(a)
