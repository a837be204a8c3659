"""Tests and intervals for a number of inputs that was fixed in advance."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    Array = np.ndarray[tuple[int, ...], np.dtype[np.float64]]

_MOST_LISTED, _MOST_SUMMED = 30, 100
_GRID_STEPS = 2**16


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
    differences = differences[differences != 0]
    sizes = abs(differences)
    if len(sizes) == 0 or sizes.min() >= sizes.max() * (1 - 1e-9):
        return sign_test(int((differences < 0).sum()), int((differences > 0).sum()))
    if len(sizes) > _MOST_SUMMED:
        return normal_test(differences.sum(), (differences**2).sum())
    # A mean is at least as far from zero if the sizes that go against it add up to no more.
    against = min(sizes[differences < 0].sum(), sizes[differences > 0].sum())
    chance_up_to = _listed_chance if len(sizes) <= _MOST_LISTED else _summed_chance
    return min(1.0, 2 * chance_up_to(sizes / sizes.sum(), against / sizes.sum() + 1e-14))


def _listed_chance(sizes: "Array", most: float) -> float:
    """Return the chance that a random subset adds up to at most `most`, by listing its halves."""
    import numpy as np

    halves = []
    for half in (sizes[::2], sizes[1::2]):
        sums = np.zeros(1)
        for size in half:
            sums = np.concatenate([sums, sums + size])
        halves.append(np.sort(sums))
    subsets = np.searchsorted(halves[0], most - halves[1], side="right").sum()
    return math.ldexp(int(subsets), -len(sizes))


def _summed_chance(sizes: "Array", most: float) -> float:
    """Return the same for sizes that add up to 1, on a fine grid. Its rounding only raises it."""
    import numpy as np

    chances = np.zeros(int(most * _GRID_STEPS) + 1)
    chances[0] = 1
    for size in sizes:
        steps = int(size * _GRID_STEPS)
        if steps < len(chances):
            chances[steps:] += chances[: len(chances) - steps]
    return math.ldexp(float(chances.sum()), -len(sizes))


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


def shared_level(least_p_values: Sequence[float], total: float) -> tuple[float, int]:
    """Split a chance of false findings among tests, and count those that got a share.

    This is Tarone's form of Bonferroni's rule: a test with too few differing inputs to reach the
    level, whatever their direction, can't give a false finding and needs no share.
    """
    for shares in range(1, len(least_p_values) + 1):
        able = sum(least < total / shares for least in least_p_values)
        if able <= shares:
            return total / shares, able
    return total, 0
