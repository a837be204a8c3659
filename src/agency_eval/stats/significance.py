"""Whether a lead is more than chance, for a number of inputs fixed in advance."""

import math
from typing import Literal

import msgspec

from agency_eval.stats import sequential

Method = Literal["sign test", "sequential test"]
_POWER = 0.8


class Conclusion(msgspec.Struct, rename="camel", frozen=True):
    better: Literal["A", "B"] | None
    win_rate_b: float | None
    interval: tuple[float, float]
    p_value: float
    method: Method


def conclude(wins_a: int, wins_b: int, alpha: float, method: Method = "sign test") -> Conclusion:
    """The interval leaves out one half exactly when a side is called better."""
    decided = wins_a + wins_b
    if method == "sign test":
        p_value, interval = sign_test(wins_a, wins_b), exact_interval(wins_b, decided, alpha)
    else:
        p_value, interval = (
            sequential.p_value(wins_a, wins_b),
            sequential.interval(wins_a, wins_b, alpha),
        )
    leader: Literal["A", "B"] = "A" if wins_a > wins_b else "B"
    rate = wins_b / decided if decided else None
    return Conclusion(leader if p_value < alpha else None, rate, interval, p_value, method)


def sign_test(wins_a: int, wins_b: int) -> float:
    """The exact two-sided p-value."""
    if abs(wins_a - wins_b) <= 1:
        return 1.0
    from scipy.special import betainc

    fewer, more = sorted((wins_a, wins_b))
    return min(1.0, 2 * float(betainc(more, fewer + 1, 0.5)))


def exact_interval(successes: int, trials: int, alpha: float) -> tuple[float, float]:
    """Clopper and Pearson's interval, which is the sign test turned inside out."""
    if trials == 0:
        return 0.0, 1.0
    from scipy.special import betaincinv

    def lower(count: int) -> float:
        return float(betaincinv(count, trials - count + 1, alpha / 2)) if count else 0.0

    return lower(successes), 1 - lower(trials - successes)


def inputs_to_settle(wins_a: int, wins_b: int, observations: int, alpha: float) -> int | None:
    """Roughly how many inputs would confirm a lead of this size, four times in five."""
    if wins_a == wins_b:
        return None
    from statistics import NormalDist

    decided, z = wins_a + wins_b, NormalDist().inv_cdf
    # Shrunk towards one half, since a lead in a small suite is mostly luck.
    rate = (max(wins_a, wins_b) + 1) / (decided + 2)
    spread = -z(alpha / 2) / 2 + z(_POWER) * math.sqrt(rate * (1 - rate))
    needed = max((spread / (rate - 0.5)) ** 2, 1.5 * decided) * observations / decided
    step = 10 ** max(0, int(math.log10(needed)) - 1)
    return int(math.ceil(needed / step) * step)
