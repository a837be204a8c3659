"""`agency eval score`."""

import os
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, Unpack

import msgspec

from agency_eval.analysis.one_run import mean_score
from agency_eval.api.driver import Job, async_twin, command
from agency_eval.api.measuring import (
    InputTrials,
    inputs_in,
    measure_trial,
    observation_of,
)
from agency_eval.api.result_paths import check_result_path
from agency_eval.core.clock import timestamp
from agency_eval.core.columns import named_columns
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import Progress, first_line
from agency_eval.core.settings import Show, SuiteAndJudgeOptions, judge_settings
from agency_eval.judges.assignments import assignment_of
from agency_eval.judges.judge import Judge, Question, Score
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.rubrics import Criterion, load_rubric
from agency_eval.judges.showing import Shown
from agency_eval.models.protocol import CallError, Model
from agency_eval.results.kinds import CriterionScore, ScoredInput, ScoreReport
from agency_eval.runs.reading import find_run

_FOR_PAIRS_ONLY = ("confidence_threshold", "margin_threshold", "position_bias")


@command
def score(
    source: StrPath,
    *,
    goal: str | None = None,
    rubric: StrPath | None = None,
    inputs: StrPath | None = None,
    runs_dir: StrPath | None = None,
    min_score: float | None = None,
    out: StrPath | None = None,
    judge: str | Model | None = None,
    on_progress: Progress | None = None,
    **options: Unpack[SuiteAndJudgeOptions],
) -> Job[ScoreReport]:
    """Have the judge rate every trial of a run, or a record or a statelog, from 0 to 100.

    Args:
        source: The run, record or statelog.
        goal: What success looks like, in place of each input's own goal.
        rubric: A file of weighted criteria, each of which is rated by itself.
        inputs: A suite whose goals replace those stored with the run.
        min_score: The mean that the result needs to have `passed`.
        runs_dir: Where to look for a run that is named by its id. The default is "runs".
        out: Where to write the result, if anywhere.
        judge: `PROVIDER:MODEL`, or a model of your own.
        on_progress: Called with the number of inputs rated, and their total.
        options: The judge's other settings. `samples` ratings are averaged, and 1 is the default.

    Example:
        score("runs/new", rubric="rubric.yaml").mean
    """
    if min_score is not None and not 0 <= min_score <= 100:
        raise InputError("--min-score must be from 0 to 100.")
    for name in _FOR_PAIRS_ONLY:
        if options.get(name) is not None:
            raise InputError(f"{name} is for comparing two responses, and not for score. Drop it.")
    source = find_run(source, runs_dir)
    check_result_path(out, [source, rubric, inputs, options.get("judge_instructions")])
    settings = judge_settings(judge, options)
    job = _Scoring(source, load_rubric(rubric) if rubric else [], min_score)
    job.samples = settings.samples if options.get("samples") else 1
    job.read(inputs_in(source, inputs, named_columns(options)), goal, settings.show)
    job.judges, job.out, job.on_progress = [Judge(judge, settings)], out, on_progress
    return job


score_async = async_twin(score)


