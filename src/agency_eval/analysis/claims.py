"""Every way in which B is better or worse, on the measurements as they stand."""

from collections.abc import Sequence

from agency_eval.analysis import wording
from agency_eval.analysis.failures import find_failures
from agency_eval.analysis.findings import Finding, Findings
from agency_eval.analysis.measurements import Experiment, MeasuredInput, Rules
from agency_eval.analysis.regressions import find_harm, weigh_inputs
from agency_eval.analysis.wording import Claim
from agency_eval.checks.resources import RESOURCES


class Claims:
    """The findings, the evidence of single inputs and the plain failures, and what they show."""

    def __init__(
        self, inputs: Sequence[MeasuredInput], rules: Rules, experiment: Experiment
    ) -> None:
        self.inputs, self.rules, self.experiment = inputs, rules, experiment
        self.weighed = weigh_inputs(inputs)
        self.harm = find_harm(self.weighed, rules, experiment)
        self.failures = find_failures(inputs)
        self.findings = Findings(inputs, rules, experiment, rules.alpha - self.harm.spent)
        self.measures, self.by_tag = self.findings.overall(), self.findings.by_tag()
        self.better = self._from_findings("B")
        self.worse = [
            *wording.plain_failures(self.failures),
            *self._from_findings("A"),
            *wording.harm_claims(self.harm, rules),
        ]

    def _from_findings(self, side: str) -> list[Claim]:
        claims = []
        for finding in self.measures:
            if finding.better == side and self._decides(finding):
                text = wording.finding_clause(finding, self.rules)
                claims.append(Claim(text, "overall", finding))
        for tagged in self.by_tag:
            for finding in tagged.measures:
                if finding.better == side:
                    claims.append(Claim(wording.tag_clause(tagged.tag, finding), "tag", finding))
        return claims

    def _decides(self, finding: Finding) -> bool:
        """Say whether a finding counts. What a trial used does only by rising past its limit."""
        if finding.name not in RESOURCES:
            return True
        limit = self.rules.max_increase.get(finding.name)
        return limit is not None and 100 * finding.change > limit * finding.a * (1 + 1e-9)
