"""Tests and intervals for a number of inputs that was fixed in advance."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    Array = np.ndarray[tuple[int, ...], np.dtype[np.float64]]

# Shares of up to six trials are whole sixtieths.
_WEIGHT_STEPS = 60
_MOST_SUMMED_EXACTLY = 100


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def sign_test(wins_a: int, wins_b: int) -> float:
    """Return the exact two-sided p-value of a lead in wins."""
    if abs(wins_a - wins_b) <= 1:
        return 1.0
    from scipy.special import betainc

    fewer, more = sorted((wins_a, wins_b))
    return min(1.0, 2 * float(betainc(more, fewer + 1, 0.5)))


def exact_interval(successes: float, trials: float, alpha: float) -> tuple[float, float]:
    """Return Clopper and Pearson's interval, which is the sign test turned inside out."""
    if trials == 0:
        return 0.0, 1.0
    from scipy.special import betaincinv

    def lower(count: float) -> float:
        return float(betaincinv(count, trials - count + 1, alpha / 2)) if count > 1e-9 else 0.0

    return lower(successes), 1 - lower(trials - successes)


def sign_flip_test(differences: "Array") -> float:
    """Return the two-sided p-value of a mean, if each difference were as likely the other way.

    It is the sign test when the differences are all of one size.
    """
    import numpy as np

    differences = differences[differences != 0]
    sizes = np.abs(differences)
    weights = np.ceil(sizes / sizes.max(initial=1e-300) * _WEIGHT_STEPS - 1e-9).clip(1).astype(int)
    if len(set(weights.tolist())) <= 1:
        return sign_test(int((differences < 0).sum()), int((differences > 0).sum()))
    if len(weights) > _MOST_SUMMED_EXACTLY:
        return normal_test(differences.sum(), (differences**2).sum())
    weights //= np.gcd.reduce(weights)
    # The chance of each total for the differences that come up positive.
    chances = np.zeros(weights.sum() + 1)
    chances[0] = 1
    for weight in weights.tolist():
        chances[weight:] += chances[:-weight]
    leading = weights[differences * differences.sum() > 0].sum()
    return min(1.0, 2 * float(chances[leading:].sum() / chances.sum()))


def normal_test(total: float, variance: float) -> float:
    """Return the two-sided p-value of a total that chance would spread normally around zero."""
    return math.erfc(abs(total) / math.sqrt(2 * variance)) if variance > 0 else 1.0


def mean_interval(values: "Array", alpha: float) -> tuple[float, float]:
    """Return Student's interval for the mean of two values or more."""
    from scipy.special import stdtrit

    error = values.std(ddof=1) / math.sqrt(len(values))
    margin = error * stdtrit(len(values) - 1, 1 - alpha / 2)
    return float(values.mean() - margin), float(values.mean() + margin)


def student_test(
    mean: float, error: float, freedom: float, alpha: float
) -> tuple[float, tuple[float, float]]:
    """Return Student's two-sided p-value and interval, for a mean with this standard error."""
    from scipy.special import stdtr, stdtrit

    margin = error * float(stdtrit(freedom, 1 - alpha / 2))
    return 2 * float(stdtr(freedom, -abs(mean) / error)), (mean - margin, mean + margin)


def share_change_interval(differences: "Array", alpha: float) -> tuple[float, float]:
    """Return an interval for the change in a share, from differences between -1 and 1.

    It is Student's, after adding one input that each side won outright, as Bonett and Price do.
    So it never shrinks to a point.
    """
    import numpy as np

    low, high = mean_interval(np.append(differences, [-1, 1]), alpha)
    return max(low, -1), min(high, 1)


def change_interval(differences: "Array", largest: float, alpha: float) -> tuple[float, float]:
    """Return an interval for a mean difference that allows for rare and large ones.

    Each end is Student's, after adding one input that differs by `largest` in that direction. So
    it never shrinks to a point, and holds better for costs, where a few inputs make the mean.
    """
    import numpy as np

    low, _ = mean_interval(np.append(differences, -largest), alpha)
    _, high = mean_interval(np.append(differences, largest), alpha)
    return low, high


def count_tails(chances: Sequence[float]) -> "Array":
    """For independent events with these chances, return the chance of 0, 1, 2... or more."""
    import numpy as np
    from scipy.special import bdtr

    masses = np.ones(1)
    for chance, count in Counter(chances).items():
        masses = np.convolve(masses, np.diff(bdtr(np.arange(count + 1), count, chance), prepend=0))
    return np.append(masses[::-1].cumsum()[::-1], 0)


def shared_level(least_p_values: Sequence[float], budget: float) -> tuple[float, int]:
    """Split a budget of false findings among tests, and count those that got a share.

    This is Tarone's form of Bonferroni's rule: a test with too few differing inputs to reach the
    level, whatever their direction, can't give a false finding and needs no share.
    """
    for shares in range(1, len(least_p_values) + 1):
        able = sum(least < budget / shares for least in least_p_values)
        if able <= shares:
            return budget / shares, able
    return budget, 0
