"""Ranking runs by Bradley-Terry ratings, with intervals that resample whole inputs."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from agency_eval.analysis.significance import sign_test

_RESAMPLES = 1000
_POINTS_A_LOG_ODDS = 400 / math.log(10)

Shares = Mapping[tuple[int, int], float]
"""For one input: the first player's share of the win in each pair that met, 0.5 for a tie."""


class Rating(msgspec.Struct):
    """A player's rating, on Elo's scale around 1000: a lead of 100 wins 64% of the time."""

    points: float
    interval: tuple[float, float]
    above: set[int]
    """The players whose rating is lower in all but `alpha / 2` of the resamples."""


class Standing(msgspec.Struct):
    """One player's place in a ranking."""

    player: int
    rating: Rating
    wins: int
    losses: int
    ties: int
    ahead_of: set[int]
    """The players that it is shown to be better than."""


def standings(inputs: Sequence[Shares], players: int, alpha: float) -> list[Standing]:
    """Rank the players, best first."""
    results = Counter[tuple[int, int, float]]()
    for shares in inputs:
        for (first, second), share in shares.items():
            results.update([(first, second, share), (second, first, 1 - share)])

    def beats(player: int, other: int) -> bool:
        # Resampling alone is too sure of itself in a small suite.
        won, lost = results[player, other, 1], results[player, other, 0]
        return won > lost and sign_test(won, lost) < alpha

    found = []
    for player, rating in enumerate(bradley_terry(inputs, players, alpha)):
        wins, losses, ties = (
            sum(results[player, other, share] for other in range(players)) for share in (1, 0, 0.5)
        )
        ahead_of = {other for other in rating.above if beats(player, other)}
        found.append(Standing(player, rating, wins, losses, ties, ahead_of))
    return sorted(found, key=lambda standing: -standing.rating.points)


def bradley_terry(
    inputs: Sequence[Shares], players: int, alpha: float, seed: int = 0
) -> list[Rating]:
    """Rate each player from the shares of its wins."""
    import numpy as np

    wins = np.zeros((len(inputs) + 2, players, players))
    for index, shares in enumerate(inputs):
        for (first, second), share in shares.items():
            wins[index, first, second], wins[index, second, first] = share, 1 - share
    # Two made-up inputs, with opposite results, keep a small suite's intervals from collapsing.
    tally = wins.sum(axis=(0, 2)) - wins.sum(axis=(0, 1))
    wins[-1] = (np.sign(tally[:, None] - tally) + 1) / 2 * (1 - np.eye(players))
    wins[-2] = wins[-1].T
    flat, random = wins.reshape(len(wins), -1), np.random.default_rng(seed)
    resampled = [
        np.bincount(random.integers(len(wins), size=len(wins)), minlength=len(wins)) @ flat
        for _ in range(_RESAMPLES)
    ]
    points = _fit(np.array([flat.sum(0), *resampled]).reshape(-1, players, players))
    low, high = np.quantile(points[1:], [alpha / 2, 1 - alpha / 2], axis=0)
    leads = np.quantile(points[1:, :, None] - points[1:, None, :], alpha / 2, axis=0)
    return [
        Rating(
            float(points[0, player]),
            (float(low[player]), float(high[player])),
            {other for other in range(players) if leads[player, other] > 1e-6},
        )
        for player in range(players)
    ]


def _fit(wins: Any) -> Any:
    """Fit ratings by Newman's iteration, on a stack of win matrices at once."""
    import numpy as np

    wins = wins + 0.1 * (1 - np.eye(wins.shape[-1]))  # So that an unbeaten player stays finite.
    strength = np.ones(wins.shape[:2])
    for _ in range(500):
        before = strength.copy()
        for player in range(wins.shape[1]):
            total = strength[:, player, None] + strength
            gained = (wins[:, player] * strength / total).sum(1)
            strength[:, player] = gained / (wins[:, :, player] / total).sum(1)
        strength /= np.exp(np.log(strength).mean(1, keepdims=True))
        if np.allclose(before, strength, rtol=1e-9, atol=0):
            break
    return 1000 + _POINTS_A_LOG_ODDS * np.log(strength)
