"""A test that stays valid however often it is looked at, and whenever it is stopped.

Several bettors each stake a fixed share of their wealth on one side at every decided input. If the
sides are equal, their mean wealth reaches 1 / alpha with probability at most alpha, ever (Ville).
"""

import math
import statistics
from collections.abc import Callable, Mapping

_STAKES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.7)
_LOG_ODDS = [(math.log((1 + stake) / 2), math.log((1 - stake) / 2)) for stake in _STAKES]
# Where a mean is not a count of wins, the stakes are spread normally, with this variance.
_STAKE_VARIANCE = 0.16


def p_value(wins_a: int, wins_b: int) -> float:
    """Return the two-sided p-value of a lead, which holds whenever the count was stopped."""
    return math.exp(min(0, -_log_wealth(wins_a, wins_b)))


def final_p_value(wins_a: int, wins_b: int, alpha: float) -> float:
    """Return the p-value of a lead at the last input, when the test at `alpha` never stopped.

    It is the chance that equal sides would have stopped the test, or ended with such a lead. So
    what the early looks left of `alpha` is spent on a last one.
    """
    import numpy as np

    # The chance of each count of wins for B, among the suites that have not stopped.
    going, fewest, stopped = np.ones(1), 0, 0.0
    for seen in range(1, wins_a + wins_b + 1):
        going = np.convolve(going, [0.5, 0.5])
        if p_value(fewest, seen - fewest) < alpha:
            stopped, going, fewest = stopped + 2 * going[0], going[1:-1], fewest + 1
    as_far = going[: max(0, min(wins_a, wins_b) - fewest + 1)].sum()
    return min(1.0, float(stopped + 2 * as_far))


def rules_out(net_wins: Mapping[float, int], mean: float, alpha: float) -> bool:
    """Say whether B's net share of wins is shown to be above `mean`, with ties included.

    `net_wins` counts the inputs with each net share, from -1 to 1. Only the bettors on B play.
    """
    if mean <= -1:
        return True
    wealths = [
        sum(
            count * math.log1p(stake * (net - mean) / (1 + mean)) for net, count in net_wins.items()
        )
        for stake in _STAKES
    ]
    return _log_mean_exp(wealths) > math.log(2 / alpha)


def net_interval(net_wins: Mapping[float, int], alpha: float) -> tuple[float, float]:
    """Return the interval of B's net share of wins that `rules_out` leaves."""
    mirrored = {-net: count for net, count in net_wins.items()}
    low = _last_true(lambda mean: rules_out(net_wins, mean, alpha), -1.0, 1.0)
    return low, -_last_true(lambda mean: rules_out(mirrored, mean, alpha), -1.0, 1.0)


def p_value_at_any_stop(fixed_p_value: float, count: int) -> float:
    """Turn the p-value of a mean of `count` values into one that allows for a stop (Robbins)."""
    z = statistics.NormalDist().inv_cdf(max(fixed_p_value / 2, 1e-300))
    spread = _STAKE_VARIANCE * count
    return math.exp(min(0, (math.log1p(spread) - z * z * spread / (1 + spread)) / 2))


def level_at_any_stop(alpha: float, count: int) -> float:
    """Return the p-value that `p_value_at_any_stop` turns into `alpha`."""
    spread = _STAKE_VARIANCE * count
    return math.erfc(math.sqrt((1 + 1 / spread) * (math.log1p(spread) / 2 - math.log(alpha))))


def could_decide_within(results: int, wins_a: int, wins_b: int, alpha: float) -> bool:
    """Say whether the test would be decided if the leader won the next `results` inputs."""
    fewer, more = sorted((wins_a, wins_b))
    return p_value(fewer, more + results) < alpha


def _log_wealth(wins_a: int, wins_b: int) -> float:
    fewer, more = sorted((wins_a, wins_b))  # So that it is exactly the same whichever side is A.
    terms = [
        term
        for won, lost in _LOG_ODDS
        for term in (more * won + fewer * lost, more * lost + fewer * won)
    ]
    return _log_mean_exp(terms) + (wins_a + wins_b) * math.log(2)


def _log_mean_exp(terms: list[float]) -> float:
    # SciPy's logsumexp takes fifty times as long on a short list, and this runs for each input.
    peak = max(terms)
    return peak + math.log(sum(math.exp(term - peak) for term in terms) / len(terms))


def _last_true(holds: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
