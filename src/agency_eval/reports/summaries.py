"""What the result of `check`, `score`, `rank` or `calibrate` comes to, and which summary to use."""

import itertools
import os
from collections import Counter

from agency_eval.core.messages import confidence_level, counted, dollars, duration
from agency_eval.reports.summary import (
    Summary,
    Table,
    interval_text,
    not_compared_warnings,
    percent,
    spend_text,
    stopped_warning,
)
from agency_eval.reports.verdict_summary import pair_summary, suite_summary
from agency_eval.results.kinds import (
    Calibration,
    CheckedInput,
    CheckedTrial,
    CheckReport,
    JudgeCalibration,
    Ranking,
    ScoredInput,
    ScoreReport,
)
from agency_eval.results.loading import Result
from agency_eval.results.verdicts import PairVerdict, SuiteVerdict


def summarise(result: Result) -> Summary:
    """Word a result of any kind. The terminal, Markdown and HTML all show this."""
    match result:
        case PairVerdict():
            return pair_summary(result)
        case SuiteVerdict():
            return suite_summary(result)
        case CheckReport():
            return _checks_summary(result)
        case ScoreReport():
            return _scores_summary(result)
        case Ranking():
            return _ranking_summary(result)
        case Calibration():
            return _calibration_summary(result)


def _checks_summary(report: CheckReport) -> Summary:
    results = [
        (item.input_id + (f" (trial {trial.trial})" if item.trials else ""), result)
        for item in report.per_input
        for trial in item.trials or [CheckedTrial(1, True, item.results)]
        for result in trial.results
    ]
    counts = Counter[str](result.status for _, result in results)
    counted_checks = f"Checks: {counts['passed']:,} passed, {counts['failed']:,} failed"
    if counts["unknown"]:
        counted_checks += f", {counts['unknown']:,} could not be made"
    if counts["unjudged"]:
        counted_checks += f", {counts['unjudged']:,} not judged"
    lead, tables = [f"{counted_checks}, on {counted(len(report.per_input), 'input')}."], []
    if found := report.reliability:
        k = found.trials
        lead.append(
            f"{percent(found.pass_rate)} of trials pass. In {counted(k, 'trial')}, "
            f"{percent(found.pass_at_k)} of inputs pass at least once (pass@{k}), "
            f"and {percent(found.pass_all_k)} every time (pass^{k})."
        )
        tables += _pass_shares(report.per_input)
    titles = {"failed": "Failed", "unknown": "Could not be made", "unjudged": "Not judged"}
    for status, title in titles.items():
        rows = [[name, f"{r.check}: {r.detail}"] for name, r in results if r.status == status]
        tables.append(Table(title, ["Input", "Check"], rows))
    return Summary(
        title=f"Checks on {report.source}", lead=lead, tables=[t for t in tables if t.rows]
    )


def _pass_shares(inputs: list[CheckedInput]) -> list[Table]:
    flaky, never = (Table(title, ["Input", "Passed"], []) for title in ("Flaky", "Never passed"))
    for item in sorted(inputs, key=lambda item: item.pass_rate or 0):
        passes = [trial.passed for trial in item.trials or ()]
        if not all(passes):
            row = [item.input_id, f"passed {sum(passes)} of {counted(len(passes), 'trial')}"]
            (flaky if any(passes) else never).rows.append(row)
    return [flaky, never]


