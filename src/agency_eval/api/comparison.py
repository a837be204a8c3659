"""Comparing two runs, from their trials to a suite's verdict, for `judge` and `compare` alike."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from agency_eval.analysis import wins
from agency_eval.analysis.decision import analyse
from agency_eval.analysis.measurements import MeasuredInput, Measurement, Missing, Rules
from agency_eval.api.apply_labels import log_reader, with_labels
from agency_eval.api.driver import Job
from agency_eval.api.label_matching import MatchedLabels, match_labels
from agency_eval.api.measuring import (
    NOT_RECORDED,
    SeenTrial,
    measure_stored,
    measure_trial,
    measure_trials,
)
from agency_eval.api.pairing import (
    PairedInput,
    are_one_comparison,
    incomparable_measures,
    merged_input,
    pair_input,
    stored_versions,
)
from agency_eval.checks.python import load_function, refusal_of_stored
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.settings import Settings
from agency_eval.judges.labels import read_labels
from agency_eval.judges.samples import winner_by
from agency_eval.models.protocol import Usage
from agency_eval.results.verdicts import (
    InputVerdict,
    NotCounted,
    Policy,
    RunTotals,
    SuiteVerdict,
    UnjudgedTrial,
)
from agency_eval.runs.reading import Run, Trial
from agency_eval.suites.inputs import Input, same_task


class ComparedInput(msgspec.Struct):
    """One input of both runs, measured."""

    paired: PairedInput
    tags: list[str]
    is_new: bool
    has_measures: bool
    """Whether it has a check or a metric."""
    extra: list[tuple[SeenTrial, SeenTrial]] = []

    def unjudged(self) -> Iterator[UnjudgedTrial]:
        """Yield what each side answered, in every trial on which there is no verdict."""
        paired, told = self.paired, self.paired.assignment
        judged = {p.b.measured.trial for p in paired.pairs if isinstance(p.verdict, InputVerdict)}
        a, b = (
            {t.measured.trial: t.side.response for t in (*planned, *(p[side] for p in self.extra))}
            for side, planned in enumerate((paired.a, paired.b))
        )
        for number in sorted((a.keys() | b.keys()) - judged):
            responses = a.get(number), b.get(number)
            yield UnjudgedTrial(paired.input_id, number, told.task, told.goal or None, responses)


class Comparison(Job[SuiteVerdict]):
    """Measures the inputs of two runs, and concludes from those that it has."""

    def __init__(self, settings: Settings, rules: Rules) -> None:
        self.settings, self.rules = settings, rules
        self.inputs: dict[str, ComparedInput] = {}
        self._labels: MatchedLabels | None = None

    def use(self, runs: tuple[Run, Run]) -> None:
        """Name the runs to compare."""
        self.runs = runs
        self.rules.not_compared = incomparable_measures(runs)
        self.rules.confirms = are_one_comparison(runs)

    def use_labels(self, path: StrPath) -> None:
        """Match labels to the inputs now, so that wrong ones are refused before any call."""
        logs_of = log_reader([run.path for run in self.runs], self.settings.show_budget)
        self._labels = match_labels(path, read_labels(path), self._with_pairs(), logs_of)

    def conclude(self) -> SuiteVerdict:
        settings, rules = self.settings, msgspec.structs.replace(self.rules)
        threshold = settings.confidence_threshold
        self._forget_unrecorded_costs()
        verdicts = [entry.paired.verdict(threshold) for entry in self.inputs.values()]
        judged = [verdict for verdict in verdicts if isinstance(verdict, InputVerdict)]
        not_counted = [verdict for verdict in verdicts if isinstance(verdict, NotCounted)]
        pairings = [run.pairing for run in self.runs if run.pairing]
        if any(pairing.left_out for pairing in pairings) or (self.stopped_early and pairings):
            # Which inputs were run depends on their results, and only this test allows for that.
            rules.looks, rules.watches_passed = "until stopped", True
        elif rules.looks != "once" and all(entry.reason != "not reached" for entry in not_counted):
            rules.looks = "until the end"
        if settings.position_bias == "none":
            why = "with --position-bias none, a lead may be only the judge's bias"
            rules.not_compared = rules.not_compared | {"preference": why}
        measurements = self._with_pairs()
        analysis = analyse(measurements, rules)
        counts = Counter(verdict.counted_as(threshold) for verdict in judged)
        session = self.judges[0].session if self.judges else None
        verdict = SuiteVerdict(
            generated_at=timestamp(),
            decision=analysis.decision,
            measures=analysis.measures,
            by_tag=analysis.by_tag,
            policy=Policy(
                settings.samples if self.rules.looks == "once" else 2,
                threshold,
                settings.margin_threshold,
                settings.position_bias,
            ),
            show=settings.show,
            show_budget=settings.show_budget,
            wins_a=counts["A"],
            wins_b=counts["B"],
            ties=counts["tie"],
            winner=None,
            judge=session.model.name if session else None,
            usage=session.usage if session else Usage(),
            notes=pairings[0].notes if rules.confirms else [],
            complete=analysis.is_complete,
            stopped=session.stopped if session and not self.stopped_early else None,
            gate=analysis.gate,
            regressions=analysis.regressions,
            diagnostics=wins.diagnose(list(_judged_pairs(judged, threshold))),
            not_counted=not_counted,
            runs=(self._totals(0), self._totals(1)),
            per_input=judged,
            unjudged=[trial for entry in self.inputs.values() for trial in entry.unjudged()],
            rules=rules,
            measurements=measurements,
        )
        # Identical responses and crashes alone make no winner, if the judge was needed too.
        if judged and not self.judged_nothing:
            lead = counts["A"] - counts["B"]
            verdict.winner = winner_by(lead if abs(lead) > settings.margin_threshold else 0)
        if settings.position_bias == "swap":
            evidence = wins.count_wins(measurements if verdict.winner else [], rules.alpha)
            verdict.evidence = evidence
            verdict.conclusion = wins.conclude_wins(evidence.wins_a, evidence.wins_b, rules)
        return with_labels(verdict, self._labels) if self._labels else verdict

    def measure(self, input_id: str, current: Input | None, *, with_extra: bool) -> ComparedInput:
        """Measure every trial of one input. `current` is its version in the user's suite."""
        run_a, run_b = self.runs
        item = current or merged_input(stored_versions(input_id, (run_b, run_a)))
        if current is None:
            _require_functions(item)
            _require_commands(item, stored_versions(input_id, self.runs))
        self.rules.metrics |= {metric.name: metric.better for metric in item.metrics}
        a, b = (
            measure_trials(run, item, is_trusted=bool(current), show=self.settings.show)
            for run in self.runs
        )
        paired = pair_input(input_id, self.runs, (a, b), current)
        has_it = [
            input_id in run.inputs and same_task(run.inputs[input_id].input, item)
            for run in self.runs
        ]
        if input_id in run_b.inputs and not has_it[1]:
            stale = Trial("missing", error="its task or its files have changed since this run")
            paired.b = [measure_trial(stale, item, is_trusted=True)]
        is_new = has_it[1] and not has_it[0] and any(t.side.status != "missing" for t in b)
        if not has_it[0]:
            absent = Trial("missing", error="it is not in this run")
            paired.a = [] if is_new else [measure_trial(absent, item, is_trusted=True)]
        entry = ComparedInput(paired, item.tags, is_new, bool(item.checks or item.metrics))
        if with_extra and all(has_it):
            numbers = sorted(set.intersection(*(run.extra_trials(input_id) for run in self.runs)))
            entry.extra = [self.measure_extra(item, n, is_trusted=bool(current)) for n in numbers]
        return entry

    def measure_extra(
        self, item: Input, number: int, *, is_trusted: bool
    ) -> tuple[SeenTrial, SeenTrial]:
        """Measure a pair of trials that was run to confirm or clear an input."""
        item, show = msgspec.structs.replace(item, metrics=[]), self.settings.show
        a, b = (measure_stored(run, item, number, is_trusted, show) for run in self.runs)
        return a, b

    def _forget_unrecorded_costs(self) -> None:
        """Take costs of zero as unknown if neither run recorded any LLM call at all."""
        trials = [
            trial for entry in self.inputs.values() for trial in entry.paired.a + entry.paired.b
        ]
        if not any(trial.has_llm_calls for trial in trials):
            unknown = {name: NOT_RECORDED for name, r in RESOURCES.items() if r.is_from_llm_calls}
            for trial in trials:
                if trial.measured.values:
                    trial.measured.values |= unknown

    def measurements(self) -> list[MeasuredInput]:
        return list(map(self.measured, self.inputs.values()))

    def measured(self, entry: ComparedInput) -> MeasuredInput:
        return MeasuredInput(
            input_id=entry.paired.input_id,
            observation=entry.paired.observation,
            tags=entry.tags,
            is_new=entry.is_new,
            a=[trial.measured for trial in entry.paired.a],
            b=[trial.measured for trial in entry.paired.b],
            extra=[(a.measured, b.measured) for a, b in entry.extra],
            preferences=[] if entry.is_new else self._preferences(entry.paired),
        )

    def _with_pairs(self) -> list[MeasuredInput]:
        """Return the measurements, with what labels need to know of each pair."""
        measurements, threshold = self.measurements(), self.settings.confidence_threshold
        for item, entry in zip(measurements, self.inputs.values(), strict=True):
            item.pairs = [pair.measured(threshold) for pair in entry.paired.pairs]
        return measurements

    def _preferences(self, paired: PairedInput) -> list[Measurement]:
        if paired.problem:
            return [Missing(str(paired.problem))] if paired.assignment.goal else []
        return [
            pair.preference(self.settings.confidence_threshold)
            for pair in paired.pairs
            if not (self.stopped_early and not pair.is_counted)
        ]

    def _totals(self, index: int) -> RunTotals:
        trials = [
            trial
            for entry in self.inputs.values()
            if _has_trials(entry.paired.a) and _has_trials(entry.paired.b)
            for trial in (entry.paired.a, entry.paired.b)[index]
            if trial.side.status != "missing"
        ]
        checks = [result for trial in trials for result in trial.measured.checks]
        with_calls = [trial for trial in trials if trial.has_llm_calls]
        recorded = [trial for trial in trials if trial.side.path]
        return RunTotals(
            path=self.runs[index].path,
            name=self.runs[index].name,
            inputs=sum(
                _has_trials(e.paired.a) and _has_trials(e.paired.b) for e in self.inputs.values()
            ),
            failures=sum(trial.side.status == "failed" for trial in trials),
            checks=len(checks),
            checks_passed=sum(result.status == "passed" for result in checks),
            cost_usd=_total(with_calls, "costUsd"),
            tokens=_total(with_calls, "tokens"),
            tool_calls=int(sum(_total([trial], "toolCalls") or 0 for trial in recorded)),
            duration_ms=_total(recorded, "durationMs"),
        )


