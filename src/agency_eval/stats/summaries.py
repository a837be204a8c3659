"""Means and agreement."""

import math
from collections import Counter
from collections.abc import Sequence


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def mean_interval(values: Sequence[float], alpha: float) -> tuple[float, float] | None:
    """Student's interval for the mean of scores from 0 to 100."""
    if len(values) < 2:
        return None
    import statistics

    from scipy.special import stdtrit

    error = statistics.stdev(values) / math.sqrt(len(values))
    mean, margin = statistics.fmean(values), error * float(stdtrit(len(values) - 1, 1 - alpha / 2))
    return max(0.0, mean - margin), min(100.0, mean + margin)


def cohens_kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    """Agreement beyond chance. None when both raters only ever say the same one thing."""
    first, second = Counter(one for one, _ in pairs), Counter(other for _, other in pairs)
    by_chance = sum(count * second[label] for label, count in first.items())
    agreed = sum(one == other for one, other in pairs)
    return share(len(pairs) * agreed - by_chance, len(pairs) ** 2 - by_chance)
