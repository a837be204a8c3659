"""The evidence that B passes an input less often than A. docs/statistics.md gives the method.

It is an e-value, after Turner, Ly and Grünwald. If the sides are equal its mean is at most 1, and
the chance that it ever reaches x is at most 1 / x, however the trials were chosen.
"""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from agency_eval.analysis.measurements import MeasuredInput, MeasuredTrial

if TYPE_CHECKING:
    from agency_eval.analysis.significance import Array

SUSPICIOUS = 0.6
"""An input is a suspect above this. One pass of A against one failure of B gives 3.1."""
# The rates of A and B that a regression might have: total, large, partial, and of a flaky input.
_RATES = ((0.999, 0.001), (0.98, 0.25), (0.98, 0.55), (0.7, 0.02))
# The shares of the inputs that might be harmed together.
_HARMED_SHARES = (0.01, 0.03, 0.1, 0.25)
_LARGEST_LOG = 200

# An input's criteria are passing as a whole, finishing, and then each of its checks.
WHOLE, FINISHING, FIRST_CHECK = 0, 1, 2
_WHOLE_WEIGHT, _FINISHING_WEIGHT = 0.5, 0.05

Passes = tuple[int, ...]
"""For each criterion, 1 if a trial met it, 0 if it did not, and UNKNOWN."""
UNKNOWN = -1


class Counts(msgspec.Struct, frozen=True, gc=False):
    """How often each side met one criterion, and the evidence in that."""

    passed_a: int
    trials_a: int
    passed_b: int
    trials_b: int
    evidence: float

    @property
    def is_suspicious(self) -> bool:
        is_behind = self.passed_b * self.trials_a < self.passed_a * self.trials_b
        return is_behind and self.evidence > SUSPICIOUS

    @property
    def is_broken(self) -> bool:
        """Whether A always met it, and B never."""
        return 0 < self.passed_a == self.trials_a and self.trials_b > self.passed_b == 0

    @property
    def is_mended(self) -> bool:
        return 0 < self.passed_b == self.trials_b and self.trials_a > self.passed_a == 0

    @property
    def has_varied(self) -> bool:
        """Whether a side both met it and missed it."""
        return 0 < self.passed_a < self.trials_a or 0 < self.passed_b < self.trials_b


class Evidence(msgspec.Struct, frozen=True, cache_hash=True):
    """What all the trials of an input show. Inputs with the same results share one."""

    a: tuple[Passes, ...]
    b: tuple[Passes, ...]
    criteria: tuple[Counts, ...]
    value: float
    """The weighted mean over the criteria, which is an e-value too."""
    is_suspect: bool

    @property
    def is_broken(self) -> bool:
        return any(counts.is_broken for counts in self.criteria)

    @property
    def strongest(self) -> float:
        return max(counts.evidence for counts in self.criteria)


def evidence_of(item: MeasuredInput) -> Evidence:
    """Weigh an input's first trials, and each follow-up that both sides finished."""
    pairs = [pair for pair in item.extra if "missing" not in (pair[0].status, pair[1].status)]
    a = _passes([*item.a, *(pair[0] for pair in pairs)], is_baseline=True)
    b = _passes([*item.b, *(pair[1] for pair in pairs)], is_baseline=False)
    return _weighed(a, b)


def pooled(inputs: Sequence[Evidence]) -> float:
    """Return the evidence that any input was harmed, which is an e-value too.

    It is the mean of two: the inputs' mean, which one strong input raises, and a product, which
    many weak ones do.
    """
    values = Counter(evidence.value for evidence in inputs)
    mean = sum(value * count for value, count in values.items()) / max(1, len(inputs))
    products = []
    for share in _HARMED_SHARES:
        logs = (count * math.log1p(share * (value - 1)) for value, count in values.items())
        products.append(math.exp(min(sum(logs), _LARGEST_LOG)))
    return (mean + sum(products) / len(products)) / 2


def least_to_name(inputs: Sequence[Evidence], alpha: float) -> float:
    """Return the value from which an input is a regression, by Wang and Ramdas's e-BH.

    On average, at most `alpha` of the inputs that reach it are unharmed.
    """
    values = sorted((evidence.value for evidence in inputs if evidence.is_suspect), reverse=True)
    reaching = (
        value for rank, value in enumerate(values, 1) if value * rank * alpha >= len(inputs)
    )
    return min(reaching, default=math.inf)


def e_values(passed_a: "Array", trials_a: "Array", passed_b: "Array", trials_b: "Array") -> "Array":
    """Return the evidence in each set of counts.

    It is how much likelier they are at the rates of a regression than at one rate between those.
    """
    import numpy as np

    def log_likelihood(passed: "Array", trials: "Array", rate: "Array | float") -> "Array":
        return passed * np.log(rate) + (trials - passed) * np.log1p(-rate)

    passed, trials = passed_a + passed_b, trials_a + trials_b
    share_of_a = trials_a / np.maximum(trials, 1)
    total = np.zeros(np.shape(passed))
    for rate_a, rate_b in _RATES:
        apart = log_likelihood(passed_a, trials_a, rate_a)
        apart += log_likelihood(passed_b, trials_b, rate_b)
        together = log_likelihood(passed, trials, rate_b + share_of_a * (rate_a - rate_b))
        total += np.exp(np.minimum(apart - together, _LARGEST_LOG))
    return total / len(_RATES)


def _passes(trials: list[MeasuredTrial], *, is_baseline: bool) -> tuple[Passes, ...]:
    rows = []
    for trial in trials:
        if trial.status == "missing":
            continue
        whole = trial.passed(is_baseline=is_baseline)
        met = (whole, trial.status == "ok", *trial.check_passes(is_baseline=is_baseline))
        rows.append(tuple(UNKNOWN if passed is None else int(passed) for passed in met))
    return tuple(sorted(rows))


@functools.lru_cache(maxsize=10_000)
def _weighed(a: tuple[Passes, ...], b: tuple[Passes, ...]) -> Evidence:
    import numpy as np

    if not (a and b):
        nothing = Counts(0, 0, 0, 0, 1.0)
        return Evidence((), (), (nothing, nothing), 1.0, False)
    columns = []
    for side in (np.array(a), np.array(b)):
        columns += [(side == 1).sum(axis=0), (side != UNKNOWN).sum(axis=0)]
    rows = zip(*(column.tolist() for column in (*columns, e_values(*columns))), strict=True)
    criteria = tuple(Counts(*row) for row in rows)
    is_suspect = any(counts.is_suspicious for counts in criteria)
    return Evidence(a, b, criteria, _weighted_mean(criteria), is_suspect)


def _weighted_mean(criteria: Sequence[Counts]) -> float:
    whole, checks = criteria[WHOLE].evidence, criteria[FIRST_CHECK:]
    if not checks:
        return whole
    of_checks = sum(counts.evidence for counts in checks) / len(checks)
    return (
        _WHOLE_WEIGHT * whole
        + _FINISHING_WEIGHT * criteria[FINISHING].evidence
        + (1 - _WHOLE_WEIGHT - _FINISHING_WEIGHT) * of_checks
    )
