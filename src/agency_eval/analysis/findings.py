"""Findings: each measure's change from A to B, overall and for each tag."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import UNSET, UnsetType

from agency_eval.analysis import people, sequential, significance
from agency_eval.analysis.means import ROUNDING, PairedMeans, paired_means
from agency_eval.analysis.measurements import (
    FINISHED,
    PASSED,
    PREFERENCE,
    SHARES,
    Experiment,
    MeasuredInput,
    Rules,
)
from agency_eval.analysis.people import Estimate
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.json_text import Stored

# Where there are tags, the share of alpha that the overall findings may take.
_OVERALL_SHARE = 2 / 3
_INPUTS_TO_SEE_A_TAIL = 60

_Measured = PairedMeans | Estimate
"""What a finding is made from. The people's preference is an estimate."""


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
    variance: float | UnsetType = UNSET
    """Of the observations' changes."""
    labels: int | UnsetType = UNSET
    """Set on a `preference` that is the people's: how many labelled inputs it is estimated from."""


class TagFindings(Stored):
    """The deciding measures, for the inputs with one tag."""

    tag: str
    inputs: int
    measures: list[Finding]


class Findings:
    """The findings of two runs, which share a chance of being false.

    Args:
        alpha_left: The chance of calling an unchanged agent worse that the findings may take.
    """

    def __init__(
        self,
        inputs: Sequence[MeasuredInput],
        rules: Rules,
        experiment: Experiment,
        alpha_left: float,
    ) -> None:
        self._rules, self._experiment = rules, experiment
        self._two_sided = 2 * alpha_left  # Only one side of a p-value is "worse".
        sample = [item for item in inputs if not (item.is_new or item.is_after_stop)]
        self._tags = Counter(tag for item in sample for tag in item.tags)
        observations: dict[str, list[MeasuredInput]] = {}
        for item in sample:
            observations.setdefault(item.observation, []).append(item)
        self._observations = list(observations.values())

        has_checks = any(trial.checks for item in sample for trial in item.b)
        self._deciding = [PREFERENCE, PASSED if has_checks else FINISHED, *experiment.metrics]
        names = [
            name for name in (*self._deciding, *RESOURCES) if name not in experiment.not_compared
        ]
        self._means = {name: paired_means(self._observations, name) for name in names}
        self._overall = self._measured(names, range(len(self._observations)))
        self.level, self._spent = self._overall_level()
        """The p-value that an overall finding must beat, and what they take together."""

    def overall(self) -> list[Finding]:
        """Find the change in every measure that both sides have."""
        return [
            self._finding(found, self.level if self._decides(found.name) else self._rules.alpha)
            for found in self._overall
        ]

    @property
    def judge_weight(self) -> float:
        """How far the judge's verdicts count in the people's overall preference."""
        return next((found.weight for found in self._overall if isinstance(found, Estimate)), 0)

    def by_tag(self) -> list[TagFindings]:
        """Find the change in the deciding measures for each tag."""
        places: dict[str, list[int]] = {tag: [] for tag in self._tags}
        for place, observation in enumerate(self._observations):
            for tag in {tag for item in observation for tag in item.tags}:
                places[tag].append(place)
        measured = {tag: self._measured(self._deciding, places[tag]) for tag in places}

        least = [_least_p(found) for of_tag in measured.values() for found in of_tag]
        level, _ = significance.shared_level(least, self._two_sided - self._spent)
        level = min(level, self._rules.alpha)
        by_tag = []
        for tag, of_tag in measured.items():
            findings = [self._finding(found, level, is_tag=True) for found in of_tag]
            by_tag.append(TagFindings(tag, self._tags[tag], findings))
        return by_tag

    def _decides(self, name: str) -> bool:
        return name in self._deciding or name in self._rules.max_increase

    def _overall_level(self) -> tuple[float, float]:
        least = {m.name: _least_p(m) for m in self._overall if self._decides(m.name)}
        has_preference = any(item.preferences for group in self._observations for item in group)
        is_watched = self._experiment.looks != "once" and not self._experiment.labels
        if has_preference and is_watched:
            least[PREFERENCE] = 0  # Its level must be known before any preference is.
        share = _OVERALL_SHARE if self._tags else 1
        level, tests = significance.shared_level(list(least.values()), share * self._two_sided)
        level = min(level, self._rules.alpha)
        return level, level * tests

    def _measured(self, names: Sequence[str], places: Sequence[int]) -> list[_Measured]:
        """Gather each of these measures that the observations at these places have."""
        measured: list[_Measured | None] = []
        for name in names:
            if name not in self._means:
                continue
            if name == PREFERENCE and self._experiment.labels:
                observations = (self._observations[place] for place in places)
                measured.append(people.estimate(observations, self._rules.alpha, self._experiment))
            else:
                measured.append(self._means[name].of(places))
        return [found for found in measured if found is not None]

    def _finding(self, measured: _Measured, level: float, *, is_tag: bool = False) -> Finding:
        if isinstance(measured, Estimate):
            finding = _finding_from_labels(measured)
        else:
            finding = _finding_from_means(measured, *self._test(measured, level, is_tag))
        change, (low, high) = finding.change, finding.interval
        if finding.p_value < level and change:
            is_lower_better = self._experiment.metrics.get(finding.name) == "lower"
            is_rise_good = not (is_lower_better or finding.name in RESOURCES)
            finding.better = "B" if (change > 0) == is_rise_good else "A"
            # The test is exact and the interval cautious, so the test rules out the other sign.
            low, high = (max(low, 0), high) if change > 0 else (low, min(high, 0))
        finding.interval = min(low, change), max(high, change)
        return finding

    def _test(
        self, means: PairedMeans, level: float, is_tag: bool
    ) -> tuple[float, tuple[float, float]]:
        """Return the p-value and the interval that allow for how the measure was watched."""
        alpha, looks, differences = self._rules.alpha, self._experiment.looks, means.differences
        watched = SHARES if self._experiment.watches_passed else (PREFERENCE,)
        if looks == "once" or means.name not in watched:
            return _p_value(means), _interval(means, alpha)
        wins = int((differences < 0).sum()), int((differences > 0).sum())
        if looks == "until stopped":
            net_wins = Counter(differences.tolist())
            return sequential.p_value(*wins), sequential.net_interval(net_wins, alpha)
        # No tag was watched, so at the end each gets the usual test.
        p_value = _p_value(means) if is_tag else sequential.final_p_value(*wins, level)
        return p_value, _interval(means, alpha)


