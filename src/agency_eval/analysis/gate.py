"""The gate: the decision as an exit code."""

from agency_eval.analysis import wording
from agency_eval.analysis.claims import Claims
from agency_eval.analysis.gaps import Doubts, filled
from agency_eval.analysis.measurements import FINISHED, PREFERENCE, SHARES, FailIf, Rules
from agency_eval.analysis.wording import Claim
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.json_text import Stored


class Gate(Stored):
    """The decision as an exit code: 0 if it passed, 3 if it could not tell, and otherwise 1."""

    fail_if: FailIf
    passed: bool
    reasons: list[str]
    could_not_tell: bool = False


def apply_gate(claims: Claims, doubts: Doubts) -> Gate | None:
    """Return the gate that the rules ask for, if they ask for one."""
    fail_if = claims.rules.fail_if
    if fail_if is None:
        return None
    failures = _failures(claims)
    if doubt := _doubt(claims, doubts, has_failed=bool(failures)):
        return Gate(fail_if, False, [doubt], could_not_tell=True)
    return Gate(fail_if, not failures, failures)


def rests_on_the_judge(gate: Gate, claims: Claims) -> bool:
    """Say whether the judge's preference is all that made a gate pass or fail."""
    if gate.could_not_tell or claims.experiment.labels:
        return False
    must_be_better = gate.fail_if == "not-better"
    if deciding := claims.worse or (claims.better if must_be_better else []):
        return all(claim.finding and claim.finding.name == PREFERENCE for claim in deciding)
    measured = {finding.name for finding in claims.measures} - {FINISHED, *RESOURCES}
    return measured == {PREFERENCE}


def _failures(claims: Claims) -> list[str]:
    """List why the gate fails, which is nothing if it passes."""
    rules = claims.rules
    if rules.fail_if == "not-as-good":
        failures = [claim.text for claim in claims.worse if _is_intolerable(claim, rules)]
        return failures or _possible_losses(claims)
    failures = [claim.text for claim in claims.worse]
    if rules.fail_if == "not-better" and not (failures or claims.better):
        return ["B is not shown to be better"]
    return failures


def _is_intolerable(claim: Claim, rules: Rules) -> bool:
    """Say whether a way of being worse fails `not-as-good`, which asks about the whole suite."""
    if claim.kind == "inputs":
        return rules.allow_regressions is not None
    if claim.finding is None or claim.finding.name not in SHARES:
        return True
    _, least_loss = claim.finding.interval
    return 100 * least_loss < -(rules.tolerance or 0)


def _possible_losses(claims: Claims) -> list[str]:
    tolerance = claims.rules.tolerance or 0
    return [
        wording.possible_loss(finding, tolerance)
        for finding in claims.measures
        if finding.name in SHARES and 100 * finding.interval[0] < -tolerance
    ]


def _doubt(claims: Claims, doubts: Doubts, *, has_failed: bool) -> str | None:
    """Return why the gate can't tell, if it can't."""
    rules, not_compared = claims.rules, claims.experiment.not_compared
    if doubts.untested or doubts.is_too_incomplete:
        return doubts.untested or doubts.incomplete
    for name in rules.max_increase:
        if name in not_compared:
            return f"{name} can't be compared, as {not_compared[name]}"
    if not has_failed and _awaits_trials(claims):
        return wording.unsettled_clause(claims.harm, claims.experiment)
    if not has_failed and doubts.about_passing:
        return doubts.about_passing
    if doubts.incomplete and _gaps_could_turn(claims, has_failed):
        return f"{doubts.incomplete}, which could change the result"
    return None


def _awaits_trials(claims: Claims) -> bool:
    rules = claims.rules
    asks_about_inputs = rules.fail_if != "not-as-good" or rules.allow_regressions is not None
    return asks_about_inputs and bool(claims.harm.unsettled)


def _gaps_could_turn(claims: Claims, has_failed: bool) -> bool:
    """Fill each gap in the way that works most against the result, and say whether it turns."""
    inputs = [filled(item, favours_b=has_failed) for item in claims.inputs]
    other = Claims(inputs, claims.rules, claims.experiment)
    if has_failed:
        return not _failures(other)
    return bool(_failures(other)) or _awaits_trials(other)
