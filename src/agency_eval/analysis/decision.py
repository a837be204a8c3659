"""From measurements to the decision and the gate. docs/decisions.md gives the rules."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from agency_eval.analysis import labelling, people, wording
from agency_eval.analysis.findings import Finding, Findings, TagFindings
from agency_eval.analysis.measurements import (
    PASSED,
    PREFERENCE,
    FailIf,
    MeasuredInput,
    MeasuredTrial,
    Missing,
    Rules,
)
from agency_eval.analysis.regressions import Breakage, Regression, find_breakage
from agency_eval.analysis.wording import Claim
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.json_text import Stored

MOST_UNSEEN = 0.05
Outcome = Literal["better", "worse", "mixed", "unclear"]


class Decision(Stored):
    """What follows from all the findings. `text` is the line that every output leads with."""

    outcome: Outcome
    reasons: list[str]
    text: str = ""


class Gate(Stored):
    """The decision as an exit code: 0 if it passed, 3 if it could not tell, and otherwise 1."""

    fail_if: FailIf
    passed: bool
    reasons: list[str]
    could_not_tell: bool = False


class Analysis(msgspec.Struct):
    """All that follows from the measurements of two runs."""

    decision: Decision
    measures: list[Finding]
    by_tag: list[TagFindings]
    regressions: list[Regression]
    gate: Gate | None
    is_complete: bool
    """Whether everything that decides was seen, and each input that seemed broken was settled."""
    judge_weight: float
    """With labels, how far the judge's verdicts count in the people's preference."""


class _Doubts(msgspec.Struct):
    """Why a result may not be relied on, each as a clause."""

    incomplete: str = ""
    """What was not seen. It stops a gate only if it could change the result."""
    fatal: str | None = None
    """It stops every gate."""
    about_labels: str | None = None
    """It stops a gate that would pass."""


def analyse(inputs: Sequence[MeasuredInput], rules: Rules) -> Analysis:
    """Find every measure's change, decide, and apply the gate. It reads and calls nothing.

    Example:
        analyse(verdict.measurements, verdict.rules).decision.outcome
    """
    if rules.labels:
        return _analyse_with_labels(inputs, rules)
    return _Weighing(inputs, rules).analysis(_doubts(inputs, rules))


def _analyse_with_labels(inputs: Sequence[MeasuredInput], rules: Rules) -> Analysis:
    by_judge = _Weighing(inputs, replace(rules, labels=None))
    counts = labelling.count_labels(inputs)
    picked = labelling.sign_of_picking(inputs) if rules.labels == "unverified" else None
    # Labels correct a judge's bias, so that is no reason to leave their preference out.
    reasons = {name: why for name, why in rules.not_compared.items() if name != PREFERENCE}
    rules = replace(rules, not_compared=reasons | ({PREFERENCE: picked} if picked else {}))
    inputs = list(map(people.for_people, inputs))
    weighed, doubts = _Weighing(inputs, rules), _doubts(inputs, rules)
    if counts.skipped:
        skips = wording.skips(counts.skipped, counts.skipped + counts.labelled)
        doubts.incomplete = ", and ".join(filter(None, [doubts.incomplete, skips]))
    doubts.fatal = doubts.fatal or picked
    doubts.about_labels = picked or labelling.too_few(counts)
    if not (doubts.about_labels or weighed.worse):
        doubts.about_labels = labelling.standing_loss(
            (by_judge.measures, by_judge.by_tag), (weighed.measures, weighed.by_tag), inputs
        )
    return weighed.analysis(doubts)


def _doubts(inputs: Sequence[MeasuredInput], rules: Rules) -> _Doubts:
    """Count the inputs that were not seen, and say what follows from that."""
    compared = [item for item in inputs if not item.is_new]
    gaps = [_unseen_share(item, rules) for item in compared]
    unseen, doubts = sum(gaps), _Doubts()
    if unseen:
        doubts.incomplete = wording.unseen(sum(gap > 0 for gap in gaps), len(compared))
    if not any(trial.status == "ok" for item in inputs for trial in item.b):
        doubts.fatal = "no trial of B succeeded"
    elif rules.confirms and not any(trial.status == "ok" for item in inputs for trial in item.a):
        doubts.fatal = "no trial of A succeeded, so the baseline may not run here"
    elif unseen > MOST_UNSEEN * len(compared) + 1e-9:
        doubts.fatal = doubts.incomplete
    return doubts


def preference_level(inputs: Sequence[MeasuredInput], rules: Rules) -> float:
    """Return the p-value that the preference must beat, for a job that watches it as it goes."""
    return _findings(inputs, rules, find_breakage(inputs, rules)).level


def _findings(inputs: Sequence[MeasuredInput], rules: Rules, breakage: Breakage) -> Findings:
    compared = [item for item in inputs if not item.is_new]
    return Findings(compared, rules, rules.alpha - breakage.spent)


class _Weighing:
    """What is better and what is worse, on the measurements as they stand."""

    def __init__(self, inputs: Sequence[MeasuredInput], rules: Rules) -> None:
        self._inputs, self._rules = inputs, rules
        self.breakage = find_breakage(inputs, rules)
        findings = _findings(inputs, rules, self.breakage)
        self.measures, self.by_tag = findings.overall(), findings.by_tag()
        self._judge_weight = findings.judge_weight
        self.better = self._claims("B")
        self.worse = [
            *wording.certain_failures(self.breakage),
            *self._claims("A"),
            *wording.broken_inputs(self.breakage, rules),
        ]

    @property
    def outcome(self) -> Outcome:
        if self.worse:
            return "mixed" if self.better else "worse"
        return "better" if self.better else "unclear"

    def analysis(self, doubts: _Doubts) -> Analysis:
        """Decide, and apply the gate."""
        unsettled = any(not found.confirmed for found in self.breakage.regressions)
        return Analysis(
            self._decision(doubts),
            self.measures,
            self.by_tag,
            self.breakage.regressions,
            _gate(self, self._inputs, self._rules, doubts) if self._rules.fail_if else None,
            not (doubts.incomplete or (self._rules.confirms and unsettled)),
            self._judge_weight,
        )

    def _decision(self, doubts: _Doubts) -> Decision:
        doubt, incomplete = doubts.fatal or doubts.about_labels, doubts.incomplete
        caveat = doubts.about_labels
        if self.outcome != "unclear":
            opening = wording.headline(self.better, self.worse)
        elif doubt:
            opening = "Could not tell." if doubt in incomplete else f"Could not tell: {doubt}."
            caveat = None if doubt == caveat else caveat
        else:
            opening = wording.no_difference(self._telling_measures(self._inputs), self._rules)
        remarks = [
            caveat and f"But {caveat}.",
            wording.unconfirmed(self.breakage),
            incomplete and f"Incomplete: {incomplete}.",
        ]
        reasons = [claim.text for claim in [*self.worse, *self.better]]
        return Decision(self.outcome, reasons, " ".join(filter(None, [opening, *remarks])))

    def gate_failures(self) -> list[str]:
        """List why the gate fails, which is nothing if it passes."""
        rules, failures = self._rules, [claim.text for claim in self.worse]
        if rules.fail_if == "not-better" and not (failures or self.better):
            return ["B is not shown to be better"]
        if rules.fail_if == "not-as-good" and not failures:
            return [
                wording.possible_loss(finding, rules.tolerance or 0)
                for finding in self.measures
                if finding.name in (PREFERENCE, PASSED)
                and 100 * finding.interval[0] < -(rules.tolerance or 0)
            ]
        return failures

    def _claims(self, side: str) -> list[Claim]:
        overall = [
            Claim(wording.finding_clause(finding, self._rules), is_overall=True)
            for finding in self.measures
            if finding.better == side and self._decides(finding)
        ]
        return overall + [
            wording.tag_claim(tagged.tag, finding)
            for tagged in self.by_tag
            for finding in tagged.measures
            if finding.better == side
        ]

    def _decides(self, finding: Finding) -> bool:
        """Say whether a finding counts. What a trial used does only by rising past its limit."""
        if finding.name not in RESOURCES:
            return True
        limit = self._rules.max_increase.get(finding.name)
        return limit is not None and 100 * finding.change > limit * finding.a * (1 + 1e-9)

    def _telling_measures(self, inputs: Sequence[MeasuredInput]) -> list[Finding]:
        """Pick the findings that say what the suite could have missed."""
        deciding = [finding for finding in self.measures if finding.name not in RESOURCES]
        could_fail = any(t.checks or t.status == "failed" for i in inputs for t in (*i.a, *i.b))
        return [finding for finding in deciding if could_fail or finding.name != PASSED] or deciding


def _gate(
    weighed: _Weighing, inputs: Sequence[MeasuredInput], rules: Rules, doubts: _Doubts
) -> Gate:
    assert rules.fail_if
    doubt, incomplete = doubts.fatal, doubts.incomplete
    failures = weighed.gate_failures()
    for name in rules.max_increase.keys() & rules.not_compared.keys():
        doubt = doubt or f"{name} can't be compared, as {rules.not_compared[name]}"
    if (unsettled := weighed.breakage.unsettled) and not failures:
        doubt = doubt or f"{unsettled[0].input_id} may be broken, and needs more trials"
    if not failures:
        doubt = doubt or doubts.about_labels
    if incomplete and not doubt:
        # Fill each gap in the way that works most against the result.
        filled = [_filled(item, favours_b=bool(failures)) for item in inputs]
        other = _Weighing(filled, rules)
        could_fail = other.gate_failures() or (other.breakage.unsettled and not failures)
        if bool(could_fail) != bool(failures):
            doubt = f"{incomplete}, which could change the result"
    if doubt:
        return Gate(rules.fail_if, False, [doubt], could_not_tell=True)
    return Gate(rules.fail_if, not failures, failures)


def _unseen_share(item: MeasuredInput, rules: Rules) -> float:
    """Return the largest share of an input's trials that lack something that decides."""
    needed = [
        name for name in (*rules.metrics, *rules.max_increase) if name not in rules.not_compared
    ]
    failed_on_b = {r.check for t in item.b for r in t.checks if r.status != "passed"}

    def has_gap(trial: MeasuredTrial, unknown_matters: set[str]) -> bool:
        if trial.status != "ok":
            return trial.status == "missing"
        return any(isinstance(trial.values.get(name), Missing) for name in needed) or any(
            result.status == "unjudged"
            or (result.status == "unknown" and result.check in unknown_matters)
            for result in trial.checks
        )

    gaps = (
        [has_gap(trial, failed_on_b) for trial in item.a],
        [has_gap(trial, set()) for trial in item.b],
        [isinstance(value, Missing) for value in item.preferences],
    )
    return max(sum(found) / len(found) if found else 0 for found in gaps)


def _filled(item: MeasuredInput, *, favours_b: bool) -> MeasuredInput:
    """Give every unknown result of an input the value that is best for B, or else the worst."""

    def fill(trial: MeasuredTrial, passes: bool, gaps: tuple[str, ...]) -> MeasuredTrial:
        status: Literal["passed", "failed"] = "passed" if passes else "failed"
        if trial.status == "missing":
            checks = [replace(result, status=status) for result in trial.checks]
            return replace(trial, status="ok" if passes else "failed", checks=checks)
        checks = [replace(r, status=status) if r.status in gaps else r for r in trial.checks]
        return replace(trial, checks=checks)

    result = 1 if favours_b else -1
    return replace(
        item,
        a=[fill(trial, not favours_b, ("unjudged", "unknown")) for trial in item.a],
        b=[fill(trial, favours_b, ("unjudged",)) for trial in item.b],
        preferences=[result if isinstance(value, Missing) else value for value in item.preferences],
        pairs=[replace(pair, labels=[result]) if pair.is_skipped else pair for pair in item.pairs],
    )
