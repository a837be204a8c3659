"""Findings: each measure's change from A to B, overall and for each tag."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import UNSET, UnsetType

from agency_eval.analysis import people, sequential, significance
from agency_eval.analysis.measurements import PASSED, PREFERENCE, MeasuredInput, Missing, Rules
from agency_eval.analysis.people import Estimate
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.json_text import Stored

if TYPE_CHECKING:
    from agency_eval.analysis.significance import Array

# Where there are tags, the share of the budget that the overall findings may take.
_OVERALL_SHARE = 2 / 3
_INPUTS_TO_SEE_A_TAIL = 60
# Equal means of unequal sums can differ in their last digits.
_NOISE = 1e-12


class Finding(Stored, kw_only=True):
    """One measure's change from A to B. `a` and `b` are means for a trial."""

    name: str
    a: float
    b: float
    change: float
    interval: tuple[float, float]
    p_value: float
    better: Literal["A", "B"] | None
    """The side that is better by more than chance, allowing for every other test that was made."""
    observations: int
    trials: tuple[int, int]
    labels: int | UnsetType = UNSET
    """Set on a `preference` that is the people's: how many labelled inputs it is estimated from."""


class TagFindings(Stored):
    """The deciding measures, for the inputs with one tag."""

    tag: str
    inputs: int
    measures: list[Finding]


class _Sample(msgspec.Struct):
    """One measure's means, with an entry for each observation that has it on both sides."""

    name: str
    a: "Array"
    b: "Array"
    counts_a: "Array"
    counts_b: "Array"
    variances: "Array"
    """Of the trials of both sides together."""

    @property
    def differences(self) -> "Array":
        differences = self.b - self.a
        differences[abs(differences) <= _NOISE * abs(self.a)] = 0
        return differences


class Findings:
    """The findings of two runs, which share a budget of false ones.

    Args:
        inputs: The inputs that are compared.
        rules: Which measures decide, and how.
        budget: The chance of calling an unchanged agent worse that the findings may take.
    """

    def __init__(self, inputs: Sequence[MeasuredInput], rules: Rules, budget: float) -> None:
        self._rules = rules
        self._budget = 2 * budget  # P-values are two-sided, and only one side is "worse".
        self._tags = Counter(tag for item in inputs for tag in item.tags)
        observations: dict[str, list[MeasuredInput]] = {}
        for item in inputs:
            observations.setdefault(item.observation, []).append(item)
        self._observations = list(observations.values())
        self._deciding = [PREFERENCE, PASSED, *rules.metrics]
        self._tables = {
            name: _table(self._observations, name)
            for name in [*self._deciding, *RESOURCES]
            if name not in rules.not_compared
        }
        everything = list(range(len(self._observations)))
        self._overall = list(self._samples(list(self._tables), everything))
        self.level, self._spent = self._overall_level()

    def overall(self) -> list[Finding]:
        """Find the change in every measure that both sides have."""
        alone = self._rules.alpha
        return [
            self._finding(sample, self.level if self._decides(sample.name) else alone)
            for sample in self._overall
        ]

    @property
    def judge_weight(self) -> float:
        """How far the judge's verdicts count in the people's overall preference."""
        return next((found.weight for found in self._overall if isinstance(found, Estimate)), 0)

    def by_tag(self) -> list[TagFindings]:
        """Find the change in the deciding measures for each tag."""
        members: dict[str, list[int]] = {tag: [] for tag in self._tags}
        for index, group in enumerate(self._observations):
            for tag in {tag for item in group for tag in item.tags}:
                members[tag].append(index)
        samples = {tag: list(self._samples(self._deciding, rows)) for tag, rows in members.items()}
        least = [_least_p(sample) for found in samples.values() for sample in found]
        level, _ = significance.shared_level(least, self._budget - self._spent)
        level = min(level, self._rules.alpha)
        return [
            TagFindings(tag, self._tags[tag], [self._finding(s, level, is_tag=True) for s in found])
            for tag, found in samples.items()
        ]

    def _decides(self, name: str) -> bool:
        return name in self._deciding or name in self._rules.max_increase

    def _overall_level(self) -> tuple[float, float]:
        """Return the p-value that an overall finding must beat, and how much budget they take.

        Under `--stop-early` the level must be known before any preference is.
        """
        has_preference = any(item.preferences for group in self._observations for item in group)
        is_watched = self._rules.looks != "once" and has_preference and not self._rules.labels
        least = [0.0] * is_watched + [
            _least_p(sample)
            for sample in self._overall
            if self._decides(sample.name) and not (is_watched and sample.name == PREFERENCE)
        ]
        budget = self._budget * (_OVERALL_SHARE if self._tags else 1)
        level, tests = significance.shared_level(least, budget)
        level = min(level, self._rules.alpha)
        return level, level * tests

    def _samples(self, names: list[str], rows: list[int]) -> Iterator[_Sample | Estimate]:
        for name in (name for name in names if name in self._tables):
            if name == PREFERENCE and self._rules.labels:
                if found := people.estimate((self._observations[row] for row in rows), self._rules):
                    yield found
                continue
            chosen = self._tables[name][rows]
            if len(chosen := chosen[chosen[:, 2] > 0]):
                yield _Sample(name, *chosen.T)

    def _finding(
        self, sample: _Sample | Estimate, level: float, *, is_tag: bool = False
    ) -> Finding:
        found = (
            _peoples(sample)
            if isinstance(sample, Estimate)
            else self._tested(sample, level, is_tag)
        )
        change, (low, high) = found.change, found.interval
        if found.p_value < level and change:
            lower_is_better = self._rules.metrics.get(found.name) == "lower"
            rise_is_good = not (lower_is_better or found.name in RESOURCES)
            found.better = "B" if (change > 0) == rise_is_good else "A"
            # The test is exact and the interval cautious, so the test rules out the other sign.
            low, high = (max(low, 0), high) if change > 0 else (low, min(high, 0))
        found.interval = min(low, change), max(high, change)
        return found

    def _tested(self, sample: _Sample, level: float, is_tag: bool) -> Finding:
        change = float(sample.differences.mean())
        p_value, interval = self._test(sample, level, is_tag)
        return Finding(
            name=sample.name,
            a=float(sample.a.mean()),
            b=float(sample.b.mean()),
            change=change if abs(change) > _NOISE * abs(sample.differences).max() else 0.0,
            interval=interval,
            p_value=p_value,
            better=None,
            observations=len(sample.a),
            trials=(int(sample.counts_a.sum()), int(sample.counts_b.sum())),
        )

    def _test(
        self, sample: _Sample, level: float, is_tag: bool
    ) -> tuple[float, tuple[float, float]]:
        alpha, looks, differences = self._rules.alpha, self._rules.looks, sample.differences
        is_watched = sample.name in (PREFERENCE, PASSED if self._rules.watches_passed else None)
        if looks == "once" or not is_watched:
            return _p_value(sample), _interval(sample, alpha)
        wins = int((differences < 0).sum()), int((differences > 0).sum())
        if looks == "until stopped":
            net_wins = Counter(differences.tolist())
            return sequential.p_value(*wins), sequential.net_interval(net_wins, alpha)
        # No tag was watched, so at the end each gets the usual test.
        p_value = _p_value(sample) if is_tag else sequential.final_p_value(*wins, level)
        return p_value, _interval(sample, alpha)


