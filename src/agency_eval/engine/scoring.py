"""The job of `score`."""

import os
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from agency_eval.analysis.one_run import mean_score
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import first_line
from agency_eval.core.settings import Show
from agency_eval.engine.measuring import (
    InputTrials,
    measure_trial,
    observation_of,
)
from agency_eval.engine.stored_job import StoredJob
from agency_eval.judges.assignments import assignment_of
from agency_eval.judges.exhibits import Unseen
from agency_eval.judges.judge import Question, Score
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.rubrics import Criterion
from agency_eval.judges.showing import Shown
from agency_eval.models.protocol import CallError
from agency_eval.results.kinds import CriterionScore, ScoredInput, ScoreReport
from agency_eval.results.trials import side_of


class Scoring(StoredJob[ScoreReport]):
    samples = 1

    def __init__(self, source: StrPath, criteria: list[Criterion], min_score: float | None) -> None:
        self.criteria = criteria
        self.failures: list[str] = []
        self._source, self._min_score = os.fspath(source), min_score
        self._inputs: list[tuple[str, list[_ScoredTrial]]] = []

    def read(self, inputs: Iterable[InputTrials], goal: str | None, show: Show) -> None:
        self._inputs = [self._plan(entry, goal, show) for entry in inputs]
        every = [shown for _, trials in self._inputs for trial in trials for shown in trial.shown]
        # If the agent has tools, calling none is worth the judge's notice.
        if any(shown.has_tools for shown in every):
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
                input_id=item.id, task=assignment.task, goal=goal, output=side_of(trial)
            )
            if len(seen) > 1:
                scored.trial = trial.number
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
    """One trial, as an item for the scheduler."""

    def __init__(
        self, job: Scoring, assignment: Assignment, scored: ScoredInput, shown: Shown | None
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
        elif isinstance(answers[0], Unseen):
            scored.note = f"not seen: {answers[0].why}"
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
