"""What the HTML page shows before its inputs: the decision, and plots of the intervals."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

import msgspec
from msgspec import UNSET

from agency_eval.analysis import wording
from agency_eval.analysis.findings import Finding
from agency_eval.analysis.measurements import PASSED, PREFERENCE, SHARES, Experiment
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.messages import confidence_level, counted, listed
from agency_eval.reports.calibration_summary import judges_best_first
from agency_eval.reports.entries import Tone
from agency_eval.reports.summaries import run_labels
from agency_eval.reports.summary import Summary, Table, measure_label, percent
from agency_eval.reports.verdict_listing import NOT_JUDGED, REGRESSIONS, SUSPECTS, group_of
from agency_eval.results.kinds import Calibration, CheckReport, Ranking
from agency_eval.results.loading import Result
from agency_eval.results.verdicts import Labels, SuiteVerdict

_FIRST_CLAUSE = r"(?<=[.:]) | (?=\()"
_BEFORE_FIGURES = r" (?=\(\d)"
_MOST_MOVED_TAGS, _UNMOVED_TAGS = 4, 2
_BETTER = ("← worse", "better →")
_OUTCOME_TONES: dict[str, Tone] = {"better": "good", "worse": "bad", "mixed": "caution"}
_SIDE_TONES: dict[str | None, Tone] = {"A": "bad", "B": "good", None: "plain"}
_GROUP_TONES: dict[str, Tone] = {"A won": "A", "Tie": "plain", "B won": "B", NOT_JUDGED: "caution"}


class PlotRow(msgspec.Struct):
    """One estimate with its interval. `low`, `point` and `high` are shares of the plot's width."""

    label: str
    context: str
    figure: str
    spread: str
    low: float
    point: float
    high: float
    tone: Tone = "plain"
    link: str = ""


class Plot(msgspec.Struct):
    """Estimates one above another, with `more` of them folded away."""

    title: str
    legend: str
    rows: list[PlotRow]
    ends: tuple[str, str] = _BETTER
    line: float | None = 0.5
    note: str = ""
    more: list[PlotRow] = []
    more_title: str = ""


class Shortcut(msgspec.Struct):
    """A count of inputs, which leads to the list of them."""

    text: str
    count: int
    tone: Tone
    link: str


class FirstScreen(msgspec.Struct):
    headline: str
    rest: str
    lines: list[str]
    tables: list[Table]
    gate_tone: Tone
    tone: Tone = "plain"
    caveat: str = ""
    """What a reader of the headline alone would miss."""
    flags: list[Shortcut] = []
    plots: list[Plot] = []
    wins: list[Shortcut] = []


def first_screen(result: Result, summary: Summary, *, has_inputs: bool) -> FirstScreen:
    """Lay out a summary. Its lists of inputs are left to the page's own, if it has one."""
    tables = [table for table in summary.tables if table.figures or not has_inputs]
    boundary = _FIRST_CLAUSE if isinstance(result, SuiteVerdict) else _BEFORE_FIGURES
    headline, *rest = re.split(boundary, summary.lead[0], maxsplit=1)
    gate_tone: Tone = "good" if summary.gate_passed else "bad"
    screen = FirstScreen(headline, "".join(rest), summary.lead[1:], tables, gate_tone)
    match result:
        case SuiteVerdict():
            _add_verdict(screen, result)
        case Ranking() if result.observations:
            screen.plots = [_ratings_plot(result)]
        case Calibration():
            screen.plots = [_agreement_plot(result)]
        case CheckReport():
            screen.tone = "good" if result.passed else "bad"
    return screen


