"""The summary of a ranking."""

import itertools
import os

from agency_eval.core.messages import counted
from agency_eval.judging.ranking import Ranking
from agency_eval.reports import summary as words
from agency_eval.reports.summary import Summary, Table


def run_labels(ranking: Ranking) -> list[str]:
    names = [os.path.basename(os.path.normpath(run.path)) for run in ranking.runs]
    return names if len(set(names)) == len(names) else [run.path for run in ranking.runs]


def ranking_summary(ranking: Ranking) -> Summary:
    names = run_labels(ranking)
    rows = [
        [
            f"{place}. {name}",
            f"{run.rating:.0f}",
            f"{run.interval[0]:.0f} to {run.interval[1]:.0f}",
            f"{run.wins}-{run.losses}-{run.ties}",
        ]
        for place, (name, run) in enumerate(zip(names, ranking.runs, strict=True), 1)
    ]
    close = [
        f"{name} and {below} can't be told apart."
        for (name, below), run in zip(itertools.pairwise(names), ranking.runs, strict=False)
        if not run.ahead_of_next
    ]
    if not ranking.observations:
        lead, rows, close = "No ranking: no input could be judged.", [], []
    elif ranking.runs[0].ahead_of_next:
        lead = f"{names[0]} is the best, over {counted(ranking.observations, 'input')}."
    else:
        lead = f"No run is clearly the best, over {counted(ranking.observations, 'input')}."
    left_out = ", ".join(f"{reason}: {count:,}" for reason, count in ranking.not_counted.items())
    header = ["Run", "Rating", f"{words.level(ranking.alpha)} interval", "Won-lost-tied"]
    return Summary(
        title=f"Ranking of {counted(len(names), 'run')}",
        lead=[lead],
        warnings=words.stopped_warning(ranking.stopped)
        + close
        + ([f"Incomplete: some comparisons were not counted ({left_out})."] if left_out else []),
        tables=[Table("Ratings", header, rows, figures=True)] if rows else [],
        spend=[words.spend_text(ranking.judge, ranking.usage)],
    )
