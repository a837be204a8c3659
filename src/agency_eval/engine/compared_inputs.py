"""One input of two runs: measuring its trials on both sides."""

from collections.abc import Iterator

import msgspec

from agency_eval.analysis.measurements import MeasuredInput
from agency_eval.checks.python import load_function, refusal_of_stored
from agency_eval.core.errors import InputError
from agency_eval.core.measurement import Measurement, Missing
from agency_eval.core.settings import Show
from agency_eval.engine.measuring import measure_stored, measure_trial, measure_trials
from agency_eval.engine.pairing import (
    PairedInput,
    are_one_comparison,
    merged_input,
    pair_input,
    stored_versions,
)
from agency_eval.results.trials import measurements_of
from agency_eval.results.verdicts import (
    InputVerdict,
    NotCounted,
    UnjudgedTrial,
)
from agency_eval.runs.reading import Run
from agency_eval.runs.trial import Trial
from agency_eval.suites.inputs import Input, same_task


class ComparedInput(msgspec.Struct, kw_only=True):
    """One input of both runs, measured."""

    input: Input
    is_trusted: bool
    """Whether `input` comes from the user's suite, and not from a run."""
    is_new: bool
    is_after_stop: bool = False
    """Whether it was run after an early stop, for its critical check alone."""
    paired: PairedInput
    follow_ups: dict[int, tuple[Trial, Trial]] = {}

    def trials(self) -> list[Trial]:
        """Return every trial of both sides."""
        later = (trial for pair in self.follow_ups.values() for trial in pair)
        return [*self.paired.a, *self.paired.b, *later]

    @property
    def has_both_sides(self) -> bool:
        return _has_trials(self.paired.a) and _has_trials(self.paired.b)

    def unjudged(self) -> Iterator[UnjudgedTrial]:
        """Yield what each side answered, in every trial on which there is no verdict."""
        paired, assignment = self.paired, self.paired.assignment
        judged = {pair.b.number for pair in paired.pairs if isinstance(pair.verdict, InputVerdict)}
        a = {trial.number: trial.response for trial in paired.a}
        b = {trial.number: trial.response for trial in paired.b}
        for number, (of_a, of_b) in self.follow_ups.items():
            a[number], b[number] = of_a.response, of_b.response
        for number in sorted((a.keys() | b.keys()) - judged):
            responses = a.get(number), b.get(number)
            goal = assignment.goal or None
            yield UnjudgedTrial(paired.input_id, number, assignment.task, goal, responses)

    def measure_follow_up(self, runs: tuple[Run, Run], number: int, show: Show) -> list[Trial]:
        """Measure one follow-up, and add it. One that only B finished may fail a critical check."""
        item = msgspec.structs.replace(self.input, metrics=[])
        a, b = (measure_stored(run, item, number, self.is_trusted, show) for run in runs)
        if b.status != "missing":
            self.follow_ups[number] = a, b
        return [a, b]

    def leave_out_of_findings(self) -> None:
        """Mark it as run after an early stop, so that the judge is not asked to compare it."""
        self.is_after_stop, self.paired.pairs = True, []
        self.paired.problem = self.paired.problem or NotCounted(self.paired.input_id, "not reached")

    def measured(self, confidence_threshold: int, *, stopped_early: bool) -> MeasuredInput:
        """Return its measurements, as they now stand."""
        follow_ups = (self.follow_ups[number] for number in sorted(self.follow_ups))
        return MeasuredInput(
            input_id=self.paired.input_id,
            observation=self.paired.observation,
            tags=self.input.tags,
            is_new=self.is_new,
            is_after_stop=self.is_after_stop,
            a=list(map(measurements_of, self.paired.a)),
            b=list(map(measurements_of, self.paired.b)),
            extra=[(measurements_of(a), measurements_of(b)) for a, b in follow_ups],
            preferences=self._preferences(confidence_threshold, stopped_early),
        )

    def _preferences(self, confidence_threshold: int, stopped_early: bool) -> list[Measurement]:
        paired = self.paired
        if self.is_new or self.is_after_stop:
            return []
        if paired.problem:
            return [Missing(str(paired.problem))] if paired.assignment.goal else []
        # A pair that an early stop left out is no gap.
        pairs = (pair for pair in paired.pairs if pair.is_counted or not stopped_early)
        return [pair.preference(confidence_threshold) for pair in pairs]


def compare_input(
    input_id: str, current: Input | None, runs: tuple[Run, Run], show: Show
) -> ComparedInput:
    """Measure every stored trial of an input. `current` is its version in the user's suite."""
    item = current or _stored_input(input_id, runs)
    is_trusted = current is not None
    a, b = (measure_trials(run, item, is_trusted=is_trusted, show=show) for run in runs)
    paired = pair_input(input_id, runs, (a, b), current)

    a_has_it, b_has_it = (_has_task(run, input_id, item) for run in runs)
    is_new = b_has_it and not a_has_it and _has_trials(b)
    if input_id in runs[1].inputs and not b_has_it:
        paired.b = [_absent(item, "its task or its files have changed since this run")]
    if not a_has_it:
        paired.a = [] if is_new else [_absent(item, "it is not in this run")]

    entry = ComparedInput(input=item, is_trusted=is_trusted, is_new=is_new, paired=paired)
    if a_has_it and b_has_it and are_one_comparison(runs):
        for number in sorted(runs[1].follow_ups(input_id)):
            entry.measure_follow_up(runs, number, show)
    return entry


def _stored_input(input_id: str, runs: tuple[Run, Run]) -> Input:
    """Return an input as the runs have it, if all its checks can be made from them."""
    item = merged_input(stored_versions(input_id, reversed(runs)))
    _require_functions(item)
    _require_commands(item, stored_versions(input_id, runs))
    return item


def _has_task(run: Run, input_id: str, item: Input) -> bool:
    return input_id in run.inputs and same_task(run.inputs[input_id].input, item)


def _absent(item: Input, why: str) -> Trial:
    return measure_trial(Trial("missing", error=why), item, is_trusted=True)


def _require_functions(item: Input) -> None:
    """Stop if a Python check or metric that a run names can't be applied."""
    named = [check.python for check in item.checks] + [metric.python for metric in item.metrics]
    for reference in (reference for reference in named if isinstance(reference, str)):
        try:
            if refusal := refusal_of_stored(reference):
                raise ValueError(refusal)
            load_function(reference)
        except ValueError as error:
            raise InputError(
                f"the input {item.id} needs {reference}, which can't be applied: {error}. "
                "Pass the suite as --inputs."
            ) from None


def _require_commands(item: Input, versions: list[Input]) -> None:
    """Stop if one run has a command's results, and the other was never checked by it."""
    for check in (check for check in item.checks if check.command):
        for version in (version for version in versions if same_task(version, item)):
            if all(other.command != check.command for other in version.checks):
                raise InputError(
                    f"the input {item.id} has the check {check.label} in only one run, and a "
                    "command that only a run names is not run. Pass the suite as --inputs."
                )


def _has_trials(trials: list[Trial]) -> bool:
    return any(trial.status != "missing" for trial in trials)
