"""One input of a verdict, with all that the verdict and its runs hold of it."""

from collections.abc import Sequence

import msgspec
from msgspec import UNSET

from agency_eval.analysis.measurements import MeasuredInput, MeasuredTrial, Missing
from agency_eval.checks.resources import RESOURCES
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.samples import Winner, winner_by
from agency_eval.records.transcript import Transcript
from agency_eval.reports.transcripts import Source, assignment_in, side_of
from agency_eval.results.verdicts import InputVerdict, NotCounted, Side, SuiteVerdict
from agency_eval.runs.trial import Trial


class ComparedTrial(msgspec.Struct):
    """One side's trial. A verdict of 0.1 or of Agency's has no measurements."""

    side: Side
    transcript: Transcript | None
    measured: MeasuredTrial | None


class Compared(msgspec.Struct):
    """An input of both runs. Its transcripts are read when they are asked for."""

    id: str
    outcome: InputVerdict | NotCounted
    measured: MeasuredInput | None
    sources: Sequence[Source]

    @property
    def judged(self) -> dict[int, InputVerdict]:
        """The judge's verdict on each pair that has one, by the number of its trials."""
        if isinstance(self.outcome, NotCounted):
            return {}
        return {pair.trial or 1: pair for pair in self.outcome.trials or [self.outcome]}

    @property
    def labels(self) -> dict[int, Winner]:
        """The people's label on each pair that has one, by the number of its trials."""
        pairs = self.measured.pairs if self.measured else ()
        return {pair.trial: winner_by(-sum(pair.labels)) for pair in pairs if pair.labels}

    @property
    def numbers(self) -> list[int]:
        """The numbers of the trials that either side has, the extra ones too."""
        measured = self.measured.all_trials() if self.measured else ()
        return sorted({*self.judged, *(t.trial for side in measured for t in side)}) or [1]

    def assignment(self, recorded_task: str | None = None) -> Assignment:
        """Return what the judge was told of the input, or would have been."""
        if isinstance(found := self.outcome, InputVerdict):
            return Assignment(found.goal, found.task, found.expected or None)
        items = [item for source in self.sources[::-1] if (item := source.input(self.id))]
        return assignment_in(min(items, key=lambda i: not i.goal, default=None), recorded_task)

    def why_unjudged(self, number: int) -> str:
        """Say why a pair of trials has no verdict."""
        if self._is_extra(number):
            return "extra trial: it was run to confirm or clear the input, and is in no finding"
        if missing := self._missing_preference(number):
            return missing.reason
        if isinstance(self.outcome, NotCounted):
            return str(self.outcome)
        return "no pair: only one side has this trial"

    def lacks_goal(self, number: int) -> bool:
        """Say whether a pair of trials has no verdict only because its input has no goal."""
        cause = self._missing_preference(number) or self.outcome
        if self._is_extra(number) or isinstance(cause, InputVerdict):
            return False
        return cause.reason == "no goal"

    def _is_extra(self, number: int) -> bool:
        return self.measured is not None and any(a.trial == number for a, _ in self.measured.extra)

    def _missing_preference(self, number: int) -> Missing | None:
        if self.measured:
            for trial, preference in zip(self.measured.b, self.measured.preferences, strict=False):
                if trial.trial == number and isinstance(preference, Missing):
                    return preference
        return None

    def pair(self, number: int) -> list[ComparedTrial]:
        """Read one trial of A and of B."""
        return [self._trial(index, number) for index in (0, 1)]

    def _trial(self, index: int, number: int) -> ComparedTrial:
        verdict = self.judged.get(number)
        side = verdict.inputs[index] if verdict else None
        trial = self.sources[index].trial(self.id, number, side)
        measured = self._measured_trial(index, number)
        if trial.transcript and measured and not _fits(trial.transcript, measured):
            trial = Trial("missing")
        return ComparedTrial(side or _unjudged_side(trial, measured), trial.transcript, measured)

    def _measured_trial(self, index: int, number: int) -> MeasuredTrial | None:
        trials = self.measured.all_trials()[index] if self.measured else []
        return next((each for each in trials if each.trial == number), None)


def _unjudged_side(trial: Trial, measured: MeasuredTrial | None) -> Side:
    """Say how a trial ended of which a verdict holds no more than the measurements."""
    side = side_of(trial)
    if measured:
        side.status = measured.status
        side.checks = measured.checks
        side.error_message = (trial.error or measured.error) if measured.error else UNSET
    return side


def _fits(transcript: Transcript, measured: MeasuredTrial) -> bool:
    """Say whether a transcript may be the one that was measured, and not that of a later run."""
    return all(
        isinstance(value := measured.values.get(name), Missing | None)
        or value == RESOURCES[name].read(transcript)
        for name in ("toolCalls", "durationMs")
    )


def compared_inputs(verdict: SuiteVerdict, near: str) -> list[Compared]:
    """List every input of a verdict, judged or not."""
    sources = [Source(run.path if run else None, near) for run in verdict.runs or (None, None)]
    measured = {item.input_id: item for item in verdict.measurements}
    outcomes: list[InputVerdict | NotCounted] = [*verdict.per_input, *verdict.not_counted]
    return [Compared(o.input_id, o, measured.get(o.input_id), sources) for o in outcomes]