def _add_verdict(screen: FirstScreen, verdict: SuiteVerdict) -> None:
    threshold = verdict.policy.confidence_threshold
    groups = Counter(group_of(item, threshold) for item in verdict.per_input)
    groups.update(group_of(entry, threshold) for entry in verdict.not_counted)
    screen.flags = list(_flags(verdict, groups))
    if verdict.per_input:
        screen.wins = [
            _shortcut(f"{group}: {groups[group]:,}", groups[group], tone, group)
            for group, tone in _GROUP_TONES.items()
            if groups[group]
        ]
    screen.lines = []  # The counts of wins and of labels are drawn instead.
    screen.tone = _OUTCOME_TONES.get(verdict.decision.outcome, "plain")
    screen.plots = list(_finding_plots(verdict))
    if verdict.measurements:  # Only then is every figure in a plot.
        screen.tables = []
    if not verdict.complete:
        screen.caveat = "Incomplete"
    elif verdict.regressions and screen.tone == "good":
        is_confirmed = any(found.confirmed for found in verdict.regressions)
        screen.caveat = "With regressions" if is_confirmed else "With suspects"
    if screen.tone == "good" and screen.caveat:
        screen.tone = "caution"
    if verdict.gate and verdict.gate.could_not_tell:
        screen.gate_tone = "caution"


def _flags(verdict: SuiteVerdict, groups: Counter[str]) -> Iterator[Shortcut]:
    """Yield what must be known beside the decision, whatever it is."""
    regressions = {found.input_id for found in verdict.regressions if found.confirmed}
    suspects = verdict.regressions_by_input().keys() - regressions
    if regressions:
        text = f"Regressions on {counted(len(regressions), 'input')}"
        yield _shortcut(text, len(regressions), "bad", REGRESSIONS)
    if suspects:
        yield _shortcut(counted(len(suspects), "suspect"), len(suspects), "caution", SUSPECTS)
    if count := groups[NOT_JUDGED]:
        text = f"{count:,} of {counted(groups.total(), 'input')} not judged"
        is_needless = verdict.complete  # As after --stop-early.
        yield _shortcut(text, count, "plain" if is_needless else "caution", NOT_JUDGED)


def _shortcut(text: str, count: int, tone: Tone, group: str) -> Shortcut:
    return Shortcut(text, count, tone, f"#{urlencode({'filter': group})}")


def _finding_plots(verdict: SuiteVerdict) -> Iterator[Plot]:
    rules = verdict.rules
    legend = f"{confidence_level(rules.alpha)} interval"
    findings = list(filter(_is_shown, verdict.measures))
    named = [(_name(finding), finding) for finding in findings]
    own = verdict.labels.judge_preference if verdict.labels else None
    if own:
        named.insert(sum(f.name == PREFERENCE for f in findings), ("The judge alone", own))
    rows, idle = _finding_rows(named, verdict.experiment), []
    for row, (label, finding) in zip(rows, named, strict=True):
        is_idle = finding.name in RESOURCES and finding.name not in rules.max_increase
        if finding is own or (is_idle and finding.better):
            row.tone = "noted" if finding.better else "plain"
            idle.append(label.lower())
    notes = [_labels_note(verdict.labels)] if verdict.labels else []
    if any(finding.better for _, finding in named):
        notes.append("A filled point is beyond chance.")
    if idle:
        notes.append(f"The decision leaves out {listed(idle, 5)}.")
    if rows:
        yield Plot("From A to B", legend, rows, note=" ".join(notes))
    if verdict.by_tag:
        yield _tags_plot(verdict, legend)


def _labels_note(labels: Labels) -> str:
    note = f"People labelled {labels.labelled:,} of {counted(labels.of, 'input')}"
    if labels.agreement is None:
        return f"{note}."
    return f"{note}, and the judge agrees with {percent(labels.agreement)} of the labels."


def _is_shown(finding: Finding) -> bool:
    return finding.name not in RESOURCES or bool(finding.a or finding.b)