def _finding_from_means(
    means: PairedMeans, p_value: float, interval: tuple[float, float]
) -> Finding:
    differences = means.differences
    change = float(differences.mean())
    if abs(change) <= ROUNDING * abs(differences).max():
        change = 0.0
    return Finding(
        name=means.name,
        a=float(means.a.mean()),
        b=float(means.b.mean()),
        change=change,
        interval=interval,
        p_value=p_value,
        better=None,
        observations=len(differences),
        trials=(int(means.counts_a.sum()), int(means.counts_b.sum())),
        variance=float(differences.var()) if means.name in SHARES else UNSET,
    )


def _finding_from_labels(estimate: Estimate) -> Finding:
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


def _least_p(measured: _Measured) -> float:
    """Return the p-value that a measure would have if its differences all went one way."""
    if isinstance(measured, Estimate):
        return measured.least_p
    return math.ldexp(2, -int((measured.differences != 0).sum()))


def _p_value(means: PairedMeans) -> float:
    differences = means.differences
    p_value = significance.sign_flip_test(differences)
    is_uneven = means.counts_a != means.counts_b
    if not is_uneven.any():
        return p_value
    # With more trials on one side, that side shows a rare failure more often, so its differences
    # are lopsided. They must also stand out from a reshuffling of each input's trials.
    reshuffled = means.variances * (1 / means.counts_a + 1 / means.counts_b)
    variance = reshuffled[is_uneven].sum() + (differences[~is_uneven] ** 2).sum()
    return max(p_value, significance.normal_test(differences.sum(), variance))


def _interval(means: PairedMeans, alpha: float) -> tuple[float, float]:
    if means.name in SHARES:
        return significance.share_change_interval(means.differences, alpha)
    return significance.change_interval(means.differences, _largest_change(means) or 1, alpha)


def _largest_change(means: PairedMeans) -> float:
    """Return by how much one more input might differ between the sides."""
    import numpy as np

    values = np.concatenate([means.a, means.b])
    highest = float(values.max())
    if means.name not in RESOURCES:
        return highest - float(values.min()) or abs(highest)
    # A small suite may hold none of the costliest inputs. The next could exceed the largest seen
    # by as much as that exceeds the median.
    median = float(np.median(values)) or highest or 1
    factor = min(highest / median, _INPUTS_TO_SEE_A_TAIL / len(means.a))
    return highest * max(1, factor)
