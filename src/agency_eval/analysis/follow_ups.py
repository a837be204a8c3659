"""Which inputs need a follow-up, if one could still change the decision."""

from collections.abc import Sequence

from agency_eval.analysis.claims import Claims
from agency_eval.analysis.evidence import evidence_of
from agency_eval.analysis.failures import find_failures
from agency_eval.analysis.gaps import crashes_without_a_pass
from agency_eval.analysis.measurements import Experiment, MeasuredInput, Rules
from agency_eval.analysis.regressions import MOST_FOLLOW_UPS, find_harm


class OpenQuestions:
    """Follows the evidence of a comparison whose first trials have all ended."""

    def __init__(
        self, inputs: Sequence[MeasuredInput], rules: Rules, experiment: Experiment
    ) -> None:
        self._rules, self._experiment = rules, experiment
        claims = Claims(inputs, rules, experiment)
        self._weighed = {item.input_id: (item, found) for item, found in claims.weighed}
        # No follow-up changes a finding, or takes back a failure.
        self._is_worse = any(claim.kind != "inputs" for claim in claims.worse)
        # This gate may pass a B that is worse, unless the allowance is exceeded.
        self._needs_count = rules.fail_if == "not-as-good" and rules.allow_regressions is not None

    def see(self, item: MeasuredInput) -> None:
        """Take in an input that has had a follow-up."""
        self._weighed[item.input_id] = item, evidence_of(item)
        self._is_worse |= bool(find_failures([item]).critical)

    def inputs_to_follow_up(self) -> list[MeasuredInput]:
        """Return the suspects, and the inputs on which A has crashed in its only trial."""
        if self._is_worse and not self._needs_count:
            return []
        harm = find_harm(
            list(self._weighed.values()), self._rules, self._experiment, is_final=False
        )
        if harm.rule:
            return []
        suspects = {suspect.input_id for suspect in harm.unsettled}
        return [
            item
            for item, found in self._weighed.values()
            if (item.input_id in suspects and item.next_trial() <= len(item.b) + MOST_FOLLOW_UPS)
            or (len(found.a) == 1 and crashes_without_a_pass(item))
        ]