def _tags_plot(verdict: SuiteVerdict, legend: str) -> Plot:
    """Plot the tags that moved, worse ones first, or else those that came closest to it."""
    found = [(tagged, finding) for tagged in verdict.by_tag for finding in tagged.measures]
    found.sort(key=lambda pair: (["A", "B", None].index(pair[1].better), pair[1].p_value))
    rows = _finding_rows([(tagged.tag, finding) for tagged, finding in found], verdict.experiment)
    for row, (tagged, finding) in zip(rows, found, strict=True):
        name = "Wins:" if finding.name == PREFERENCE else _name(finding)
        row.context = f"{name} {row.context}"
        row.link = f"#{urlencode({'tag': tagged.tag})}"
    moved = sum(finding.better is not None for _, finding in found)
    shown = min(moved, _MOST_MOVED_TAGS) or _UNMOVED_TAGS
    plot = Plot("Tags that moved" if moved else "Tags", legend, rows[:shown], more=rows[shown:])
    plot.note = "" if moved else "No tag moved by more than chance."
    plot.more_title = f"{moved - shown:,} more that moved" if moved > shown else "More by tag"
    return plot


def _name(finding: Finding) -> str:
    if finding.name == PREFERENCE:
        return "Judge prefers" if finding.labels is UNSET else "People prefer"
    return finding.name.capitalize() if finding.name in SHARES else measure_label(finding.name)


def _finding_rows(named: Sequence[tuple[str, Finding]], experiment: Experiment) -> list[PlotRow]:
    """Plot changes so that right is better. Shares have one scale, and others each their own."""
    reach: dict[str, float] = {}
    for _, finding in named:
        unit = _unit(finding)
        # Else the least change in an amount would fill the plot, as its scale is its own.
        least = abs(finding.a) / 2 if finding.name in RESOURCES else 0
        reach[unit] = max(reach.get(unit, 0), least, *map(abs, finding.interval))
    rows = []
    for label, finding in named:
        is_lower_better = (
            finding.name in RESOURCES or experiment.metrics.get(finding.name) == "lower"
        )
        scale = (-0.5 if is_lower_better else 0.5) / (reach[_unit(finding)] or 1)
        low, point, high = sorted(0.5 + scale * x for x in (finding.change, *finding.interval))
        a, b = (wording.amount(finding.name, mean) for mean in (finding.a, finding.b))
        figure, spread = wording.change(finding), wording.interval(finding)
        tone = _SIDE_TONES[finding.better]
        means = f"A {a}, B {b}" if finding.name == PREFERENCE else f"{a} → {b}"
        rows.append(PlotRow(label, means, figure, spread, low, point, high, tone))
    return rows


def _unit(finding: Finding) -> str:
    return PASSED if finding.name in SHARES else finding.name


def _ratings_plot(ranking: Ranking) -> Plot:
    floor = min(run.interval[0] for run in ranking.runs) - 10
    span = max(run.interval[1] for run in ranking.runs) + 10 - floor
    rows = []
    for name, run in zip(run_labels(ranking), ranking.runs, strict=True):
        low, high = run.interval
        at = [(rating - floor) / span for rating in (low, run.rating, high)]
        figure, spread = f"{run.rating:.0f}", f"{low:.0f} to {high:.0f}"
        rows.append(PlotRow(name, "", figure, spread, at[0], at[1], at[2], "B"))
    return Plot("Ratings", f"{confidence_level(ranking.alpha)} interval", rows, line=None)


def _agreement_plot(calibration: Calibration) -> Plot:
    rows = []
    for judge in (calibration.judges[index] for index in judges_best_first(calibration)):
        if (share := judge.agreement) is not None:
            low, high = judge.interval
            chance = judge.chance_agreement
            context = "" if chance is None else f"Chance would give {percent(chance)}"
            spread = f"{100 * low:.0f} to {percent(high)}"
            tone: Tone = "bad" if judge.beats_chance is False else "B"
            rows.append(
                PlotRow(judge.judge, context, percent(share), spread, low, share, high, tone)
            )
    legend = f"{confidence_level(calibration.alpha)} interval"
    return Plot("Agreement", legend, rows, ("0%", "100%"), line=None)
