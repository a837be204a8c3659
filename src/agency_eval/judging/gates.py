"""`--fail-if`. A gate must not pass on what it did not see."""

from agency_eval.core.messages import counted
from agency_eval.judging.verdicts import FailIf, Gate, SuiteVerdict
from agency_eval.stats.significance import Conclusion


def apply_gate(
    verdict: SuiteVerdict, at_worst: Conclusion, fail_if: FailIf, allowed_regressions: int
) -> Gate:
    """`at_worst` is the conclusion with each input that was not seen as a loss for B."""

    def passes(conclusion: Conclusion) -> bool:
        return conclusion.better != "A" if fail_if == "worse" else conclusion.better == "B"

    reasons = []
    regressed = len(verdict.regressions_by_input())
    if regressed > allowed_regressions:
        allowance = f", and {allowed_regressions} are allowed" if allowed_regressions else ""
        reasons.append(f"B regressed on {counted(regressed, 'input')}{allowance}")
    if lacking := sum(entry.reason == "in one run only" for entry in verdict.not_counted):
        reasons.append(f"one run lacks {counted(lacking, 'input')} of the other")
    if verdict.winner is None:
        reasons.append("no input was judged")
    elif verdict.conclusion and not passes(verdict.conclusion):
        reasons.append(
            "A is better" if verdict.conclusion.better else "B is not shown to be better"
        )
    elif not passes(at_worst):
        reasons.append("the inputs that were not counted could change the result")
    return Gate(fail_if, not reasons, reasons)
