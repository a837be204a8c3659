"""The job of `judge` on two runs, all of whose trials are there already."""

import functools
from collections.abc import Mapping, Sequence

from agency_eval.analysis.decision import analyse, preference_level
from agency_eval.analysis.measurements import PREFERENCE, Missing, Rules
from agency_eval.analysis.watching import Watch
from agency_eval.api.comparison import Comparison, require_a_conclusion
from agency_eval.api.pairing import (
    TrialPair,
    assign_judge,
    input_ids,
    nothing_to_compare,
    warn_if_few_pair,
)
from agency_eval.api.statements import batches_for
from agency_eval.core.settings import Settings
from agency_eval.judges.judge import Judge
from agency_eval.models.protocol import Model
from agency_eval.runs.reading import Run
from agency_eval.suites.inputs import Input


def stored_comparison(
    runs: tuple[Run, Run],
    current_suite: Mapping[str, Input],
    model: str | Model | None,
    settings: Settings,
    rules: Rules,
) -> Comparison:
    """Make the job that measures every trial of two runs at once, and then asks the judge."""
    job = Comparison(settings, rules)
    job.use(runs)
    for input_id in input_ids(runs, current_suite):
        current = current_suite.get(input_id)
        job.inputs[input_id] = job.measure(input_id, current, with_extra=rules.confirms)
    entries = job.inputs.values()
    to_judge = [entry.paired for entry in entries if entry.paired.pairs]
    trials = (t for e in entries for side in (e.paired.a, e.paired.b, *e.extra) for t in side)
    statements = [statement for trial in trials for statement in trial.statements]
    warn_if_few_pair(runs)
    if to_judge or statements:
        job.judges = [Judge(model, settings)]
        job.first_batches = batches_for(job.judges[0], statements)
    if not to_judge:
        rules.looks = "once"
        _require_something_to_decide(job)
        return job
    require_a_conclusion(settings, rules)
    is_watched = rules.looks != "once"
    assign_judge(job.judges[0], to_judge, samples=2 if is_watched else None)
    batches: dict[str, list[TrialPair]] = {}
    # Sorted, so that the driver's order doesn't depend on which run is A.
    for paired in sorted(to_judge, key=lambda paired: paired.input_id):
        key = paired.observation if is_watched else paired.input_id
        batches.setdefault(key, []).extend(paired.pairs)
    job.batches = list(batches.values())
    job.stop_rule = _PreferenceWatch(job) if is_watched else None
    return job


class _PreferenceWatch(Watch):
    """The driver's stop rule for stored runs, of which only the preference is still unknown."""

    def __init__(self, job: Comparison) -> None:
        level = functools.cache(lambda: preference_level(job.measurements(), job.rules))
        super().__init__([PREFERENCE], level, job.rules)
        self._threshold = job.settings.confidence_threshold

    def is_met_after(self, batch: Sequence[TrialPair]) -> bool:
        found = (pair.preference(self._threshold) for pair in batch)
        if values := [value for value in found if not isinstance(value, Missing)]:
            self.see(PREFERENCE, sum(values) / len(values))
        return self.is_met()


def _require_something_to_decide(job: Comparison) -> None:
    """Refuse runs that have nothing to be measured by, on which any gate would pass."""
    for entry in job.inputs.values():
        a, b = ({t.side.status for t in side} for side in (entry.paired.a, entry.paired.b))
        is_compared = a - {"missing"} and b - {"missing"}
        if is_compared and (entry.has_measures or job.rules.max_increase or "failed" in a | b):
            return
    if not analyse(job.measurements(), job.rules).regressions:
        raise nothing_to_compare((entry.paired for entry in job.inputs.values()), job.runs)
