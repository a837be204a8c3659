"""A test that stays valid however often it is looked at, and whenever it is stopped.

Several bettors each stake a fixed share of their wealth on one side at every decided input. If the
sides are equal, their mean wealth reaches 1 / alpha with probability at most alpha, ever (Ville).
"""

import math

_STAKES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.7)
_LOG_ODDS = [(math.log((1 + stake) / 2), math.log((1 - stake) / 2)) for stake in _STAKES]


def p_value(wins_a: int, wins_b: int) -> float:
    return math.exp(min(0, -_log_wealth(wins_a, wins_b, 0.5)))


def interval(wins_a: int, wins_b: int, alpha: float) -> tuple[float, float]:
    """Every win rate for B at whose odds the bettors would not have got rich."""

    def lower(losses: int, wins: int) -> float:
        if wins == 0:
            return 0.0
        low, high = 0.0, wins / (wins + losses)
        for _ in range(50):
            middle = (low + high) / 2
            is_ruled_out = _log_wealth(losses, wins, middle) > -math.log(alpha)
            low, high = (middle, high) if is_ruled_out else (low, middle)
        return low

    return lower(wins_a, wins_b), 1 - lower(wins_b, wins_a)


def could_decide_within(results: int, wins_a: int, wins_b: int, alpha: float) -> bool:
    """Whether the test would be decided if the leader won the next `results` inputs."""
    fewer, more = sorted((wins_a, wins_b))
    return p_value(fewer, more + results) < alpha


def _log_wealth(wins_a: int, wins_b: int, rate_b: float) -> float:
    fewer, more = sorted((wins_a, wins_b))
    terms = [
        term
        for won, lost in _LOG_ODDS
        for term in (more * won + fewer * lost, more * lost + fewer * won)
    ]
    peak = max(terms)
    mixture = peak + math.log(sum(math.exp(term - peak) for term in terms) / len(terms))
    if rate_b == 0.5:  # Exactly the same whichever side is called A.
        return mixture + (wins_a + wins_b) * math.log(2)
    return mixture - wins_b * math.log(rate_b) - wins_a * math.log1p(-rate_b)
