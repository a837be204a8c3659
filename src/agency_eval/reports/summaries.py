"""Which summary a result has, and those of `score` and `rank`."""

import itertools
import os
import shlex
from statistics import fmean

from agency_eval.core.messages import confidence_level, counted, dollars, duration
from agency_eval.reports.calibration_summary import calibration_summary
from agency_eval.reports.key_removal import summary_without_keys
from agency_eval.reports.run_summary import checks_summary, run_summary
from agency_eval.reports.summary import (
    Summary,
    Table,
    not_compared_warnings,
    percent,
    spend_text,
    stopped_warning,
)
from agency_eval.reports.verdict_summary import pair_summary, suite_summary
from agency_eval.results.kinds import (
    Calibration,
    CheckReport,
    Ranking,
    ScoredInput,
    ScoreReport,
)
from agency_eval.results.loading import Result
from agency_eval.results.overview import RunOverview
from agency_eval.results.verdicts import PairVerdict, SuiteVerdict

LOW_SCORE = 50


def summarise(result: Result) -> Summary:
    """Return the summary of any result, which the terminal, Markdown and HTML all show."""
    return summary_without_keys(_summary_of(result))


def _summary_of(result: Result) -> Summary:
    match result:
        case PairVerdict():
            return pair_summary(result)
        case SuiteVerdict():
            return suite_summary(result)
        case CheckReport():
            return checks_summary(result)
        case ScoreReport():
            return _scores_summary(result)
        case Ranking():
            return _ranking_summary(result)
        case Calibration():
            return calibration_summary(result)
        case RunOverview():
            return run_summary(result)


def _scores_summary(report: ScoreReport) -> Summary:
    scored = [item for item in report.per_input if item.score is not None]
    unscored = [[item.input_id, item.note or ""] for item in report.per_input if item.score is None]
    means = _criterion_means(scored) if len(report.per_input) > 1 else []
    mean_rows = [[name, f"{mean:.1f}"] for name, mean in means]
    tables = [
        _scores_table(report, scored),
        Table("Not scored", ["Input", "Why"], unscored),
        Table("By criterion", ["", "Mean"], mean_rows, figures=True),
    ]
    return Summary(
        title=f"Scores of {report.source}",
        lead=[_score_line(report, scored)],
        warnings=stopped_warning(report.stopped),
        advice=_scores_advice(scored, means),
        tables=[table for table in tables if table.rows],
        gate=_min_score_line(report),
        gate_passed=bool(report.passed),
        spend=[spend_text(report.judge, report.usage)],
    )


def _score_line(report: ScoreReport, scored: list[ScoredInput]) -> str:
    if report.mean is None:
        return "No score: nothing could be scored."
    if len(report.per_input) == 1:
        note = f" ({scored[0].note})" if scored[0].note else ""
        return f"Score: {report.mean:.0f} of 100{note}"
    line = f"Mean score: {report.mean:.1f} of 100, over {counted(len(scored), 'input')}"
    if report.interval:
        low, high = report.interval
        line += f" ({confidence_level(report.alpha)} interval {low:.1f} to {high:.1f})"
    return line


def _scores_table(report: ScoreReport, scored: list[ScoredInput]) -> Table:
    """List a lone input's criteria, or else the inputs with the worst first."""
    if report.mean is None:
        return Table("", [], [])
    if len(report.per_input) == 1:
        rows = [[c.name, f"{c.score:3.0f}  {c.explanation}"] for c in scored[0].criteria]
        return Table("By criterion", ["Criterion", "Score"], rows)
    worst = sorted(scored, key=lambda item: item.score or 0)
    rows = [[item.input_id, f"{item.score:3.0f}  {weakest_point(item)}"] for item in worst]
    return Table("Worst inputs", ["Input", "Score"], rows)


def _min_score_line(report: ScoreReport) -> str | None:
    if report.min_score is None:
        return None
    result = "passed" if report.passed else "failed"
    caveat = "" if report.complete else ", with each unscored input as 0"
    return f"Gate (--min-score {report.min_score:g}) {result}{caveat}."


def _criterion_means(inputs: list[ScoredInput]) -> list[tuple[str, float]]:
    """Return each criterion's mean, lowest first. As in the mean score, duplicates count once."""
    scores: dict[str, dict[tuple[str, str], list[float]]] = {}
    for item in inputs:
        observation = (item.task or item.input_id, item.goal)
        for criterion in (each for trial in item.trials or [item] for each in trial.criteria):
            by_observation = scores.setdefault(criterion.name, {})
            by_observation.setdefault(observation, []).append(criterion.score)
    means = [(name, fmean(map(fmean, found.values()))) for name, found in scores.items()]
    return sorted(means, key=lambda entry: entry[1])


def _scores_advice(inputs: list[ScoredInput], means: list[tuple[str, float]]) -> list[str]:
    if len(means) > 1 and means[0][1] < means[-1][1]:
        return [f"Start with {means[0][0]}, which is the weakest criterion."]
    if means and (low := sum((item.score or 0) < LOW_SCORE for item in inputs)):
        return [f"Start with the judge's reasons on the {counted(low, 'input')} under {LOW_SCORE}."]
    return []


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
    summary = Summary(
        title=f"Ranking of {counted(len(names), 'run')}",
        lead=["No ranking: no input could be judged."],
        warnings=stopped_warning(ranking.stopped),
        spend=[spend_text(ranking.judge, ranking.usage)],
    )
    if ranking.runs and ranking.observations:
        summary.lead = [_best_run_line(ranking, names)]
        summary.advice = _ranking_advice(ranking, names)
        summary.tables = [_ratings_table(ranking, names)]
        summary.warnings += [
            f"{name} and {below} can't be told apart."
            for (name, below), run in zip(itertools.pairwise(names), ranking.runs, strict=False)
            if not run.ahead_of_next
        ]
    summary.warnings += not_compared_warnings(ranking.not_compared)
    if ranking.not_counted:
        counts = ", ".join(f"{reason}: {count:,}" for reason, count in ranking.not_counted.items())
        summary.warnings.append(f"Incomplete: some comparisons were not counted ({counts}).")
    return summary


def _best_run_line(ranking: Ranking, names: list[str]) -> str:
    best = ranking.runs[0]
    inputs = counted(ranking.observations, "input")
    if best.ahead_of_next and best.ahead_of_all is not False:
        return f"{names[0]} is the best, over {inputs}."
    return f"No run is clearly the best, over {inputs}."


def _ratings_table(ranking: Ranking, names: list[str]) -> Table:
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
    return Table("Ratings", header, rows, figures=True)


def _ranking_advice(ranking: Ranking, names: list[str]) -> list[str]:
    best, second = ranking.runs[:2]
    lead = best.rating - second.rating
    meaning = (
        "A rating says how often the judge prefers a run. The average is 1000, and a lead of 100 "
        f"wins 64% of the time, so {names[0]} would beat {names[1]} "
        f"{percent(1 / (1 + 10 ** (-lead / 400)))} of the time, with a tie as half."
    )
    paths = shlex.join([second.path, best.path])
    return [meaning, f"To see where the first two differ, run: agency eval judge {paths}"]
