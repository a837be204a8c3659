"""The summary of a calibration, with what to do about a judge that falls short."""

from collections.abc import Iterator

from agency_eval.core.messages import counted, dollars, listed
from agency_eval.reports.summary import (
    Summary,
    Table,
    interval_text,
    percent,
    spend_text,
    stopped_warning,
)
from agency_eval.results.kinds import Calibration, JudgeCalibration

_MOST_ORDER_DISAGREEMENT = 0.3
_WIDEST_USEFUL_INTERVAL = 0.3


def judges_best_first(calibration: Calibration) -> list[int]:
    """Order the judges' places by the lower end of their agreement, so few pairs earn no lead."""
    judges = calibration.judges
    return sorted(range(len(judges)), key=lambda index: -judges[index].interval[0])


def calibration_summary(calibration: Calibration) -> Summary:
    judges = [calibration.judges[index] for index in judges_best_first(calibration)]
    tables = [_measures_table(judges)]
    warnings = []
    for judge in judges:
        tables += _mistakes_tables(judge)
        warnings += stopped_warning(judge.stopped)
    if calibration.skipped:
        warnings.append(f"Left out: {counted(calibration.skipped, 'skipped pair')}.")
    return Summary(
        title=f"Calibration on {calibration.source}",
        lead=[_agreement_line(judge, calibration.alpha) for judge in judges],
        advice=list(_advice([judge for judge in judges if judge.pairs])),
        warnings=warnings,
        tables=[table for table in tables if table.rows],
        spend=[spend_text(judge.judge, judge.usage) for judge in judges],
    )


def _agreement_line(judge: JudgeCalibration, alpha: float) -> str:
    if not judge.pairs:
        return f"{judge.judge} judged no pair."
    return (
        f"{judge.judge} agrees with {percent(judge.agreement)} of "
        f"{counted(judge.pairs, 'label')} ({interval_text(*judge.interval, alpha)})."
    )


def _measures_table(judges: list[JudgeCalibration]) -> Table:
    columns = [_measures(judge) for judge in judges]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return Table("Measures", ["", *(judge.judge for judge in judges)], rows, figures=True)


def _mistakes_tables(judge: JudgeCalibration) -> list[Table]:
    wrong = []
    for miss in judge.wrong:
        judged = f"judged {miss.winner} ({miss.confidence:.0f}) {miss.reasoning}"
        wrong.append([miss.id, f"labelled {miss.label}, {judged}"])
    failed = [list(entry) for entry in judge.failed.items()]
    return [
        Table(f"{judge.judge} got wrong", ["Pair", "What happened"], wrong),
        Table(f"{judge.judge} failed on", ["Pair", "Why"], failed),
    ]


def _advice(judges: list[JudgeCalibration]) -> Iterator[str]:
    if not judges:
        return
    best, *others = judges
    if best.beats_chance and not any(_faults(best)):
        yield _recommendation(best, others)
    for judge in judges:
        yield from _faults(judge)
    if best.interval[1] - best.interval[0] > _WIDEST_USEFUL_INTERVAL:
        yield "These are too few labels for a firm figure. Label more in a report's label mode."


def _recommendation(best: JudgeCalibration, others: list[JudgeCalibration]) -> str:
    """Say what to do with the best judge, which has no known fault."""
    if close := [other.judge for other in others if other.interval[1] >= best.interval[0]]:
        return (
            f"{best.judge} leads, but {listed(close)} may be as good. Label more pairs to "
            "tell, or take the cheaper."
        )
    if others:
        return f"Use --judge {best.judge}: it agrees with the labels most often."
    if best.wrong:
        return (
            f"{best.judge} does better than chance. Read the pairs that it got wrong, and say "
            "what it missed in --judge-instructions."
        )
    return f"{best.judge} can be used on pairs like these."


def _faults(judge: JudgeCalibration) -> Iterator[str]:
    if judge.beats_chance is False:
        yield (
            f"{judge.judge} is no better than chance, which would agree with "
            f"{percent(judge.chance_agreement)} of these labels. Don't let it decide: try a "
            "stronger --judge or sharper goals, or let people decide with --labels."
        )
    if judge.favours_longer:
        yield (
            f"{judge.judge} picks the longer answer {percent(judge.longer_rate)} of the time, and "
            f"the labels do {percent(judge.labels_longer_rate)}, so a wordier agent would seem "
            "better. Say in --judge-instructions that length earns nothing, or try another --judge."
        )
    if (judge.order_disagreement or 0) >= _MOST_ORDER_DISAGREEMENT:
        yield (
            f"{judge.judge} changes sides with the order of the responses on "
            f"{percent(judge.order_disagreement)} of pairs, which then tie. A stronger --judge "
            "would decide more."
        )


def _measures(judge: JudgeCalibration) -> dict[str, str]:
    return {
        "Agreement": percent(judge.agreement),
        "  with a tie as half": "–"
        if judge.agreement_ties_half is None
        else f"{judge.agreement_ties_half:.1%}",
        **{
            f"  at {band.confidence} confidence": f"{percent(band.agreement)} of {band.pairs:,}"
            for band in judge.by_confidence
        },
        "Cohen's kappa": "–" if judge.kappa is None else f"{judge.kappa:.2f}",
        "Chose the first shown": percent(judge.first_shown_rate),
        "Orders disagreed": percent(judge.order_disagreement),
        "Chose the longer": percent(judge.longer_rate),
        "  the labels did": percent(judge.labels_longer_rate),
        "Cost": dollars(judge.usage.cost_usd),
    }
