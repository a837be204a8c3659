"""The summary of a verdict."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import UNSET

from agency_eval.analysis import wording
from agency_eval.analysis.findings import Finding
from agency_eval.analysis.measurements import FINISHED, PASSED, PREFERENCE, MeasuredInput, Missing
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.messages import confidence_level, counted, dollars, duration
from agency_eval.reports import summary as words
from agency_eval.reports.summary import Summary, Table
from agency_eval.results.verdicts import InputVerdict, Labels, PairVerdict, RunTotals, SuiteVerdict

_LONGEST_HEADING = 24
_MOST_TAG_ROWS = 30
_LABELS = {PREFERENCE: "Preferred by the judge", PASSED: "Passed", FINISHED: "Finished"} | {
    name: resource.label.capitalize() for name, resource in RESOURCES.items()
}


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
    runs = verdict.runs
    losses = [[loss.input_id, loss.reasoning] for loss in _clearest_losses(verdict)]
    left_out = [
        [entry.input_id, str(entry)]
        for entry in verdict.not_counted
        if entry.reason not in ("not reached", "no goal")
    ]
    tables = [
        *_regression_tables(verdict),
        Table("B lost most clearly on", ["Input", "Why"], losses),
        Table("Not compared", ["Input", "Why"], left_out),
        Table("Not measured", ["Input", "Why"], _unmeasured(verdict)),
        Table(_findings_title(verdict), _header(verdict), _finding_rows(verdict), figures=True),
        Table("Tags that changed", _header(verdict), _tag_rows(verdict), figures=True),
    ]
    if runs and not verdict.measurements:
        tables.append(_totals(*runs))
    return Summary(
        title=f"{runs[0].name} (A) against {runs[1].name} (B)" if runs else "A against B",
        lead=list(_lead(verdict)),
        warnings=[*verdict.notes, *_warnings(verdict)],
        tables=[table for table in tables if table.rows],
        gate=_gate_text(verdict),
        gate_passed=bool(verdict.gate and verdict.gate.passed),
        spend=list(_spend(verdict)),
    )


def _lead(verdict: SuiteVerdict) -> Iterator[str]:
    yield verdict.decision.text
    if verdict.labels:
        yield _labels_text(verdict.labels)
    if verdict.per_input:
        yield (
            f"The judge preferred B on {counted(verdict.wins_b, 'input')} and A on "
            f"{verdict.wins_a:,}, with {counted(verdict.ties, 'tie')}."
        )


def _regression_tables(verdict: SuiteVerdict) -> tuple[Table, Table]:
    """List what failed on each regression and on each suspect. Its first row has its counts."""
    regressions = Table("Regressions", ["Input", "What broke"], [])
    suspects = Table("Suspects, which chance could explain", ["Input", "What failed"], [])
    confirmed = {found.input_id for found in verdict.regressions if found.confirmed}
    counts = {suspect.input_id: f"{suspect}; " for suspect in verdict.suspects}
    for found in verdict.regressions:
        table = regressions if found.input_id in confirmed else suspects
        table.rows.append([found.input_id, counts.pop(found.input_id, "") + str(found)])
    return regressions, suspects


def _labels_text(labels: Labels) -> str:
    """Say what the people's preference rests on, and what the judge found by itself."""
    text = f"People labelled {labels.labelled:,} of the {counted(labels.of, 'input')} that differ."
    if labels.agreement is not None:
        seen = "labels" if labels.judged >= labels.labelled else f"{labels.judged:,} that it judged"
        text += f" The judge agreed with {words.percent(labels.agreement)} of the {seen}"
        is_needed = labels.labelled < labels.of
        text += f", and its verdicts have a weight of {labels.weight:.2f}." if is_needed else "."
    if own := labels.judge_preference:
        text += f" By itself it finds {wording.change(own)} ({wording.interval(own)})."
    return text


def _label_warnings(labels: Labels) -> Iterator[str]:
    if not labels.is_random and labels.labelled + labels.skipped < labels.of:
        yield (
            f"{labels.source} doesn't record how its pairs were chosen. The people's preference "
            "holds only if that was at random, as in a report's label mode."
        )
    if labels.conflicts:
        yield (
            f"The labels differ on {counted(labels.conflicts, 'pair')}. Each pair counts once, "
            "as the mean of its labels."
        )


def _spend(verdict: SuiteVerdict) -> Iterator[str]:
    if spend := verdict.spend:
        parts = [f"Ran {counted(spend.trials, 'trial')}"]
        if spend.extra_trials:
            parts.append(f"{spend.extra_trials:,} of them as follow-ups")
        if spend.reused_trials:
            parts.append(f"and reused {spend.reused_trials:,}")
        costs = {"cost": spend.agent_cost_usd, "simulated user": spend.user_cost_usd}
        parts += [f"{name} {dollars(cost)}" for name, cost in costs.items() if cost is not None]
        fixed = f" Trying every input that often would have taken {spend.fixed_trials:,}."
        has_saved = spend.extra_trials > 0 and spend.fixed_trials > spend.trials
        yield ", ".join(parts) + "." + fixed * has_saved
        if spend.model_calls:
            saved = f", which saved {dollars(spend.saved_usd)}" if spend.saved_usd else ""
            yield (
                f"The change reached {spend.reached_inputs:,} of "
                f"{counted(spend.paired_inputs, 'input')}. {spend.shared_calls:,} of "
                f"{counted(spend.model_calls, 'model call')} were shared{saved}."
            )
    if verdict.judge and verdict.usage:
        yield words.spend_text(verdict.judge, verdict.usage)


