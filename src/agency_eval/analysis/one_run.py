"""Figures for one run by itself: how reliably it passes, what it uses, and its mean score."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from agency_eval.analysis.measurements import FINISHED, PASSED, MeasuredTrial
from agency_eval.analysis.significance import mean_interval
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.json_text import Stored


class Reliability(Stored, kw_only=True):
    """How a run's inputs fare over several trials."""

    trials: int
    """The k of the two chances: the fewest trials that any input has."""
    pass_rate: float
    pass_at_k: float
    """The chance that an input passes at least once in k trials."""
    pass_all_k: float
    """The chance that it passes every one of them, which is written pass^k."""
    flaky: list[str]
    """The inputs that both passed and failed."""


def reliability(passes: Mapping[str, Sequence[bool]]) -> Reliability:
    """Estimate pass@k and pass^k, without bias, from each input's passes and failures."""
    k = min(map(len, passes.values()))

    def chance_of_all(result: bool) -> float:
        return statistics.fmean(
            math.comb(found.count(result), k) / math.comb(len(found), k)
            for found in passes.values()
        )

    return Reliability(
        trials=k,
        pass_rate=statistics.fmean(map(statistics.fmean, passes.values())),
        pass_at_k=1 - chance_of_all(False),
        pass_all_k=chance_of_all(True),
        flaky=[input_id for input_id, found in passes.items() if len(set(found)) > 1],
    )


def trial_means(inputs: Iterable[Sequence[MeasuredTrial]]) -> dict[str, float | None]:
    """Return each resource's mean for a trial, with every input weighing one.

    `passed` is there too, or without any check the share that `finished`.
    """
    inputs = list(inputs)
    means = {name: _mean(inputs, name) for name in RESOURCES}
    has_checks = any(trial.checks for trials in inputs for trial in trials)
    share = _mean(inputs, PASSED)
    return means | {PASSED: share if has_checks else None, FINISHED: None if has_checks else share}


def _mean(inputs: Sequence[Sequence[MeasuredTrial]], name: str) -> float | None:
    means = []
    for trials in inputs:
        found = (trial.passed() if name == PASSED else trial.values.get(name) for trial in trials)
        if values := [value for value in found if isinstance(value, int | float)]:
            means.append(statistics.fmean(values))
    return statistics.fmean(means) if means else None


def mean_score(
    observations: Iterable[Sequence[float | None]], alpha: float
) -> tuple[float | None, tuple[float, float] | None, float]:
    """Return the mean score, its interval, and the mean with each missing score as 0."""
    groups = list(observations)
    known = ([score for score in scores if score is not None] for scores in groups)
    means = [statistics.fmean(scores) for scores in known if scores]
    at_worst = statistics.fmean(statistics.fmean(s or 0 for s in scores) for scores in groups)
    interval = None
    if len(means) > 1:
        import numpy as np

        low, high = mean_interval(np.array(means), alpha)
        interval = max(0.0, low), min(100.0, high)
    return round(statistics.fmean(means), 6) if means else None, interval, round(at_worst, 6)
