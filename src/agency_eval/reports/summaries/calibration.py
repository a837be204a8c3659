"""The summary of a calibration."""

from agency_eval.core.messages import counted
from agency_eval.judging.calibration import Calibration, JudgeCalibration
from agency_eval.reports import summary as words
from agency_eval.reports.summary import Summary, Table, percent


def calibration_summary(calibration: Calibration) -> Summary:
    judges = calibration.judges
    columns = [_measures(judge) for judge in judges]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    tables = [Table("Measures", ["", *(judge.judge for judge in judges)], rows, figures=True)]
    for judge in judges:
        wrong = [
            [
                miss.id,
                (
                    f"labelled {miss.label}, "
                    f"judged {miss.winner} ({miss.confidence:.0f}) {miss.reasoning}"
                ),
            ]
            for miss in judge.wrong
        ]
        tables.append(Table(f"{judge.judge} got wrong", ["Pair", "What happened"], wrong))
        failed = [list(entry) for entry in judge.failed.items()]
        tables.append(Table(f"{judge.judge} failed on", ["Pair", "Why"], failed))
    return Summary(
        title=f"Calibration on {calibration.source}",
        lead=[
            f"{judge.judge} agrees with {percent(judge.agreement)} of "
            f"{counted(judge.pairs, 'label')} "
            f"({words.interval_text(*judge.interval, calibration.alpha)})."
            if judge.pairs
            else f"{judge.judge} judged no pair."
            for judge in judges
        ],
        warnings=[line for judge in judges for line in words.stopped_warning(judge.stopped)],
        tables=[table for table in tables if table.rows],
        spend=[words.spend_text(judge.judge, judge.usage) for judge in judges],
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
        "Cost": words.dollars(judge.usage.cost_usd),
    }
