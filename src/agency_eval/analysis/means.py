"""One measure's values on both sides, laid out with an entry for each observation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from agency_eval.analysis.measurements import FINISHED, PASSED, PREFERENCE, MeasuredInput, Missing

if TYPE_CHECKING:
    from agency_eval.analysis.significance import Array

# Equal means of unequal sums can differ in their last digits.
ROUNDING = 1e-12

Observation = Sequence[MeasuredInput]


class PairedMeans(msgspec.Struct):
    """One measure's mean on each side, for each of some observations."""

    name: str
    a: "Array"
    b: "Array"
    counts_a: "Array"
    counts_b: "Array"
    """These two are 0 for an observation that lacks the measure on either side."""
    variances: "Array"
    """Of the trials of both sides together. It is worked out only where their counts differ."""

    @property
    def differences(self) -> "Array":
        differences = self.b - self.a
        differences[abs(differences) <= ROUNDING * abs(self.a)] = 0
        return differences

    def of(self, observations: Sequence[int]) -> "PairedMeans | None":
        """Return the entries at these places that have the measure, or None if none has."""
        import numpy as np

        places = np.array(observations, dtype=int)
        places = places[self.counts_a[places] > 0]
        if len(places) == 0:
            return None
        columns = (self.a, self.b, self.counts_a, self.counts_b, self.variances)
        return PairedMeans(self.name, *(column[places] for column in columns))


def paired_means(observations: Sequence[Observation], name: str) -> PairedMeans:
    """Lay out one measure."""
    import numpy as np

    rows = []
    for observation in observations:
        a, b = _values(observation, name)
        if a:
            variance = 0.0 if len(a) == len(b) else _variance(a + b)
            rows.append((sum(a) / len(a), sum(b) / len(b), len(a), len(b), variance))
        else:
            rows.append((0.0, 0.0, 0, 0, 0.0))
    return PairedMeans(name, *np.array(rows, dtype=float).reshape(-1, 5).T)


def mean_change(observation: Observation, name: str) -> float | None:
    """Return one observation's change in a measure, or None unless both sides have it."""
    a, b = _values(observation, name)
    return sum(b) / len(b) - sum(a) / len(a) if a else None


def _values(observation: Observation, name: str) -> tuple[list[float], list[float]]:
    """Return each side's values, from the inputs that have some on both."""
    a: list[float] = []
    b: list[float] = []
    for item in observation:
        of_a, of_b = _values_of_input(item, name)
        if of_a and of_b:
            a += of_a
            b += of_b
    return a, b


def _values_of_input(item: MeasuredInput, name: str) -> tuple[list[float], list[float]]:
    if name == PREFERENCE:
        known = [value for value in item.preferences if not isinstance(value, Missing)]
        return [value < 0 for value in known], [value > 0 for value in known]
    a: list[float | Missing | None]
    b: list[float | Missing | None]
    if name in (PASSED, FINISHED):
        a = [trial.passed(is_baseline=True) for trial in item.a]
        b = [trial.passed() for trial in item.b]
    else:
        a = [trial.values.get(name) for trial in item.a]
        b = [trial.values.get(name) for trial in item.b]
    return _numbers(a), _numbers(b)


def _numbers(values: list[float | Missing | None]) -> list[float]:
    return [value for value in values if isinstance(value, int | float)]


def _variance(values: list[float]) -> float:
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)
