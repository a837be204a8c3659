"""`agency eval judge`."""

import os
from collections.abc import Mapping
from typing import Unpack

from agency_eval.analysis.measurements import FailIf, Rules
from agency_eval.api.driver import Job, async_twin, command
from agency_eval.api.measuring import load_current_suite, measure_trial
from agency_eval.api.pairing import TrialPair
from agency_eval.api.result_paths import check_result_path
from agency_eval.api.rules import make_rules
from agency_eval.api.stored_comparison import stored_comparison
from agency_eval.core.columns import named_columns
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import Progress, warn
from agency_eval.core.settings import SuiteAndJudgeOptions, judge_settings
from agency_eval.judges.judge import Judge
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.samples import band
from agency_eval.models.protocol import Model
from agency_eval.results.verdicts import (
    NotCounted,
    PairDetails,
    PairSide,
    PairVerdict,
    SuiteVerdict,
)
from agency_eval.runs.reading import Run, find_run, trial_in_file
from agency_eval.suites.inputs import Input


@command
def judge(
    a: StrPath,
    b: StrPath,
    *,
    goal: str | None = None,
    inputs: StrPath | None = None,
    labels: StrPath | None = None,
    runs_dir: StrPath | None = None,
    out: StrPath | None = None,
    judge: str | Model | None = None,
    stop_early: bool = False,
    seed: int = 0,
    fail_if: FailIf | None = None,
    tolerance: float | None = None,
    max_increase: Mapping[str, float] | None = None,
    allow_regressions: int | None = None,
    on_progress: Progress | None = None,
    **options: Unpack[SuiteAndJudgeOptions],
) -> Job[PairVerdict | SuiteVerdict]:
    """Compare two runs, or two records or statelogs, and decide which is better.

    Args:
        a: The baseline.
        b: The candidate.
        goal: What success looks like. Two records need it; runs carry their own.
        inputs: A suite whose goals, checks, metrics and tags replace those stored with the runs.
        labels: A random sample of labelled pairs, which makes the preference the people's.
        runs_dir: Where to look for a run that is named by its id. The default is "runs".
        out: Where to write the verdict, if anywhere.
        judge: `PROVIDER:MODEL`, or a model of your own. Runs without goals need none.
        stop_early: Whether to stop judging once the answer is known.
        seed: Sets the order in which inputs are judged.
        fail_if: The gate: "worse", "not-better" or "not-as-good".
        tolerance: For "not-as-good", the loss in points that must be ruled out.
        max_increase: The percentage by which each amount may rise, as in `{"costUsd": 20}`.
        allow_regressions: A plain limit on broken inputs, in place of the tests of chance.
        on_progress: Called with the number of inputs judged, and their total.
        options: The judge's other settings, named as their flags are.

    Example:
        verdict = judge("runs/old", "runs/new", fail_if="worse")
        print(verdict.decision.text, verdict.gate.passed)
    """
    rules = make_rules(stop_early, fail_if, tolerance, max_increase, allow_regressions)
    a, b = find_run(a, runs_dir), find_run(b, runs_dir)
    are_runs = _are_runs(a, b)
    if are_runs and goal is not None:
        raise InputError(
            "--goal is for two records; runs carry their own goals. Drop it, or use --inputs SUITE."
        )
    if not are_runs and not (goal and goal.strip()):
        raise InputError(
            '--goal is required to compare two records. Add --goal "what success looks like".'
        )
    if not are_runs and (inputs or labels or rules != Rules()):
        raise InputError(
            "--inputs, --labels, --stop-early and the gates are for run directories. Drop them."
        )
    check_result_path(out, [a, b, inputs, labels, options.get("judge_instructions")])
    settings = judge_settings(judge, options)
    rules.alpha = settings.alpha
    job: Job[PairVerdict | SuiteVerdict]
    if are_runs:
        runs = Run(a), Run(b)
        suite = load_current_suite(inputs, runs, named_columns(options))
        job = comparison = stored_comparison(runs, suite, judge, settings, rules)
        if labels is not None:
            comparison.use_labels(labels)
    else:
        job = _PairJob(a, b, goal or "", Judge(judge, settings))
    job.out, job.seed, job.on_progress = out, seed, on_progress
    return job


judge_async = async_twin(judge)


class _PairJob(Job[PairVerdict]):
    """Compares two records."""

    def __init__(self, path_a: StrPath, path_b: StrPath, goal: str, judge: Judge) -> None:
        item = Input(id="pair", goal=goal)
        trials = [trial_in_file(path) for path in (path_a, path_b)]
        a, b = (
            measure_trial(trial, item, is_trusted=True, show=judge.settings.show)
            for trial in trials
        )
        has_crash = any(trial.status == "failed" for trial in trials)
        for seen in (a, b):
            if seen.side.response is None and not has_crash:
                # Nothing says that a lone record owed a response, so the judge weighs that.
                warn(f"{seen.side.path} has no recorded final response; the judge is told so.")
                seen.side.status = "ok"
        if a.task != b.task:
            warn("the two records have different inputs, so the judge is shown neither.")
        self._pair = TrialPair(
            item.id, Assignment(goal, a.task if a.task == b.task else None), a, b
        )
        self._pair.judge, self._pair.orders = judge, judge.orders()
        self.judges, self.batches = [judge], [[self._pair]]

    def conclude(self) -> PairVerdict:
        judge, pair, verdict = self.judges[0], self._pair, self._pair.verdict
        if isinstance(verdict, NotCounted):
            if verdict.reason == "not reached":
                raise UnfinishedError(judge.session.stopped)
            if verdict.reason != "judge failed":
                raise UnfinishedError(f"no verdict, as {verdict.detail}. Judge the statelogs.")
            raise UnfinishedError(
                f"no verdict, as {judge.name} failed: {verdict.detail}. "
                "Try again, or use another --judge."
            )
        a, b = (PairSide(s.path or "", s.response, s.truncated) for s in verdict.inputs)
        return PairVerdict(
            goal=verdict.goal,
            inputs=(a, b),
            winner=verdict.winner,
            confidence=band(verdict.confidence),
            reasoning=verdict.reasoning,
            generated_at=verdict.generated_at,
            details=PairDetails(judge.name, pair.score, verdict.samples, judge.session.usage),
        )


def _are_runs(a: StrPath, b: StrPath) -> bool:
    for path in (a, b):
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or directory. Check the path.")
    if os.path.isdir(a) != os.path.isdir(b):
        raise InputError(
            f"{a} and {b}: one is a file and one a directory. Give two records or two runs."
        )
    return os.path.isdir(a)
