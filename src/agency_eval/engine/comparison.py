"""Comparing two runs, from their trials to a suite's verdict, for `judge` and `compare` alike."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from agency_eval.analysis.decision import analyse
from agency_eval.analysis.diagnostics import JudgedPair, diagnose
from agency_eval.analysis.measurements import PREFERENCE, Experiment, MeasuredInput, Rules
from agency_eval.checks.python import load_function, refusal_of_stored
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.measurement import Measurement, Missing
from agency_eval.core.settings import Settings
from agency_eval.engine.differences import did_the_same, differences
from agency_eval.engine.jobs import Job
from agency_eval.engine.label_matching import MatchedLabels, match_labels
from agency_eval.engine.labels import log_reader, with_labels
from agency_eval.engine.measuring import NOT_RECORDED, measure_stored, measure_trial, measure_trials
from agency_eval.engine.pairing import (
    PairedInput,
    are_one_comparison,
    incomparable_measures,
    merged_input,
    pair_input,
    stored_versions,
)
from agency_eval.judges.labels import read_labels
from agency_eval.judges.samples import winner_by
from agency_eval.models.protocol import Usage
from agency_eval.results.trials import measurements_of
from agency_eval.results.verdicts import (
    InputVerdict,
    NotCounted,
    Policy,
    RunTotals,
    SuiteVerdict,
    UnjudgedTrial,
)
from agency_eval.runs.layout import Pairing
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


class Comparison:
    """Measures the inputs of two runs, and concludes from those that it has."""

    def __init__(self, runs: tuple[Run, Run], settings: Settings, rules: Rules) -> None:
        self.runs, self.settings, self.rules = runs, settings, rules
        self.inputs: dict[str, ComparedInput] = {}
        self._labels: MatchedLabels | None = None
        self._pairing = runs[0].pairing if are_one_comparison(runs) else None
        """What `compare` stored of itself, if it made these two runs together."""

    def use_labels(self, path: StrPath) -> None:
        """Match labels to the inputs now, so that wrong ones are refused before any call."""
        logs_of = log_reader([run.path for run in self.runs], self.settings.show_budget)
        self._labels = match_labels(path, read_labels(path), self._with_pairs(False), logs_of)

    def measure(
        self, input_id: str, current: Input | None, *, is_after_stop: bool = False
    ) -> ComparedInput:
        """Measure every stored trial of an input. `current` is its version in the user's suite."""
        item = current or self._stored_input(input_id)
        is_trusted = current is not None
        a, b = (
            measure_trials(run, item, is_trusted=is_trusted, show=self.settings.show)
            for run in self.runs
        )
        paired = pair_input(input_id, self.runs, (a, b), current)
        a_has_it, b_has_it = (_has_task(run, input_id, item) for run in self.runs)
        is_new = b_has_it and not a_has_it and _has_trials(b)
        if input_id in self.runs[1].inputs and not b_has_it:
            paired.b = [_absent(item, "its task or its files have changed since this run")]
        if not a_has_it:
            paired.a = [] if is_new else [_absent(item, "it is not in this run")]
        entry = ComparedInput(input=item, is_trusted=is_trusted, is_new=is_new, paired=paired)
        if is_after_stop:
            entry.is_after_stop = True
            paired.problem, paired.pairs = paired.problem or NotCounted(input_id, "not reached"), []
        if self._pairing and a_has_it and b_has_it:
            # A pair that only B has finished may still show a critical failure.
            for number in sorted(self.runs[1].follow_ups(input_id)):
                self.measure_follow_up(entry, number)
        self.inputs[input_id] = entry
        return entry

    def measure_follow_up(self, entry: ComparedInput, number: int) -> tuple[Trial, Trial]:
        """Measure one follow-up of an input, and add it to the entry."""
        item, show = msgspec.structs.replace(entry.input, metrics=[]), self.settings.show
        a, b = (measure_stored(run, item, number, entry.is_trusted, show) for run in self.runs)
        if b.status != "missing":
            entry.follow_ups[number] = a, b
        return a, b

    def measured(self, input_id: str, *, stopped_early: bool = False) -> MeasuredInput:
        """Return an input's measurements, as they now stand."""
        entry = self.inputs[input_id]
        follow_ups = (entry.follow_ups[number] for number in sorted(entry.follow_ups))
        return MeasuredInput(
            input_id=input_id,
            observation=entry.paired.observation,
            tags=entry.input.tags,
            is_new=entry.is_new,
            is_after_stop=entry.is_after_stop,
            a=list(map(measurements_of, entry.paired.a)),
            b=list(map(measurements_of, entry.paired.b)),
            extra=[(measurements_of(a), measurements_of(b)) for a, b in follow_ups],
            preferences=self._preferences(entry, stopped_early),
        )

    def measurements(self) -> list[MeasuredInput]:
        return list(map(self.measured, self.inputs))

    def conclude(self, job: Job[Any], *, stopped_early: bool, inputs_not_run: int) -> SuiteVerdict:
        """Make the verdict, from what `job` has had judged. An early stop may have skipped some."""
        self._forget_unrecorded_costs()
        threshold = self.settings.confidence_threshold
        verdicts = [entry.paired.verdict(threshold) for entry in self.inputs.values()]
        judged = [verdict for verdict in verdicts if isinstance(verdict, InputVerdict)]
        not_counted = [verdict for verdict in verdicts if isinstance(verdict, NotCounted)]
        wins_of = Counter(verdict.counted_as(threshold) for verdict in judged)

        experiment = self._final_experiment(not_counted, stopped_early, inputs_not_run)
        measurements = self._with_pairs(stopped_early)
        analysis = analyse(measurements, self.rules, experiment)
        session = job.judges[0].session if job.judges else None
        verdict = SuiteVerdict(
            generated_at=timestamp(),
            decision=analysis.decision,
            measures=analysis.measures,
            by_tag=analysis.by_tag,
            policy=self._policy(),
            show=self.settings.show,
            show_budget=self.settings.show_budget,
            wins_a=wins_of["A"],
            wins_b=wins_of["B"],
            ties=wins_of["tie"],
            winner=None,
            judge=session.model.name if session else None,
            usage=session.usage if session else Usage(),
            notes=self._pairing.notes if self._pairing else [],
            complete=analysis.is_complete,
            stopped=session.stopped if session else None,
            gate=analysis.gate,
            regressions=analysis.regressions,
            suspects=analysis.suspects,
            diagnostics=diagnose(list(_judged_pairs(judged, threshold))),
            not_counted=not_counted,
            runs=(self._totals(0), self._totals(1)),
            per_input=judged,
            unjudged=[trial for entry in self.inputs.values() for trial in entry.unjudged()],
            rules=self.rules,
            experiment=experiment,
            measurements=measurements,
        )
        # Identical responses and crashes alone make no winner, if the judge was needed too.
        if judged and not job.judged_nothing:
            lead = wins_of["A"] - wins_of["B"]
            verdict.winner = winner_by(lead if abs(lead) > self.settings.margin_threshold else 0)
        return with_labels(verdict, self._labels) if self._labels else verdict

    def experiment(self, inputs: Iterable[Input]) -> Experiment:
        """Describe the experiment on these inputs, as far as it is known before it has ended."""
        experiment = Experiment(
            not_compared=incomparable_measures(self.runs),
            follows_up=self._pairing is not None,
            looks="until stopped" if self.rules.stop_early else "once",
        )
        commands = set()
        for item in inputs:
            experiment.metrics |= {metric.name: metric.better for metric in item.metrics}
            commands |= {check.label for check in item.checks if check.command}
        experiment.command_checks = sorted(commands)
        if self.settings.position_bias == "none":
            why = "with --position-bias none, a lead may be only the judge's bias"
            experiment.not_compared[PREFERENCE] = why
        return experiment

    def _final_experiment(
        self, not_counted: list[NotCounted], stopped_early: bool, inputs_not_run: int
    ) -> Experiment:
        entries = self.inputs.values()
        experiment = self.experiment(entry.input for entry in entries)
        not_reached = sum(entry.reason == "not reached" for entry in not_counted)
        experiment.inputs_not_run = inputs_not_run
        experiment.inputs_not_judged = not_reached if stopped_early else 0
        pairings = [run.pairing for run in self.runs if run.pairing]
        experiment.watches_passed = any(map(_was_watched, pairings))
        if inputs_not_run or any(entry.is_after_stop for entry in entries):
            # Which inputs were run depends on their results, and only this test allows for that.
            experiment.looks, experiment.watches_passed = "until stopped", True
        elif experiment.watches_passed or self.rules.stop_early:
            experiment.looks = "until stopped" if not_reached else "until the end"

        pairs = (
            pair for entry in entries for pair in zip(entry.paired.a, entry.paired.b, strict=True)
        )
        has_all = all(len(entry.paired.a) == len(entry.paired.b) for entry in entries)
        # With --show answer, what the sides did was not compared.
        experiment.did_the_same = has_all and self.settings.show == "auto" and did_the_same(pairs)
        experiment.differences = differences(*self.runs)
        return experiment

    def _policy(self) -> Policy:
        settings = self.settings
        return Policy(
            2 if self.rules.stop_early else settings.samples,
            settings.confidence_threshold,
            settings.margin_threshold,
            settings.position_bias,
        )

    def _stored_input(self, input_id: str) -> Input:
        """Return an input as the runs have it, if all its checks can be made from them."""
        item = merged_input(stored_versions(input_id, reversed(self.runs)))
        _require_functions(item)
        _require_commands(item, stored_versions(input_id, self.runs))
        return item

    def _forget_unrecorded_costs(self) -> None:
        """Take costs of zero as unknown if neither run recorded any LLM call at all."""
        pairs = [entry.paired for entry in self.inputs.values()]
        trials = [trial for paired in pairs for trial in (*paired.a, *paired.b)]
        if any(trial.has_llm_calls for trial in trials):
            return
        from_calls = [name for name, resource in RESOURCES.items() if resource.is_from_llm_calls]
        for trial in trials:
            if trial.values:
                trial.values |= dict.fromkeys(from_calls, NOT_RECORDED)

    def _with_pairs(self, stopped_early: bool) -> list[MeasuredInput]:
        """Return the measurements, with what labels need to know of each pair."""
        measurements, threshold = [], self.settings.confidence_threshold
        for input_id, entry in self.inputs.items():
            item = self.measured(input_id, stopped_early=stopped_early)
            item.pairs = [pair.measured(threshold) for pair in entry.paired.pairs]
            measurements.append(item)
        return measurements

    def _preferences(self, entry: ComparedInput, stopped_early: bool) -> list[Measurement]:
        paired = entry.paired
        if entry.is_new or entry.is_after_stop:
            return []
        if paired.problem:
            return [Missing(str(paired.problem))] if paired.assignment.goal else []
        # A pair that an early stop left out is no gap.
        pairs = (pair for pair in paired.pairs if pair.is_counted or not stopped_early)
        return [pair.preference(self.settings.confidence_threshold) for pair in pairs]

    def _totals(self, side: int) -> RunTotals:
        compared = [entry.paired for entry in self.inputs.values() if entry.has_both_sides]
        planned = (trial for paired in compared for trial in (paired.a, paired.b)[side])
        trials = [trial for trial in planned if trial.status != "missing"]
        checks = [result for trial in trials for result in trial.checks]
        with_calls = [trial for trial in trials if trial.has_llm_calls]
        recorded = [trial for trial in trials if trial.path]
        return RunTotals(
            path=self.runs[side].path,
            name=self.runs[side].name,
            inputs=len(compared),
            failures=sum(trial.status == "failed" for trial in trials),
            checks=len(checks),
            checks_passed=sum(result.status == "passed" for result in checks),
            cost_usd=_total(with_calls, "costUsd"),
            tokens=_total(with_calls, "tokens"),
            tool_calls=int(sum(_total([trial], "toolCalls") or 0 for trial in recorded)),
            duration_ms=_total(recorded, "durationMs"),
        )