def _scores_summary(report: ScoreReport) -> Summary:
    scored = [item for item in report.per_input if item.score is not None]
    unscored = [[item.input_id, item.note or ""] for item in report.per_input if item.score is None]
    if report.mean is None:
        lead, table = "No score: nothing could be scored.", Table("", [], [])
    elif len(report.per_input) == 1:
        lead = f"Score: {report.mean:.0f} of 100" + (
            f" ({scored[0].note})" if scored[0].note else ""
        )
        rows = [[c.name, f"{c.score:3.0f}  {c.explanation}"] for c in scored[0].criteria]
        table = Table("By criterion", ["Criterion", "Score"], rows)
    else:
        lead = f"Mean score: {report.mean:.1f} of 100, over {counted(len(scored), 'input')}"
        if report.interval:
            low, high = report.interval
            lead += f" ({confidence_level(report.alpha)} interval {low:.1f} to {high:.1f})"
        worst = sorted(scored, key=lambda item: item.score or 0)
        rows = [[item.input_id, f"{item.score:3.0f}  {weakest_point(item)}"] for item in worst]
        table = Table("Worst inputs", ["Input", "Score"], rows)
    gate = None
    if report.min_score is not None:
        caveat = "" if report.complete else ", with each unscored input as 0"
        gate = (
            f"Gate (--min-score {report.min_score:g}) "
            f"{'passed' if report.passed else 'failed'}{caveat}."
        )
    return Summary(
        title=f"Scores of {report.source}",
        lead=[lead],
        warnings=stopped_warning(report.stopped),
        tables=[t for t in (table, Table("Not scored", ["Input", "Why"], unscored)) if t.rows],
        gate=gate,
        gate_passed=bool(report.passed),
        spend=[spend_text(report.judge, report.usage)],
    )


def weakest_point(item: ScoredInput) -> str:
    """Return the explanation of an input's lowest criterion, or why it has no score."""
    weakest = min(item.criteria, key=lambda criterion: criterion.score, default=None)
    return weakest.explanation if weakest else item.note or ""


def run_labels(ranking: Ranking) -> list[str]:
    """Name each ranked run by its folder, or by its path if two folders have one name."""
    names = [os.path.basename(os.path.normpath(run.path)) for run in ranking.runs]
    return names if len(set(names)) == len(names) else [run.path for run in ranking.runs]


def _ranking_summary(ranking: Ranking) -> Summary:
    names = run_labels(ranking)
    header = ["Run", "Rating", f"{confidence_level(ranking.alpha)} interval", "Won-lost-tied"]
    rows = [
        [
            f"{place}. {name}",
            f"{run.rating:.0f}",
            f"{run.interval[0]:.0f} to {run.interval[1]:.0f}",
            f"{run.wins}-{run.losses}-{run.ties}",
        ]
        for place, (name, run) in enumerate(zip(names, ranking.runs, strict=True), 1)
    ]
    for title, show, values in (
        ("Pass rate", percent, [run.pass_rate for run in ranking.runs]),
        ("Cost a trial", dollars, [run.cost_usd for run in ranking.runs]),
        ("Duration", duration, [run.duration_ms for run in ranking.runs]),
    ):
        if any(value is not None for value in values):
            header.append(title)
            for row, value in zip(rows, values, strict=True):
                row.append(show(value))
    close = [
        f"{name} and {below} can't be told apart."
        for (name, below), run in zip(itertools.pairwise(names), ranking.runs, strict=False)
        if not run.ahead_of_next
    ]
    best = ranking.runs[0] if ranking.runs else None
    if not (best and ranking.observations):
        lead, rows, close = "No ranking: no input could be judged.", [], []
    elif best.ahead_of_next and best.ahead_of_all is not False:
        lead = f"{names[0]} is the best, over {counted(ranking.observations, 'input')}."
    else:
        lead = f"No run is clearly the best, over {counted(ranking.observations, 'input')}."
    left_out = ", ".join(f"{reason}: {count:,}" for reason, count in ranking.not_counted.items())
    return Summary(
        title=f"Ranking of {counted(len(names), 'run')}",
        lead=[lead],
        warnings=stopped_warning(ranking.stopped)
        + close
        + not_compared_warnings(ranking.not_compared)
        + ([f"Incomplete: some comparisons were not counted ({left_out})."] if left_out else []),
        tables=[Table("Ratings", header, rows, figures=True)] if rows else [],
        spend=[spend_text(ranking.judge, ranking.usage)],
    )


def _calibration_summary(calibration: Calibration) -> Summary:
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
            f"({interval_text(*judge.interval, calibration.alpha)})."
            if judge.pairs
            else f"{judge.judge} judged no pair."
            for judge in judges
        ],
        warnings=[line for judge in judges for line in stopped_warning(judge.stopped)],
        tables=[table for table in tables if table.rows],
        spend=[spend_text(judge.judge, judge.usage) for judge in judges],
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