def require_a_conclusion(settings: Settings, rules: Rules) -> None:
    """Refuse to stop early or to gate on a preference that may be only the judge's bias."""
    if settings.position_bias == "none" and (rules.looks != "once" or rules.fail_if):
        raise InputError(
            "--stop-early and --fail-if need a conclusion, and --position-bias none can't tell "
            "a lead from the judge's bias. Use --position-bias swap."
        )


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


def _judged_pairs(verdicts: list[InputVerdict], threshold: int) -> Iterator[wins.JudgedPair]:
    for pair in (pair for verdict in verdicts for pair in verdict.trials or [verdict]):
        a, b = pair.inputs
        yield wins.JudgedPair(
            task=pair.task or pair.input_id,
            responses=(a.response, b.response),
            finished=(a.status == "ok", b.status == "ok"),
            truncated=(a.truncated is True) + (b.truncated is True),
            winner=pair.counted_as(threshold),
            samples=pair.samples,
        )


def _has_trials(trials: list[SeenTrial]) -> bool:
    return any(trial.side.status != "missing" for trial in trials)


def _total(trials: list[SeenTrial], name: str) -> float | None:
    found = [trial.measured.values.get(name) for trial in trials]
    amounts = [amount for amount in found if isinstance(amount, int | float)]
    return sum(amounts) if amounts and len(amounts) == len(found) else None
