"""`agency eval judge`."""

import os
from typing import Unpack, get_args

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_json
from agency_eval.core.messages import Progress
from agency_eval.core.sync import blocking, collect
from agency_eval.judging.answers import answer_of, attempt_in_file, todays_inputs
from agency_eval.judging.cases import load_cases
from agency_eval.judging.jobs import check_result_path
from agency_eval.judging.judge import Judge, JudgeOptions
from agency_eval.judging.pair import judge_pair
from agency_eval.judging.suite import Comparison, SuiteOptions, require_comparable
from agency_eval.judging.verdicts import FailIf, PairVerdict, SuiteVerdict
from agency_eval.models.protocol import Model
from agency_eval.runs.reading import Run


async def judge_async(
    a: StrPath,
    b: StrPath,
    *,
    goal: str | None = None,
    inputs: StrPath | None = None,
    out: StrPath | None = None,
    judge: str | Model | None = None,
    stop_early: bool = False,
    seed: int = 0,
    fail_if: FailIf | None = None,
    allow_regressions: int = 0,
    on_progress: Progress | None = None,
    **options: Unpack[JudgeOptions],
) -> PairVerdict | SuiteVerdict:
    """Compare two records or statelogs against `goal`, or two run directories.

    A is the baseline and B the candidate. The verdict is also written to `out`, if that is given.
    A suite that could not be finished comes back with `complete` false.
    """
    are_runs = _are_runs(a, b)
    suite_options = SuiteOptions(stop_early, seed, fail_if, allow_regressions)
    if are_runs:
        _check_suite_usage(goal, suite_options)
    elif not (goal and goal.strip()):
        raise InputError(
            '--goal is required to compare two records. Add --goal "what success looks like".'
        )
    elif inputs or suite_options != SuiteOptions():
        raise InputError("--inputs, --stop-early and --fail-if are for run directories. Drop them.")
    check_result_path(out, [a, b, inputs, options.get("judge_instructions")])
    if not are_runs:
        answers = answer_of(attempt_in_file(a)), answer_of(attempt_in_file(b))
        verdict = await judge_pair(Judge(judge, options), *answers, goal or "")
        if out is not None:
            write_json(out, verdict)
        return verdict
    runs = Run(a), Run(b)
    cases = await collect(load_cases(*runs, todays_inputs(inputs)))
    require_comparable(cases, f"{a} and {b}")
    chosen = Judge(judge, options)
    if chosen.settings.position_bias == "none" and (stop_early or fail_if):
        raise InputError(
            "--stop-early and --fail-if need a conclusion, and --position-bias none can't tell a "
            "lead from the judge's bias. Use --position-bias swap."
        )
    return await Comparison(chosen, runs, cases, suite_options).run(out, on_progress)


judge = blocking(judge_async)


def _are_runs(a: StrPath, b: StrPath) -> bool:
    for path in (a, b):
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or directory. Check the path.")
    if os.path.isdir(a) != os.path.isdir(b):
        raise InputError(
            f"{a} and {b}: one is a file and one a directory. Give two records or two runs."
        )
    return os.path.isdir(a)


def _check_suite_usage(goal: str | None, options: SuiteOptions) -> None:
    if goal is not None:
        raise InputError(
            "--goal is for two records; runs carry their own goals. Drop it, or use --inputs SUITE."
        )
    if options.fail_if not in (None, *get_args(FailIf)):
        raise InputError(f"--fail-if {options.fail_if}: use worse or not-better.")
    if options.allow_regressions < 0 or (options.allow_regressions and not options.fail_if):
        raise InputError("--allow-regressions takes a count of 0 or more, and goes with --fail-if.")
