"""How much evidence chance gives, where the number of trials was fixed in advance.

If the sides are equal, every way of dealing an input's trials between them is as likely. So the
evidence can be held against that of the other deals, which is sharper than its general bound.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from agency_eval.analysis.evidence import UNKNOWN, Evidence, Passes, e_values

if TYPE_CHECKING:
    from agency_eval.analysis.significance import Array

_MOST_DEALS = 1000
_NEGLIGIBLE = 1e-15


class _Scores(msgspec.Struct):
    """The chance of each score, from `lowest` up."""

    lowest: int
    chances: "Array"

    @property
    def highest(self) -> int:
        return self.lowest + len(self.chances) - 1

    def chance_from(self, score: int) -> float:
        return float(self.chances[max(0, score - self.lowest) :].sum())

    def plus(self, other: "_Scores") -> "_Scores":
        import numpy as np

        chances = np.convolve(self.chances, other.chances)
        kept = np.flatnonzero(chances > _NEGLIGIBLE)
        first, last = int(kept[0]), int(kept[-1])
        return _Scores(self.lowest + other.lowest + first, chances[first : last + 1])


class Reshuffling:
    """The inputs' evidence, held against that of every other deal of their trials."""

    def __init__(self, inputs: Sequence[Evidence]) -> None:
        self._score = self._highest_score = 0
        self._inputs: list[tuple[_Scores, int]] = []
        self._chances_of_any = {0: 1.0}
        for evidence, count in Counter(inputs).items():
            score, scores = _reshuffled(evidence.a, evidence.b)
            if len(scores.chances) > 1:  # Otherwise no deal differs from another.
                self._score += count * score
                self._highest_score = max(self._highest_score, score)
                self._inputs.append((scores, count))
        self._total = _sum_of([scores for scores, count in self._inputs for _ in range(count)])

    @property
    def chance_of_total(self) -> float:
        """The chance of this much evidence in all the inputs together."""
        return self._total.chance_from(self._score)

    @property
    def chance_of_strongest(self) -> float:
        """The chance that any input has as much as the one with the most."""
        return self._chance_of_any(self._highest_score)

    @property
    def least_chance(self) -> float:
        """The chance of the total if every input had gone against B."""
        return self._total.chance_from(self._total.highest)

    def chance_of(self, evidence: Evidence) -> float:
        """Return the chance that any input has as much evidence as this one."""
        score, scores = _reshuffled(evidence.a, evidence.b)
        return self._chance_of_any(score) if len(scores.chances) > 1 else 1

    def _chance_of_any(self, score: int) -> float:
        if score not in self._chances_of_any:
            below = ((1 - scores.chance_from(score)) ** count for scores, count in self._inputs)
            self._chances_of_any[score] = 1 - math.prod(below)
        return self._chances_of_any[score]


def _sum_of(parts: list[_Scores]) -> _Scores:
    import numpy as np

    parts = parts or [_Scores(0, np.ones(1))]
    while len(parts) > 1:  # In pairs, so that the long ones are few.
        paired = [one.plus(other) for one, other in zip(parts[::2], parts[1::2], strict=False)]
        parts = paired + parts[2 * len(paired) :]
    return parts[0]


@functools.lru_cache(maxsize=10_000)
def _reshuffled(a: tuple[Passes, ...], b: tuple[Passes, ...]) -> tuple[int, _Scores]:
    """Return an input's score, and the scores of all its deals."""
    import numpy as np

    if len({*a, *b}) <= 1:
        return 0, _Scores(0, np.ones(1))
    trials, to_a = np.array(a + b), _deals(len(a), len(b))
    passed, known = trials == 1, trials != UNKNOWN
    evidence = e_values(to_a @ passed, to_a @ known, (1 - to_a) @ passed, (1 - to_a) @ known)
    # A score is a factor of the pooled product, on a scale of whole numbers that can be summed.
    scores = np.rint(4 * np.log1p(evidence.max(axis=1) / 4)).astype(int)
    lowest = int(scores.min())
    return int(scores[0]), _Scores(lowest, np.bincount(scores - lowest) / len(scores))


@functools.cache
def _deals(trials_a: int, trials_b: int) -> "Array":
    """Return a row for each deal, with 1 for the trials that go to A. The real one is first."""
    import numpy as np

    real = np.array([1.0] * trials_a + [0.0] * trials_b)
    if math.comb(len(real), trials_a) > _MOST_DEALS:
        drawn = np.random.default_rng(0).permuted(np.tile(real, (_MOST_DEALS, 1)), axis=1)
        return np.vstack([real, drawn])
    places = range(len(real))
    deals = itertools.combinations(places, trials_a)
    return np.array([[place in deal for place in places] for deal in deals], dtype=float)
