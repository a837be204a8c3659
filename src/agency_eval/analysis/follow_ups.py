"""Which inputs need a follow-up: to reach the decision, or else to name an example of it."""

from collections.abc import Sequence

from agency_eval.analysis.claims import Claims
from agency_eval.analysis.evidence import evidence_of
from agency_eval.analysis.failures import find_failures
from agency_eval.analysis.gaps import crashes_without_a_pass
from agency_eval.analysis.measurements import Experiment, MeasuredInput, Rules
from agency_eval.analysis.regressions import MOST_FOLLOW_UPS, Harm, find_harm

# Once B is worse, a few of the suspects are still tried, so that one can be named.
_EXAMPLES_AT_A_TIME, _FOLLOW_UPS_FOR_AN_EXAMPLE = 3, 20


class OpenQuestions:
    """Follows the evidence of a comparison whose first trials have all ended."""

    def __init__(
        self, inputs: Sequence[MeasuredInput], rules: Rules, experiment: Experiment
    ) -> None:
        self._rules, self._experiment = rules, experiment
        claims = Claims(inputs, rules, experiment)
        self._weighed = {item.input_id: (item, found) for item, found in claims.weighed}
        # No follow-up changes a finding, or takes back a failure.
        self._has_loss = any(claim.finding for claim in claims.worse)
        self._has_failure = any(claim.kind == "failure" for claim in claims.worse)
        # This gate may pass a B that is worse, unless the allowance is exceeded.
        self._needs_count = rules.fail_if == "not-as-good" and rules.allow_regressions is not None

    def see(self, item: MeasuredInput) -> None:
        """Take in an input that has had a follow-up."""
        self._weighed[item.input_id] = item, evidence_of(item)
        self._has_failure |= bool(find_failures([item]).critical)

    def inputs_to_follow_up(self) -> list[MeasuredInput]:
        """Return the suspects, and the inputs on which A has crashed in its only trial."""
        weighed = list(self._weighed.values())
        harm = find_harm(weighed, self._rules, self._experiment, is_final=False)
        is_decided = (self._has_loss or self._has_failure) and not self._needs_count
        if is_decided or harm.rule:
            return [] if self._has_failure else self._possible_examples(harm)
        suspects = {suspect.input_id for suspect in harm.unsettled}
        return [
            item
            for item, found in self._weighed.values()
            if (item.input_id in suspects and item.next_trial() <= len(item.b) + MOST_FOLLOW_UPS)
            or (len(found.a) == 1 and crashes_without_a_pass(item))
        ]

    def _possible_examples(self, harm: Harm) -> list[MeasuredInput]:
        """Return the suspects that are nearest to being named, unless one is named already."""
        if any(suspect.confirmed for suspect in harm.suspects):
            return []
        left = _FOLLOW_UPS_FOR_AN_EXAMPLE - sum(
            len(item.extra) for item, _ in self._weighed.values()
        )
        strongest_first = (self._weighed[suspect.input_id] for suspect in harm.unsettled)
        broken = [item for item, found in strongest_first if found.is_broken]
        return broken[: max(0, min(left, _EXAMPLES_AT_A_TIME))]
