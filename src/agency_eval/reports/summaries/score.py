"""The summary of scores."""

from agency_eval.core.messages import counted
from agency_eval.judging.scoring import ScoredInput, ScoreReport
from agency_eval.reports import summary as words
from agency_eval.reports.summary import Summary, Table


def scores_summary(report: ScoreReport) -> Summary:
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
            lead += f" ({words.level(report.alpha)} interval {low:.1f} to {high:.1f})"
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
        warnings=words.stopped_warning(report.stopped),
        tables=[t for t in (table, Table("Not scored", ["Input", "Why"], unscored)) if t.rows],
        gate=gate,
        spend=[words.spend_text(report.judge, report.usage)],
    )


def weakest_point(item: ScoredInput) -> str:
    weakest = min(item.criteria, key=lambda criterion: criterion.score, default=None)
    return weakest.explanation if weakest else item.note or ""
