"""The job of comparing two runs: from their trials to a suite's verdict."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec

from agency_eval.analysis import sequential, wins
from agency_eval.analysis.decision import analyse, preference_level
from agency_eval.analysis.measurements import MeasuredInput, Measurement, Missing, Rules
from agency_eval.api.driver import Job
from agency_eval.api.measuring import NOT_RECORDED, SeenTrial, measure_trial, measure_trials
from agency_eval.api.pairing import (
    PairedInput,
    TrialPair,
    assign_judge,
    incomparable_measures,
    input_ids,
    merged_input,
    nothing_to_compare,
    pair_input,
    stored_versions,
    warn_if_few_pair,
)
from agency_eval.api.statements import batches_for
from agency_eval.checks.python import load_function, refusal_of_stored
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.settings import Settings
from agency_eval.judges.judge import Judge
from agency_eval.judges.samples import winner_by
from agency_eval.models.protocol import Model, Usage
from agency_eval.results.verdicts import InputVerdict, NotCounted, Policy, RunTotals, SuiteVerdict
from agency_eval.runs.reading import Run, Trial
from agency_eval.suites.inputs import Input, same_task


class _Compared(msgspec.Struct):
    paired: PairedInput
    tags: list[str]
    is_new: bool
    has_measures: bool
    """Whether it has a check or a metric."""


class Comparison(Job[SuiteVerdict]):
    """Measures every trial of two runs at once, and then has the judge see the pairs."""

    def __init__(
        self,
        runs: tuple[Run, Run],
        current_suite: Mapping[str, Input],
        model: str | Model | None,
        settings: Settings,
        rules: Rules,
    ) -> None:
        self._runs, self._settings, self._rules = runs, settings, rules
        rules.not_compared = incomparable_measures(runs)
        ids = input_ids(runs, current_suite)
        self._inputs = [self._measure(input_id, current_suite.get(input_id)) for input_id in ids]
        self._forget_unrecorded_costs()
        to_judge = [entry.paired for entry in self._inputs if entry.paired.pairs]
        trials = (trial for entry in self._inputs for trial in entry.paired.a + entry.paired.b)
        statements = [statement for trial in trials for statement in trial.statements]
        warn_if_few_pair(runs)
        if to_judge or statements:
            self.judges = [judge := Judge(model, settings)]
            self.first_batches = batches_for(judge, statements)
        if not to_judge:
            self._rules.looks = "once"
            self._require_something_to_decide()
            return
        is_watched = rules.looks != "once"
        if settings.position_bias == "none" and (is_watched or rules.fail_if):
            raise InputError(
                "--stop-early and --fail-if need a conclusion, and --position-bias none can't tell "
                "a lead from the judge's bias. Use --position-bias swap."
            )
        assign_judge(judge, to_judge, samples=2 if is_watched else None)
        batches: dict[str, list[TrialPair]] = {}
        # Sorted, so that the driver's order doesn't depend on which run is A.
        for paired in sorted(to_judge, key=lambda paired: paired.input_id):
            key = paired.observation if is_watched else paired.input_id
            batches.setdefault(key, []).extend(paired.pairs)
        self.batches = list(batches.values())
        if is_watched:
            level = functools.cache(lambda: preference_level(self._measurements(), rules))
            self.stop_rule = _Watch(level, rules, settings.confidence_threshold)

    def conclude(self) -> SuiteVerdict:
        settings, rules = self._settings, msgspec.structs.replace(self._rules)
        threshold = settings.confidence_threshold
        verdicts = [entry.paired.verdict(threshold) for entry in self._inputs]
        judged = [verdict for verdict in verdicts if isinstance(verdict, InputVerdict)]
        not_counted = [verdict for verdict in verdicts if isinstance(verdict, NotCounted)]
        if rules.looks != "once" and all(entry.reason != "not reached" for entry in not_counted):
            rules.looks = "until the end"
        if settings.position_bias == "none":
            why = "with --position-bias none, a lead may be only the judge's bias"
            rules.not_compared = rules.not_compared | {"preference": why}
        measurements = self._measurements()
        analysis = analyse(measurements, rules)
        counts = Counter(verdict.counted_as(threshold) for verdict in judged)
        session = self.judges[0].session if self.judges else None
        verdict = SuiteVerdict(
            generated_at=timestamp(),
            decision=analysis.decision,
            measures=analysis.measures,
            by_tag=analysis.by_tag,
            policy=Policy(
                settings.samples if rules.looks == "once" else 2,
                threshold,
                settings.margin_threshold,
                settings.position_bias,
            ),
            wins_a=counts["A"],
            wins_b=counts["B"],
            ties=counts["tie"],
            winner=None,
            judge=session.model.name if session else None,
            usage=session.usage if session else Usage(),
            complete=not analysis.unseen,
            stopped=session.stopped if session and not self.stopped_early else None,
            gate=analysis.gate,
            regressions=analysis.regressions,
            diagnostics=wins.diagnose(list(_judged_pairs(judged, threshold))),
            not_counted=not_counted,
            runs=(self._totals(0), self._totals(1)),
            per_input=judged,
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
        return verdict

    def _measure(self, input_id: str, current: Input | None) -> _Compared:
        run_a, run_b = self._runs
        item = current or merged_input(stored_versions(input_id, (run_b, run_a)))
        if current is None:
            _require_functions(item)
            _require_commands(item, stored_versions(input_id, self._runs))
        self._rules.metrics |= {metric.name: metric.better for metric in item.metrics}
        a, b = (
            measure_trials(run, item, is_trusted=bool(current), show=self._settings.show)
            for run in self._runs
        )
        paired = pair_input(input_id, self._runs, (a, b), current)
        has_it = [
            input_id in run.inputs and same_task(run.inputs[input_id].input, item)
            for run in self._runs
        ]
        if input_id in run_b.inputs and not has_it[1]:
            stale = Trial("missing", error="its task or its files have changed since this run")
            paired.b = [measure_trial(stale, item, is_trusted=True)]
        is_new = has_it[1] and not has_it[0] and any(t.side.status != "missing" for t in b)
        if not has_it[0]:
            absent = Trial("missing", error="it is not in this run")
            paired.a = [] if is_new else [measure_trial(absent, item, is_trusted=True)]
        return _Compared(paired, item.tags, is_new, bool(item.checks or item.metrics))

    def _forget_unrecorded_costs(self) -> None:
        """Take costs of zero as unknown if neither run recorded any LLM call at all."""
        trials = [trial for entry in self._inputs for trial in entry.paired.a + entry.paired.b]
        if not any(trial.has_llm_calls for trial in trials):
            unknown = {name: NOT_RECORDED for name, r in RESOURCES.items() if r.is_from_llm_calls}
            for trial in trials:
                if trial.measured.values:
                    trial.measured.values |= unknown

    def _require_something_to_decide(self) -> None:
        """Refuse runs that have nothing to be measured by, on which any gate would pass."""
        for entry in self._inputs:
            a, b = ({t.side.status for t in side} for side in (entry.paired.a, entry.paired.b))
            is_compared = a - {"missing"} and b - {"missing"}
            is_measured = entry.has_measures or self._rules.max_increase or "failed" in a | b
            if is_compared and is_measured:
                return
        if not analyse(self._measurements(), self._rules).regressions:
            raise nothing_to_compare((entry.paired for entry in self._inputs), self._runs)

    def _measurements(self) -> list[MeasuredInput]:
        return [
            MeasuredInput(
                input_id=entry.paired.input_id,
                observation=entry.paired.observation,
                tags=entry.tags,
                is_new=entry.is_new,
                a=[trial.measured for trial in entry.paired.a],
                b=[trial.measured for trial in entry.paired.b],
                preferences=[] if entry.is_new else self._preferences(entry.paired),
            )
            for entry in self._inputs
        ]

    def _preferences(self, paired: PairedInput) -> list[Measurement]:
        if paired.problem:
            return [Missing(str(paired.problem))] if paired.has_goal else []
        return [
            pair.preference(self._settings.confidence_threshold)
            for pair in paired.pairs
            if not (self.stopped_early and not pair.is_counted)
        ]

    def _totals(self, index: int) -> RunTotals:
        trials = [
            trial
            for entry in self._inputs
            if _has_trials(entry.paired.a) and _has_trials(entry.paired.b)
            for trial in (entry.paired.a, entry.paired.b)[index]
            if trial.side.status != "missing"
        ]
        checks = [result for trial in trials for result in trial.measured.checks]
        with_calls = [trial for trial in trials if trial.has_llm_calls]
        recorded = [trial for trial in trials if trial.side.path]
        return RunTotals(
            path=self._runs[index].path,
            name=self._runs[index].name,
            inputs=sum(_has_trials(e.paired.a) and _has_trials(e.paired.b) for e in self._inputs),
            failures=sum(trial.side.status == "failed" for trial in trials),
            checks=len(checks),
            checks_passed=sum(result.status == "passed" for result in checks),
            cost_usd=_total(with_calls, "costUsd"),
            tokens=_total(with_calls, "tokens"),
            tool_calls=int(sum(_total([trial], "toolCalls") or 0 for trial in recorded)),
            duration_ms=_total(recorded, "durationMs"),
        )


class _Watch:
    """The rule of `--stop-early`: stop once a side is better, or B is shown to be as good."""

    def __init__(self, level: Callable[[], float], rules: Rules, confidence_threshold: int) -> None:
        """`level` is asked for once every check is made, as it depends on them."""
        self._level, self._rules, self._threshold = level, rules, confidence_threshold
        self._wins = [0, 0]
        self._net_wins: Counter[float] = Counter()

    def is_met_after(self, batch: Sequence[TrialPair]) -> bool:
        found = (pair.preference(self._threshold) for pair in batch)
        if values := [value for value in found if not isinstance(value, Missing)]:
            net = sum(values) / len(values)
            self._net_wins[net] += 1
            self._wins[net > 0] += net != 0
        return sequential.p_value(*self._wins) < self._level() or self._is_as_good(self._net_wins)

    def could_be_met_within(self, batches: int) -> bool:
        wins_a, wins_b = self._wins
        return sequential.could_decide_within(
            batches, wins_a, wins_b, self._level()
        ) or self._is_as_good(self._net_wins + Counter({1.0: batches}))

    def _is_as_good(self, net_wins: Counter[float]) -> bool:
        tolerance = self._rules.tolerance
        return tolerance is not None and sequential.rules_out(
            net_wins, -tolerance / 100, self._rules.alpha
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