class _Scoring(Job[ScoreReport]):
    samples = 1

    def __init__(self, source: StrPath, criteria: list[Criterion], min_score: float | None) -> None:
        self.criteria = criteria
        self.failures: list[str] = []
        self._source, self._min_score = os.fspath(source), min_score
        self._inputs: list[tuple[str, list[_ScoredTrial]]] = []

    def read(self, inputs: Iterable[InputTrials], goal: str | None, show: Show) -> None:
        self._inputs = [self._plan(entry, goal, show) for entry in inputs]
        every = [shown for _, trials in self._inputs for trial in trials for shown in trial.shown]
        if any(
            shown.has_tools for shown in every
        ):  # Then calling none is worth the judge's notice.
            for shown in every:
                shown.has_tools = True
        batches = [[t for t in trials if t.can_be_scored] for _, trials in self._inputs]
        self.batches = list(filter(None, batches))
        if not self.batches:
            raise InputError(
                f"{self._source}: nothing can be scored ({self._inputs[0][1][0].scored.note}). "
                "It needs a finished input, and a goal, --goal or --rubric."
            )

    def _plan(
        self, entry: InputTrials, goal: str | None, show: Show
    ) -> "tuple[str, list[_ScoredTrial]]":
        goal = goal or entry.input.goal or ""
        # Whatever is rated owes a response, and its checks and metrics don't count here.
        item = msgspec.structs.replace(entry.input, checks=[], metrics=[])
        seen = [
            measure_trial(trial, item, is_trusted=True, show=show, reload=entry.reload(trial))
            for trial in entry.trials
        ]
        assignment = assignment_of(item, goal, seen[0].task)
        trials = []
        for trial in seen:
            scored = ScoredInput(
                input_id=item.id, task=assignment.task, goal=goal, output=trial.side
            )
            if len(seen) > 1:
                scored.trial = trial.measured.trial
            trials.append(_ScoredTrial(self, assignment, scored, trial.shown))
        return observation_of(item, assignment), trials

    def conclude(self) -> ScoreReport:
        judge = self.judges[0]
        observations: dict[str, list[float | None]] = {}
        for observation, trials in self._inputs:
            observations.setdefault(observation, []).extend(t.scored.score for t in trials)
        mean, interval, at_worst = mean_score(observations.values(), judge.settings.alpha)
        least = self._min_score
        return ScoreReport(
            generated_at=timestamp(),
            source=self._source,
            judge=judge.name,
            usage=judge.session.usage,
            stopped=judge.session.stopped,
            judge_failures=self.failures,
            complete=all(None not in scores for scores in observations.values()),
            mean=mean,
            interval=interval,
            alpha=judge.settings.alpha,
            min_score=least,
            passed=None if least is None else mean is not None and at_worst >= least,
            per_input=[_summed_up([t.scored for t in trials]) for _, trials in self._inputs],
        )


class _ScoredTrial:
    """One trial, as an item for the driver."""

    def __init__(
        self, job: _Scoring, assignment: Assignment, scored: ScoredInput, shown: Shown | None
    ) -> None:
        self.shown = [shown] if shown else []
        self._job, self._assignment, self.scored = job, assignment, scored
        status = scored.output.status
        self.needs_judge = status == "ok" and bool(assignment.goal or job.criteria)
        self.can_be_scored = self.needs_judge or status == "failed"
        cause = first_line(scored.output.error_message)
        scored.note = "not reached" if self.can_be_scored else cause or "no goal"

    def questions(self) -> list[Question[Score]]:
        """Ask of each criterion alone, so that a good impression on one can't lift the rest."""
        job, shown = self._job, self.shown[0]
        texts: Sequence[str | None] = [criterion.text for criterion in job.criteria] or [None]
        return [job.judges[0].score(self._assignment, shown, t, job.samples) for t in texts]

    def count(self, answers: list[Any]) -> None:
        scored = self.scored
        if not answers:
            scored.score = 0
            scored.note = f"the agent failed: {first_line(scored.output.error_message)}"
        elif failure := next((found for found in answers if isinstance(found, CallError)), None):
            scored.note = f"judge failed: {failure}"
            self._job.failures.append(str(failure))
        else:
            criteria = self._job.criteria or [Criterion("goal")]
            scored.criteria = [
                CriterionScore(criterion.name, criterion.weight, found.score, found.reasoning)
                for criterion, found in zip(criteria, answers, strict=True)
            ]
            weights = [criterion.weight for criterion in criteria]
            scored.score = round(statistics.fmean([found.score for found in answers], weights), 6)
            scored.note = None


def _summed_up(trials: list[ScoredInput]) -> ScoredInput:
    if len(trials) == 1:
        return trials[0]
    scores = [trial.score for trial in trials if trial.score is not None]
    worst = min(trials, key=lambda trial: 101 if trial.score is None else trial.score)
    mean = round(statistics.fmean(scores), 6) if scores else None
    return msgspec.structs.replace(worst, score=mean, trials=trials)