def mean_change(observation: Sequence[MeasuredInput], name: str) -> float | None:
    """Return one observation's change in a measure, or None unless both sides have it."""
    a, b, count, *_ = _table([list(observation)], name)[0]
    return float(b - a) if count else None


def _peoples(estimate: Estimate) -> Finding:
    return Finding(
        name=PREFERENCE,
        a=estimate.a,
        b=estimate.b,
        change=round(estimate.b - estimate.a, 12),
        interval=estimate.interval,
        p_value=estimate.p_value,
        better=None,
        observations=estimate.observations,
        trials=(estimate.labels, estimate.labels),
        labels=estimate.labels,
    )


def _table(observations: list[list[MeasuredInput]], name: str) -> "Array":
    """Lay out one measure with a row for each observation, and `_Sample`'s fields as columns."""
    import numpy as np

    rows = []
    for group in observations:
        a: list[float] = []
        b: list[float] = []
        for item in group:
            more_a, more_b = _values(item, name)
            if more_a and more_b:
                a += more_a
                b += more_b
        if not a:
            rows.append((0.0, 0.0, 0, 0, 0.0))
            continue
        variance = 0.0 if len(a) == len(b) else _variance(a + b)
        rows.append((sum(a) / len(a), sum(b) / len(b), len(a), len(b), variance))
    return np.array(rows, dtype=float).reshape(-1, 5)


def _values(item: MeasuredInput, name: str) -> tuple[list[float], list[float]]:
    if name == PREFERENCE:
        known = [value for value in item.preferences if not isinstance(value, Missing)]
        return [value < 0 for value in known], [value > 0 for value in known]
    if name == PASSED:
        return (
            [passed for trial in item.a if (passed := trial.passed(is_baseline=True)) is not None],
            [passed for trial in item.b if (passed := trial.passed()) is not None],
        )
    return (
        [value for trial in item.a if isinstance(value := trial.values.get(name), int | float)],
        [value for trial in item.b if isinstance(value := trial.values.get(name), int | float)],
    )


def _variance(values: list[float]) -> float:
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)


def _least_p(sample: _Sample | Estimate) -> float:
    """Return the p-value that the sample would have if its differences all went one way."""
    if isinstance(sample, Estimate):
        return sample.least_p
    return math.ldexp(2, -int((sample.differences != 0).sum()))


def _p_value(sample: _Sample) -> float:
    differences = sample.differences
    p_value = significance.sign_flip_test(differences)
    is_uneven = sample.counts_a != sample.counts_b
    if not is_uneven.any():
        return p_value
    # With more trials on one side, that side shows a rare failure more often, so its differences
    # are lopsided. They must also stand out from a reshuffling of each input's trials.
    reshuffled = sample.variances * (1 / sample.counts_a + 1 / sample.counts_b)
    variance = reshuffled[is_uneven].sum() + (differences[~is_uneven] ** 2).sum()
    return max(p_value, significance.normal_test(differences.sum(), variance))


def _interval(sample: _Sample, alpha: float) -> tuple[float, float]:
    if sample.name in (PREFERENCE, PASSED):
        return significance.share_change_interval(sample.differences, alpha)
    import numpy as np

    values = np.concatenate([sample.a, sample.b])
    highest = float(values.max())
    if sample.name not in RESOURCES:
        largest = highest - float(values.min()) or abs(highest)
    else:
        # A small suite may hold none of the costliest inputs. The next could exceed the largest
        # seen by as much as that exceeds the median.
        tail = highest / (float(np.median(values)) or highest or 1)
        largest = highest * max(1, min(tail, _INPUTS_TO_SEE_A_TAIL / len(sample.a)))
    return significance.change_interval(sample.differences, largest or 1, alpha)