def require_swapped_orders(settings: Settings, rules: Rules) -> None:
    """Refuse to stop early or to gate on a preference that may be only the judge's bias."""
    if settings.position_bias == "none" and (rules.stop_early or rules.fail_if):
        raise InputError(
            "--stop-early and --fail-if need a conclusion, and --position-bias none can't tell "
            "a lead from the judge's bias. Use --position-bias swap."
        )


def _was_watched(pairing: Pairing) -> bool:
    return bool(pairing.options.get("stop_early"))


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


def _judged_pairs(verdicts: list[InputVerdict], threshold: int) -> Iterator[JudgedPair]:
    for pair in (pair for verdict in verdicts for pair in verdict.trials or [verdict]):
        a, b = pair.inputs
        yield JudgedPair(
            task=pair.task or pair.input_id,
            responses=(a.response, b.response),
            finished=(a.status == "ok", b.status == "ok"),
            truncated=(a.truncated is True) + (b.truncated is True),
            winner=pair.counted_as(threshold),
            samples=pair.samples,
        )


def _has_trials(trials: list[Trial]) -> bool:
    return any(trial.status != "missing" for trial in trials)


def _total(trials: list[Trial], name: str) -> float | None:
    found = [trial.values.get(name) for trial in trials]
    amounts = [amount for amount in found if isinstance(amount, int | float)]
    return sum(amounts) if amounts and len(amounts) == len(found) else None
