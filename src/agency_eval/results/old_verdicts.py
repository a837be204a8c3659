"""Verdicts that Agency or an earlier release wrote, which are converted as they load."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from agency_eval.analysis import wording
from agency_eval.analysis.decision import Decision, Outcome
from agency_eval.analysis.findings import Finding
from agency_eval.analysis.measurements import PREFERENCE, Experiment, Rules
from agency_eval.core.json_text import Stored
from agency_eval.results.verdicts import SuiteVerdict


class _WinsTest(Stored):
    """The test of B's share of the inputs that were not ties."""

    better: Literal["A", "B"] | None
    win_rate_b: float | None
    interval: tuple[float, float]
    p_value: float
    method: str


class _WinCounts(Stored):
    alpha: float
    observations: int
    wins_a: int
    wins_b: int
    inputs_to_settle: int | None = None


class _RulesAndExperiment(Rules, kw_only=True):
    """Release 0.2 kept the two together."""

    metrics: dict[str, Literal["higher", "lower"]] = {}
    not_compared: dict[str, str] = {}
    looks: Literal["once", "until stopped", "until the end"] = "once"
    watches_passed: bool = False
    confirms: bool = False
    labels: Literal["drawn", "unverified"] | None = None


class OldSuiteVerdict(SuiteVerdict, kw_only=True):
    """A verdict with no `experiment`. It keeps all that it had, so that nothing is lost."""

    decision: Decision = msgspec.field(default_factory=lambda: Decision("unclear", []))
    rules: _RulesAndExperiment = msgspec.field(default_factory=_RulesAndExperiment)
    conclusion: _WinsTest | UnsetType | None = UNSET
    evidence: _WinCounts | UnsetType | None = UNSET


def converted(verdict: OldSuiteVerdict) -> SuiteVerdict:
    """Fill in what today's verdicts have, from what an old one has in its place."""
    rules = verdict.rules
    shared: dict[str, Any] = {
        name: getattr(rules, name)
        for name in ("metrics", "not_compared", "looks", "watches_passed", "labels")
    }
    verdict.experiment = Experiment(follows_up=rules.confirms, **shared)
    if not verdict.decision.text:  # Before 0.2 there was only the test of the judge's wins.
        _decide_from_wins(verdict)
    return verdict


def _decide_from_wins(verdict: OldSuiteVerdict) -> None:
    test, counts = verdict.conclusion, verdict.evidence
    if verdict.winner is None:
        verdict.decision.text = "No conclusion: the judge gave no verdict."
        return
    if not (test and counts and counts.observations):
        verdict.decision.text = "No conclusion: this verdict holds no test of the lead."
        return
    verdict.rules.alpha = counts.alpha
    finding = _preference(test, counts)
    verdict.measures = [finding]
    if finding.better is None:
        verdict.decision.text = wording.no_difference([finding], verdict.experiment)
        return
    outcome: Outcome = "better" if finding.better == "B" else "worse"
    reason = wording.finding_clause(finding, verdict.rules)
    verdict.decision = Decision(outcome, [reason], f"B is {outcome}: {reason}.")


def _preference(test: _WinsTest, counts: _WinCounts) -> Finding:
    """Restate a share of the decided inputs as a lead among all of them."""
    a, b = counts.wins_a / counts.observations, counts.wins_b / counts.observations
    decided = a + b or 1  # With only ties, the test ruled nothing out.
    low, high = (decided * (2 * rate - 1) for rate in test.interval)
    return Finding(
        name=PREFERENCE,
        a=a,
        b=b,
        change=b - a,
        interval=(low, high),
        p_value=test.p_value,
        better=test.better,
        observations=counts.observations,
        trials=(counts.observations, counts.observations),
    )
