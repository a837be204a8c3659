"""Pairing the inputs and the trials of two runs, and finding those that can't be compared."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.analysis.measurements import MeasuredPair, Measurement, Missing
from agency_eval.checks.check import Check
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.messages import counted, first_line, warn
from agency_eval.engine.measuring import observation_of
from agency_eval.judges.assignments import assignment_of
from agency_eval.judges.exhibits import Unseen
from agency_eval.judges.judge import Judge, Question
from agency_eval.judges.labels import pair_digest, text_digest
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.samples import IDENTICAL, SIGN, Order, Preference, winner_by
from agency_eval.judges.showing import Shown, look_the_same
from agency_eval.models.protocol import CallError
from agency_eval.results.trials import side_of
from agency_eval.results.verdicts import InputVerdict, NotCounted
from agency_eval.runs.reading import Run
from agency_eval.runs.trial import Trial
from agency_eval.suites.inputs import Input, same_task

_PAIRING_ADVICE = (
    "Imported results without ids pair by all that the user said. Give those of one scenario the "
    "same `id` in both files, and import them again."
)


class TrialPair:
    """Trial n of A with trial n of B, as an item for the scheduler."""

    def __init__(self, input_id: str, assignment: Assignment, a: Trial, b: Trial) -> None:
        self.input_id, self.assignment, self.a, self.b = input_id, assignment, a, b
        self.judge: Judge | None = None
        self.orders: Sequence[Order] = ()
        self.verdict: InputVerdict | NotCounted = NotCounted(input_id, "not reached")
        self.is_counted = False
        self.score: float = 0
        self._known = self._without_a_judge()

    @property
    def needs_judge(self) -> bool:
        return self._known is None

    @property
    def shown(self) -> Sequence[Shown]:
        assert self.a.shown and self.b.shown
        return self.a.shown, self.b.shown

    def questions(self) -> list[Question[Preference]]:
        assert self.judge
        a, b = self.shown
        return [self.judge.preference(self.assignment, a, b, self.orders)]

    def count(self, answers: list[Any]) -> None:
        found, self.is_counted = self._known or answers[0], True
        if isinstance(found, CallError):
            self.verdict = NotCounted(self.input_id, "judge failed", str(found))
        elif isinstance(found, Unseen):
            self.verdict = NotCounted(self.input_id, "not seen", found.why)
        elif isinstance(found, NotCounted):
            self.verdict = found
        else:
            self.verdict, self.score = self._verdict(found), found.score

    def preference(self, confidence_threshold: int) -> Measurement:
        """Return 1 if B won, -1 if A did and 0 for a tie, or why there is no verdict."""
        if isinstance(self.verdict, NotCounted):
            return Missing(str(self.verdict), is_lasting=self.verdict.reason == "not seen")
        return -SIGN[self.verdict.counted_as(confidence_threshold)]

    def measured(self, confidence_threshold: int) -> MeasuredPair:
        """Describe the pair for labels, which may come long after the runs are gone."""
        known, a, b = self._known, self.a.response, self.b.response
        return MeasuredPair(
            trial=self.b.number,
            task=text_digest(self.assignment.task),
            content=pair_digest(self.assignment.goal, a, b),
            preference=-SIGN[known.winner]
            if isinstance(known, Preference)
            else self.preference(confidence_threshold),
            needs_opinion=self.needs_judge,
            has_one_response=a == b,
        )

    def _without_a_judge(self) -> Preference | NotCounted | None:
        sides = {"A": self.a, "B": self.b}
        for letter, side in sides.items():
            if side.status == "missing":
                return NotCounted(self.input_id, "files lost", f"{letter}: {side.error}")
        failed = [letter for letter, side in sides.items() if side.status == "failed"]
        if failed:  # An agent that failed loses, and two failures tie.
            causes = (f"{x} failed: {first_line(sides[x].error)}" for x in failed)
            score = 100 * (("B" in failed) - ("A" in failed))
            return Preference(winner_by(score), 100, score, "; ".join(causes))
        are_same = look_the_same(*self.shown)
        if are_same is None and (self.a.is_truncated or self.b.is_truncated):
            detail = "the records hold the same start of each output, and a trace is gone"
            return NotCounted(self.input_id, "output truncated", detail)
        if not are_same:
            return None
        if self.a.response is None:
            return Preference("tie", 100, 0, "Neither side gave a response.")
        return Preference("tie", 100, 0, IDENTICAL)

    def _verdict(self, preference: Preference) -> InputVerdict:
        a, b, assignment = side_of(self.a), side_of(self.b), self.assignment
        return InputVerdict(
            input_id=self.input_id,
            task=assignment.task,
            goal=assignment.goal,
            expected=UNSET if assignment.expected is None else assignment.expected,
            inputs=(a, b),
            winner=preference.winner,
            confidence=preference.confidence,
            reasoning=preference.reasoning,
            unjudgeable=True if "failed" in (a.status, b.status) else UNSET,
            samples=preference.samples,
            generated_at=timestamp(),
        )


class PairedInput(msgspec.Struct, kw_only=True):
    """One input of two runs."""

    input_id: str
    observation: str
    assignment: Assignment
    a: list[Trial]
    b: list[Trial]
    problem: NotCounted | None
    """Why none of its pairs is judged, if that is so."""
    pairs: list[TrialPair]

    def verdict(self, confidence_threshold: int) -> InputVerdict | NotCounted:
        """Sum up its pairs. The input goes to the side that won more of them."""
        if self.problem or len(self.pairs) == 1:
            return self.problem or self.pairs[0].verdict
        judged = [
            msgspec.structs.replace(pair.verdict, trial=pair.b.number)
            for pair in self.pairs
            if isinstance(pair.verdict, InputVerdict)
        ]
        if not judged:
            return self.pairs[0].verdict
        wins = Counter(verdict.counted_as(confidence_threshold) for verdict in judged)
        winner = winner_by(wins["A"] - wins["B"])
        for verdict in judged:
            if verdict.counted_as(confidence_threshold) == winner:
                return msgspec.structs.replace(verdict, trials=judged)
        reasoning = f"Each side won {counted(wins['A'], 'trial')}."
        return msgspec.structs.replace(
            judged[0], winner="tie", confidence=0, reasoning=reasoning, trials=judged
        )


def input_ids(runs: Sequence[Run], current_suite: Mapping[str, Input]) -> list[str]:
    """List the inputs to pair. One that has left the suite is kept only if every run has it."""
    ids = dict.fromkeys([*(input_id for run in runs for input_id in run.inputs), *current_suite])
    return [
        input_id
        for input_id in ids
        if not any(input_id in run.left_out for run in runs)
        and (
            not current_suite
            or input_id in current_suite
            or all(input_id in run.inputs for run in runs)
        )
    ]


def stored_versions(input_id: str, runs: Iterable[Run]) -> list[Input]:
    """Return the input as each run that has it stored it."""
    return [run.inputs[input_id].input for run in runs if input_id in run.inputs]


def merged_input(versions: list[Input]) -> Input:
    """Make one input of its stored versions, newest first, with the checks and metrics of all."""
    newest = versions[0]
    versions = [version for version in versions if same_task(version, newest)]
    checks: dict[str, Check] = {}
    for check in (check for version in versions for check in version.checks):
        if check.critical or check.label not in checks:
            checks[check.label] = check
    metrics = {m.name: m for version in reversed(versions) for m in version.metrics}
    return msgspec.structs.replace(
        newest,
        goal=next((version.goal for version in versions if version.goal), None),
        checks=list(checks.values()),
        metrics=list(metrics.values()),
        tags=next((version.tags for version in versions if version.tags), []),
    )


def pair_input(
    input_id: str,
    runs: tuple[Run, Run],
    trials: tuple[list[Trial], list[Trial]],
    current: Input | None,
) -> PairedInput:
    """Pair the trials of one input. `current` is its version in the suite of `--inputs`."""
    stored = stored_versions(input_id, runs)
    versions = [current, *stored] if current else stored
    item = next((version for version in versions if version.goal), versions[0])
    a, b = trials
    assignment = assignment_of(item, item.goal or "", a[0].task if a[0].task == b[0].task else None)
    problem = _absence(input_id, runs, trials) or _mismatch(input_id, versions, item is current)
    if problem is None and not item.goal:
        problem = NotCounted(input_id, "no goal")
    both = () if problem else zip(a, b, strict=False)
    return PairedInput(
        input_id=input_id,
        observation=observation_of(item, assignment),
        assignment=assignment,
        a=a,
        b=b,
        problem=problem,
        pairs=[TrialPair(input_id, assignment, *pair) for pair in both],
    )


def assign_judge(judge: Judge, inputs: Iterable[PairedInput], samples: int | None = None) -> None:
    """Give each pair its judge and orders. Only judged pairs take a turn, to keep them balanced."""
    pairs = (pair for paired in inputs for pair in paired.pairs if pair.needs_judge)
    orders = [judge.orders(turn, samples) for turn in (0, 1)]
    for turn, pair in enumerate(pairs):
        pair.judge, pair.orders = judge, orders[turn % 2]


def nothing_to_compare(inputs: Iterable[PairedInput], runs: tuple[Run, Run]) -> InputError:
    """Make the error for two runs on which no input can be compared."""
    reasons = Counter(paired.problem.reason for paired in inputs if paired.problem)
    why = ", ".join(f"{reason}: {count}" for reason, count in reasons.items())
    return InputError(
        f"{runs[0].path} and {runs[1].path} have no input that can be compared ({why}). "
        + (
            _PAIRING_ADVICE
            if "in one run only" in reasons and any(map(_is_imported, runs))
            else "Run both on one suite, or pass --inputs SUITE to give them its goals and checks."
        )
    )


def warn_if_few_pair(runs: tuple[Run, Run]) -> None:
    """Warn if an import has under half of its inputs in common with the other run."""
    shared, fewest = len(runs[0].inputs.keys() & runs[1].inputs), min(len(r.inputs) for r in runs)
    if 0 < 2 * shared < fewest and any(map(_is_imported, runs)):
        warn(f"only {shared:,} of {counted(fewest, 'input')} pair up. {_PAIRING_ADVICE}")


def _is_imported(run: Run) -> bool:
    return "inputsSource" in run.provenance and "agent" not in run.provenance


def are_one_comparison(runs: tuple[Run, Run]) -> bool:
    """Say whether `compare` made these two runs together, as its A and its B."""
    a, b = (run.pairing for run in runs)
    return a is not None and a == b and runs[0].run_id == f"{a.id}-a" != runs[1].run_id


def incomparable_measures(runs: Sequence[Run]) -> dict[str, str]:
    """Say why a measure can't be compared between these runs, for each that can't."""
    if reusing := [run.name for run in runs if run.has_reused_trials]:
        return {"durationMs": f"{reusing[0]} has trials that were run at another time"}
    # A resumed run lists each number that it has had.
    counts = [run.provenance.get("parallel") for run in runs]
    lists = [count if isinstance(count, list) else ["unknown"] for count in counts]
    if all(each == lists[0] and len(each) == 1 for each in lists):
        return {}
    how = ", ".join(
        f"{run.name}: {' then '.join(map(str, each))}"
        for run, each in zip(runs, lists, strict=True)
    )
    return {"durationMs": f"the runs had different numbers of trials going at once ({how})"}


def _absence(
    input_id: str, runs: tuple[Run, Run], trials: tuple[list[Trial], list[Trial]]
) -> NotCounted | None:
    missing = [all(trial.status == "missing" for trial in side) for side in trials]
    if not any(missing):
        return None
    stored = [run.inputs.get(input_id) for run in runs]
    unrun = [
        lacks and not (entry and any(trial.was_reported for trial in entry.trials.values()))
        for lacks, entry in zip(missing, stored, strict=True)
    ]
    if all(unrun):
        return NotCounted(input_id, "never run")
    if any(unrun):
        return NotCounted(input_id, "in one run only", f"{'AB'[unrun.index(True)]} lacks it")
    side = missing.index(True)
    return NotCounted(input_id, "files lost", f"{'AB'[side]}: {trials[side][0].error}")


def _mismatch(input_id: str, versions: list[Input], has_current_goal: bool) -> NotCounted | None:
    def differ(values: list[object]) -> bool:
        given = [value for value in values if value is not None and value is not UNSET]
        return any(value != given[0] for value in given)

    if not all(itertools.starmap(same_task, itertools.combinations(versions, 2))):
        return NotCounted(input_id, "task differs", "its task or its files changed")
    goals = [version.goal for version in versions]
    if (
        any(goals)
        and not has_current_goal
        and (differ([*goals]) or differ([version.expected for version in versions]))
    ):
        return NotCounted(input_id, "goal differs", "pass --inputs SUITE to use today's")
    return None
