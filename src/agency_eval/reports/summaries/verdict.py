"""The summary of a verdict."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from agency_eval.core.messages import counted
from agency_eval.judging.verdicts import InputVerdict, PairVerdict, RunTotals, SuiteVerdict
from agency_eval.reports import summary as words
from agency_eval.reports.summary import Summary, Table


def pair_summary(verdict: PairVerdict) -> Summary:
    details = verdict.details
    return Summary(
        title=f"{verdict.inputs[0].path} (A) against {verdict.inputs[1].path} (B)",
        lead=[
            f"Winner: {verdict.winner} ({verdict.confidence})",
            f"Reasoning: {verdict.reasoning}",
        ],
        spend=[words.spend_text(details.judge, details.usage)] if details else [],
    )


def suite_summary(verdict: SuiteVerdict) -> Summary:
    counts = f"A {verdict.wins_a}, B {verdict.wins_b}, ties {verdict.ties}"
    runs = verdict.runs
    regressions = [[found.input_id, str(found)] for found in verdict.regressions]
    losses = [[loss.input_id, loss.reasoning] for loss in _clearest_losses(verdict)]
    left_out = [
        [entry.input_id, str(entry)]
        for entry in verdict.not_counted
        if entry.reason != "not reached"
    ]
    tables = [
        Table("Regressions", ["Input", "What broke"], regressions),
        Table("B lost most clearly on", ["Input", "Why"], losses),
        Table("Not counted", ["Input", "Why"], left_out),
        *([_costs(*runs)] if runs else []),
    ]
    return Summary(
        title=f"{runs[0].name} (A) against {runs[1].name} (B)" if runs else "A against B",
        lead=[f"Suite winner: {verdict.winner or 'none'} ({counts})", conclusion_text(verdict)],
        warnings=_warnings(verdict),
        tables=[table for table in tables if table.rows],
        gate=_gate_text(verdict),
        spend=[words.spend_text(verdict.judge, verdict.usage)]
        if verdict.judge and verdict.usage
        else [],
    )


def conclusion_text(verdict: SuiteVerdict) -> str:
    conclusion, evidence = verdict.conclusion, verdict.evidence
    if verdict.winner is None:
        return "No conclusion: the judge gave no verdict."
    if verdict.policy.position_bias == "none":
        return "No conclusion: with --position-bias none, a lead may be only the judge's bias."
    if conclusion is None or evidence is None:
        return "No conclusion: this verdict holds no test of the lead."
    if conclusion.win_rate_b is None:
        return "Too close to call: neither side clearly won any input."
    rate, (low, high) = conclusion.win_rate_b, conclusion.interval
    leader = "B" if rate >= 0.5 else "A"
    if leader == "A":
        rate, low, high = 1 - rate, 1 - high, 1 - low
    record = (
        f"won {rate:.0%} of the decided inputs ({words.interval_text(low, high, evidence.alpha)})"
    )
    if conclusion.better:
        return f"{leader} is better: it {record}."
    if evidence.inputs_to_settle is None:
        return f"Too close to call: each side {record}."
    return (
        f"Too close to call: {leader} {record}. "
        f"About {evidence.inputs_to_settle:,} inputs would settle it."
    )


def _clearest_losses(verdict: SuiteVerdict) -> list[InputVerdict]:
    named = {found.input_id for found in verdict.regressions if found.check is None}
    losses = [
        item
        for item in verdict.per_input
        if item.counted_as(verdict.policy.confidence_threshold) == "A"
        and item.input_id not in named
    ]
    return sorted(losses, key=lambda item: (item.inputs[1].status == "ok", -item.confidence))


def _warnings(verdict: SuiteVerdict) -> list[str]:
    warnings = words.stopped_warning(verdict.stopped)
    reasons = Counter(entry.reason for entry in verdict.not_counted)
    if not verdict.stopped and (unreached := reasons.pop("not reached", 0)):
        warnings.append(
            f"Stopped early, as the answer was clear: {counted(unreached, 'input')} not needed."
        )
    if reasons:
        why = ", ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
        warnings.append(f"Incomplete: {counted(reasons.total(), 'input')} not counted ({why}).")
    failed = Counter(
        tuple(side.status == "failed" for side in item.inputs) for item in verdict.per_input
    )
    for sides, sentence in (
        ((True, False), "A failed on {}, counted for B."),
        ((False, True), "B failed on {}, counted for A."),
        ((True, True), "Both failed on {}, counted as tied."),
    ):
        if failed[sides]:
            warnings.append(sentence.format(counted(failed[sides], "input")))
    if verdict.evidence and 0 < verdict.evidence.observations < len(verdict.per_input):
        warnings.append(
            f"Inputs with the same task and goal count once in the conclusion, which rests on "
            f"{verdict.evidence.observations:,} of {len(verdict.per_input):,}."
        )
    return warnings + verdict.diagnostics.warnings


def _costs(a: RunTotals, b: RunTotals) -> Table:
    def row(
        name: str, shown: Callable[[Any], str], one: float | None, other: float | None
    ) -> list[str]:
        change = f"{other / one - 1:+.0%}" if one and other is not None and other != one else ""
        return [
            name,
            *("unknown" if amount is None else shown(amount) for amount in (one, other)),
            change,
        ]

    rows = [["Failures", f"{a.failures:,}", f"{b.failures:,}", ""]]
    if a.checks or b.checks:
        rows.append(
            ["Checks passed", *(f"{run.checks_passed:,} of {run.checks:,}" for run in (a, b)), ""]
        )
    for name, shown, amounts in (
        ("Cost", words.dollars, (a.cost_usd, b.cost_usd)),
        ("Tokens", "{:,.0f}".format, (a.tokens, b.tokens)),
        ("Tool calls", "{:,}".format, (a.tool_calls, b.tool_calls)),
        ("Duration", words.seconds, (a.duration_ms, b.duration_ms)),
    ):
        if any(amounts):
            rows.append(row(name, shown, *amounts))
    header = ["", f"A: {a.name}", f"B: {b.name}", "Change"]
    return Table(f"Totals over {counted(a.inputs, 'input')}", header, rows, figures=True)


def _gate_text(verdict: SuiteVerdict) -> str | None:
    if (gate := verdict.gate) is None:
        return None
    outcome = "passed" if gate.passed else f"failed: {'; '.join(gate.reasons)}"
    return f"Gate (--fail-if {gate.fail_if}) {outcome}."
