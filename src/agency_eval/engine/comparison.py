"""Comparing two runs, from their trials to a suite's verdict, for `judge` and `compare` alike."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from agency_eval.analysis.decision import analyse
from agency_eval.analysis.diagnostics import JudgedPair, diagnose
from agency_eval.analysis.measurements import PREFERENCE, Experiment, MeasuredInput, Rules
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.settings import Settings
from agency_eval.engine.compared_inputs import ComparedInput, compare_input
from agency_eval.engine.differences import did_the_same, differences
from agency_eval.engine.jobs import Job
from agency_eval.engine.label_matching import MatchedLabels, match_labels
from agency_eval.engine.labels import log_reader, with_labels
from agency_eval.engine.measuring import NOT_RECORDED
from agency_eval.engine.pairing import (
    are_one_comparison,
    incomparable_measures,
)
from agency_eval.engine.totals import totals_of
from agency_eval.judges.labels import read_labels
from agency_eval.judges.samples import Winner, winner_by
from agency_eval.models.local.model import LocalModel
from agency_eval.models.protocol import Usage
from agency_eval.results.verdicts import (
    InputVerdict,
    NotCounted,
    Policy,
    RunTotals,
    SuiteVerdict,
)
from agency_eval.runs.reading import Run
from agency_eval.suites.inputs import Input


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

    def measure(self, input_id: str, current: Input | None) -> ComparedInput:
        """Measure an input, and add it. `current` is its version in the user's suite."""
        entry = compare_input(input_id, current, self.runs, self.settings.show)
        self.inputs[input_id] = entry
        return entry

    def measured(self, input_id: str) -> MeasuredInput:
        """Return an input's measurements, as they now stand."""
        threshold = self.settings.confidence_threshold
        return self.inputs[input_id].measured(threshold, stopped_early=False)

    def measurements(self) -> list[MeasuredInput]:
        return list(map(self.measured, self.inputs))

    def conclude(self, job: Job[Any], *, stopped_early: bool, inputs_not_run: int) -> SuiteVerdict:
        """Make the verdict, from what `job` has had judged. An early stop may have skipped some."""
        self._forget_unrecorded_costs()
        threshold = self.settings.confidence_threshold
        judged, not_counted = self._verdicts()
        wins = Counter(verdict.counted_as(threshold) for verdict in judged)

        experiment = self.experiment(entry.input for entry in self.inputs.values())
        not_reached = sum(entry.reason == "not reached" for entry in not_counted)
        experiment.inputs_not_run = inputs_not_run
        experiment.inputs_not_judged = not_reached if stopped_early else 0
        self._note_looks(experiment, not_reached)
        experiment.did_the_same = self._did_the_same()
        experiment.differences = differences(*self.runs)

        measurements = self._with_pairs(stopped_early)
        experiment.has_local_judge = any(
            isinstance(judge.session.model, LocalModel) for judge in job.judges
        )
        analysis = analyse(measurements, self.rules, experiment)
        verdict = SuiteVerdict(
            generated_at=timestamp(),
            decision=analysis.decision,
            measures=analysis.measures,
            by_tag=analysis.by_tag,
            policy=self._policy(),
            show=self.settings.show,
            show_budget=self.settings.show_budget,
            wins_a=wins["A"],
            wins_b=wins["B"],
            ties=wins["tie"],
            # Identical responses and crashes alone make no winner, if the judge was needed too.
            winner=self._winner(wins) if judged and not job.judged_nothing else None,
            usage=Usage(),
            notes=self._pairing.notes if self._pairing else [],
            complete=analysis.is_complete,
            gate=analysis.gate,
            regressions=analysis.regressions,
            suspects=analysis.suspects,
            diagnostics=diagnose(list(_judged_pairs(judged, threshold))),
            not_counted=not_counted,
            runs=self._totals(),
            per_input=judged,
            unjudged=[trial for entry in self.inputs.values() for trial in entry.unjudged()],
            rules=self.rules,
            experiment=experiment,
            measurements=measurements,
        )
        for judge in job.judges:
            verdict.judge, verdict.usage = judge.name, judge.session.usage
            verdict.stopped = judge.session.stopped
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

    def _note_looks(self, experiment: Experiment, not_reached: int) -> None:
        """Say in `experiment` how its measures were watched, now that it has ended."""
        pairings = [run.pairing for run in self.runs if run.pairing]
        experiment.watches_passed = any(pairing.options.get("stop_early") for pairing in pairings)
        if experiment.inputs_not_run or any(entry.is_after_stop for entry in self.inputs.values()):
            # Which inputs were run depends on their results, and only this test allows for that.
            experiment.looks, experiment.watches_passed = "until stopped", True
        elif experiment.watches_passed or self.rules.stop_early:
            experiment.looks = "until stopped" if not_reached else "until the end"

    def _did_the_same(self) -> bool:
        if self.settings.show == "answer":  # Then only the responses were kept to compare.
            return False
        sides = [(entry.paired.a, entry.paired.b) for entry in self.inputs.values()]
        if any(len(a) != len(b) for a, b in sides):
            return False
        return did_the_same(pair for a, b in sides for pair in zip(a, b, strict=True))

    def _verdicts(self) -> tuple[list[InputVerdict], list[NotCounted]]:
        """Return the judge's verdicts, and the inputs that have none."""
        threshold = self.settings.confidence_threshold
        verdicts = [entry.paired.verdict(threshold) for entry in self.inputs.values()]
        judged = [verdict for verdict in verdicts if isinstance(verdict, InputVerdict)]
        return judged, [verdict for verdict in verdicts if isinstance(verdict, NotCounted)]

    def _winner(self, wins: Counter[Winner]) -> Winner:
        lead = wins["A"] - wins["B"]
        return winner_by(lead if abs(lead) > self.settings.margin_threshold else 0)

    def _policy(self) -> Policy:
        settings = self.settings
        return Policy(
            2 if self.rules.stop_early else settings.samples,
            settings.confidence_threshold,
            settings.margin_threshold,
            settings.position_bias,
        )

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
        for entry in self.inputs.values():
            item = entry.measured(threshold, stopped_early=stopped_early)
            item.pairs = [pair.measured(threshold) for pair in entry.paired.pairs]
            measurements.append(item)
        return measurements

    def _totals(self) -> tuple[RunTotals, RunTotals]:
        compared = [entry.paired for entry in self.inputs.values() if entry.has_both_sides]
        a, b = [paired.a for paired in compared], [paired.b for paired in compared]
        return totals_of(self.runs[0], a), totals_of(self.runs[1], b)


def require_swapped_orders(settings: Settings, rules: Rules) -> None:
    """Refuse to stop early or to gate on a preference that may be only the judge's bias."""
    if settings.position_bias == "none" and (rules.stop_early or rules.fail_if):
        raise InputError(
            "--stop-early and --fail-if need a conclusion, and --position-bias none can't tell "
            "a lead from the judge's bias. Use --position-bias swap."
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