def _findings_title(verdict: SuiteVerdict) -> str:
    compared = [item for item in verdict.measurements if not (item.is_new or item.is_after_stop)]
    title = f"Over {counted(len(compared) or len(verdict.per_input), 'input')}"
    trials = max((len(side) for item in compared for side in (item.a, item.b)), default=1)
    return f"{title} of {trials} trials" if trials > 1 else title


def _header(verdict: SuiteVerdict) -> list[str]:
    sides = [f"{letter}: {run.name}" for letter, run in zip("AB", verdict.runs or (), strict=False)]
    if not sides or max(map(len, sides)) > _LONGEST_HEADING:
        sides = ["A", "B"]
    return ["", *sides, "Change", f"{confidence_level(verdict.rules.alpha)} interval", "Better"]


def _finding_rows(verdict: SuiteVerdict) -> list[list[str]]:
    rows = []
    for finding in verdict.measures:
        is_amount = finding.name in RESOURCES
        if is_amount and not (finding.a or finding.b):
            continue
        rows.append(_row(_name(finding), finding))
        if is_amount and finding.name not in verdict.rules.max_increase:
            rows[-1][-1] = ""  # It doesn't decide, and fewer tool calls are not always better.
    if verdict.labels and (own := verdict.labels.judge_preference):
        after_people = any(finding.name == PREFERENCE for finding in verdict.measures)
        rows.insert(after_people, _row("The judge alone (doesn't decide)", own))
    return rows


def _tag_rows(verdict: SuiteVerdict) -> list[list[str]]:
    """List the tags that moved by more than chance, the worse ones first."""
    rows = [
        _row(f"{tagged.tag} ({tagged.inputs:,}): {_name(finding).lower()}", finding)
        for tagged in verdict.by_tag
        for finding in tagged.measures
        if finding.better
    ]
    return sorted(rows, key=lambda row: row[-1])[:_MOST_TAG_ROWS]


def _name(finding: Finding) -> str:
    is_peoples = finding.labels is not UNSET
    return "Preferred by people" if is_peoples else _LABELS.get(finding.name, finding.name)


def _row(label: str, finding: Finding) -> list[str]:
    means = (wording.amount(finding.name, mean) for mean in (finding.a, finding.b))
    return [label, *means, wording.change(finding), wording.interval(finding), finding.better or ""]


def _unmeasured(verdict: SuiteVerdict) -> list[list[str]]:
    """List the gaps in inputs that are compared all the same."""
    listed = {entry.input_id for entry in verdict.not_counted if entry.reason != "no goal"}
    needed = [*verdict.experiment.metrics, *verdict.rules.max_increase]
    return [
        [item.input_id, gap]
        for item in verdict.measurements
        if item.input_id not in listed and (gap := next(_gaps(item, needed), None))
    ]


def _gaps(item: MeasuredInput, needed: list[str]) -> Iterator[str]:
    for letter, trials in (("A", item.a), ("B", item.b)):
        for trial in trials:
            if trial.status == "missing":
                yield f"{letter}, trial {trial.trial}: {trial.error}"
            elif trial.status == "ok":
                unknown = (r for r in trial.checks if r.status in ("unknown", "unjudged"))
                yield from (f"{letter}: {result.check}: {result.detail}" for result in unknown)
                for name in needed:
                    if isinstance(value := trial.values.get(name), Missing):
                        yield f"{letter}: {name}: {value.reason}"
    yield from (value.reason for value in item.preferences if isinstance(value, Missing))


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
    warnings += _label_warnings(verdict.labels) if verdict.labels else ()
    warnings += words.not_compared_warnings(verdict.experiment.not_compared)
    warnings += _outage_warnings(verdict)
    for letter, run in zip("AB", verdict.runs or (), strict=False):
        if run.failures:
            warnings.append(
                f"{letter} crashed or gave no response in {counted(run.failures, 'trial')}."
            )
    observations = len({item.observation for item in verdict.measurements})
    if observations < len(verdict.measurements):
        warnings.append(
            f"Inputs with the same task and goal count once in the findings, which rest on "
            f"{observations:,} of {len(verdict.measurements):,}."
        )
    return warnings + verdict.diagnostics.warnings


def _outage_warnings(verdict: SuiteVerdict) -> Iterator[str]:
    sides = [item.all_trials() for item in verdict.measurements]
    for side, letter in enumerate("AB"):
        if count := sum(bool(trial.outages) for trials in sides for trial in trials[side]):
            yield f"{letter} met an outage in {counted(count, 'trial')}, which then ran again."


def _totals(a: RunTotals, b: RunTotals) -> Table:
    """Tabulate each side's sums, for a verdict of 0.1, which has no measurements."""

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
        ("Cost", dollars, (a.cost_usd, b.cost_usd)),
        ("Tokens", "{:,.0f}".format, (a.tokens, b.tokens)),
        ("Tool calls", "{:,}".format, (a.tool_calls, b.tool_calls)),
        ("Duration", duration, (a.duration_ms, b.duration_ms)),
    ):
        if any(amounts):
            rows.append(row(name, shown, *amounts))
    header = ["", f"A: {a.name}", f"B: {b.name}", "Change"]
    return Table(f"Totals over {counted(a.inputs, 'input')}", header, rows, figures=True)


def _gate_text(verdict: SuiteVerdict) -> str | None:
    if (gate := verdict.gate) is None:
        return None
    state = "could not tell" if gate.could_not_tell else "failed"
    outcome = "passed" if gate.passed else f"{state}: {'; '.join(gate.reasons[:3])}"
    return f"Gate (--fail-if {gate.fail_if}) {outcome}."
