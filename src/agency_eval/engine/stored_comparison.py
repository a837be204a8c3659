"""The job of `judge` on two runs, all of whose trials are there already."""

import functools
from collections.abc import Mapping, Sequence

import msgspec

from agency_eval.analysis.decision import analyse
from agency_eval.analysis.measurements import PREFERENCE, Experiment, MeasuredInput, Rules
from agency_eval.analysis.stopping import StopRule, level_to_beat
from agency_eval.core.settings import Settings
from agency_eval.engine.compared_inputs import ComparedInput
from agency_eval.engine.comparison import Comparison, require_swapped_orders
from agency_eval.engine.jobs import Batch
from agency_eval.engine.pairing import (
    PairedInput,
    TrialPair,
    assign_judge,
    input_ids,
    nothing_to_compare,
    warn_if_few_pair,
)
from agency_eval.engine.policies import SPECULATIVE_STEPS, Policy, Step, UntilKnown
from agency_eval.engine.statements import batches_for, statements_of
from agency_eval.engine.stored_job import StoredJob
from agency_eval.judges.judge import Judge
from agency_eval.results.verdicts import SuiteVerdict
from agency_eval.runs.reading import Run
from agency_eval.suites.inputs import Input


class StoredComparison(StoredJob[SuiteVerdict]):
    """Measures every trial of two runs at once, and then asks the judge."""

    def __init__(
        self,
        runs: tuple[Run, Run],
        current_suite: Mapping[str, Input],
        settings: Settings,
        rules: Rules,
    ) -> None:
        self.comparison = comparison = Comparison(runs, settings, rules)
        self._stopping: UntilKnown | None = None
        entries = self._measure(current_suite)
        to_judge = [entry.paired for entry in entries if entry.paired.pairs]
        statements = [s for entry in entries for s in statements_of(entry.input, entry.trials())]
        warn_if_few_pair(runs)
        if to_judge or statements:
            self.judges = [Judge(settings.judge, settings)]
            self.first_batches = batches_for(self.judges[0], statements)
        if to_judge:
            require_swapped_orders(settings, rules)
            self._assign(to_judge)
        else:
            comparison.rules = msgspec.structs.replace(rules, stop_early=False)  # Nothing to stop.
            self._require_something_to_decide()

    def policy_for(self, batches: Sequence[Batch]) -> Policy:
        comparison, rules = self.comparison, self.comparison.rules
        if not rules.stop_early:
            return super().policy_for(batches)
        # All but the preference is known already, and so is the level that it must reach.
        experiment = self._experiment()
        level = functools.cache(lambda: level_to_beat(comparison.measurements(), rules, experiment))
        rule = StopRule([PREFERENCE], lambda _: level(), rules)
        steps = self.steps_for(self.shuffled(batches))
        self._stopping = UntilKnown(steps, rule, SPECULATIVE_STEPS)
        return self._stopping

    def finish(self, step: Step, is_answered: bool) -> Sequence[MeasuredInput]:
        super().finish(step, is_answered)
        if self._stopping is None:
            return ()
        pairs = (item for item in self.batch_of(step) if isinstance(item, TrialPair))
        return list(map(self.comparison.measured, dict.fromkeys(p.input_id for p in pairs)))

    @property
    def judged_nothing(self) -> bool:
        return super().judged_nothing and not self._has_stopped_early

    def conclude(self) -> SuiteVerdict:
        left_out = set().union(*(run.left_out for run in self.comparison.runs))
        return self.comparison.conclude(
            self, stopped_early=self._has_stopped_early, inputs_not_run=len(left_out)
        )

    def _experiment(self) -> Experiment:
        return self.comparison.experiment(entry.input for entry in self.comparison.inputs.values())

    @property
    def _has_stopped_early(self) -> bool:
        return bool(self._stopping and self._stopping.left_out)

    def _measure(self, current_suite: Mapping[str, Input]) -> list[ComparedInput]:
        runs, entries = self.comparison.runs, []
        after_stop = {each for run in runs if run.pairing for each in run.pairing.after_stop}
        for input_id in input_ids(runs, current_suite):
            entries.append(self.comparison.measure(input_id, current_suite.get(input_id)))
            if input_id in after_stop:
                entries[-1].leave_out_of_findings()
        return entries

    def _assign(self, to_judge: list[PairedInput]) -> None:
        is_watched = self.comparison.rules.stop_early
        assign_judge(self.judges[0], to_judge, samples=2 if is_watched else None)
        batches: dict[str, list[TrialPair]] = {}
        # Sorted, so that the random order doesn't depend on which run is A.
        for paired in sorted(to_judge, key=lambda paired: paired.input_id):
            key = paired.observation if is_watched else paired.input_id
            batches.setdefault(key, []).extend(paired.pairs)
        self.batches = list(batches.values())

    def _require_something_to_decide(self) -> None:
        """Refuse runs that have nothing to be measured by, on which any gate would pass."""
        comparison, entries = self.comparison, self.comparison.inputs.values()
        for entry in entries:
            has_measures = (
                entry.input.checks or entry.input.metrics or comparison.rules.max_increase
            )
            has_failure = any(trial.status == "failed" for trial in entry.trials())
            if entry.has_both_sides and (has_measures or has_failure):
                return
        if not analyse(comparison.measurements(), comparison.rules, self._experiment()).regressions:
            raise nothing_to_compare((entry.paired for entry in entries), comparison.runs)
