"""The people's preference, from labels on some inputs and the judge's verdicts on the rest.

This is prediction-powered inference with a tuned weight (PPI++): the judge's mean over all inputs,
times the weight, corrected by how far the labels are from that on the labelled ones. The judge can
narrow the interval, but can't bias it. docs/statistics.md gives the method.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import msgspec

from agency_eval.analysis import sequential, significance
from agency_eval.analysis.measurements import (
    PREFERENCE,
    Experiment,
    MeasuredInput,
    MeasuredPair,
    Missing,
)

FEWEST_LABELS = 10
"""With fewer, the judge gets no weight and no gate passes, unless there are no more to label."""
# A few labels can all agree with a judge that is often wrong. So the interval is never narrower
# than if this many had contradicted it.
_LEAST_CONTRADICTIONS = 4


class Estimate(msgspec.Struct, kw_only=True):
    """The people's preference over some observations. `a` and `b` are shares of the pairs."""

    name: str = PREFERENCE
    a: float
    b: float
    interval: tuple[float, float]
    p_value: float
    least_p: float
    """The p-value that it would have if everything went one way."""
    observations: int
    labels: int
    weight: float


class _Unit(msgspec.Struct):
    """An input that can be labelled. Its values go from -1 for A to 1 for B."""

    observation: int
    share: float
    """Of its observation's pairs, those that its label speaks for."""
    prediction: float
    """The judge's mean over those pairs."""
    label: float | None
    judged: float
    """The judge's verdict on the very pair that was offered."""
    is_skipped: bool


class _Test(msgspec.Struct):
    change: float
    interval: tuple[float, float]
    p_value: float


def estimate(
    observations: Iterable[Sequence[MeasuredInput]], alpha: float, experiment: Experiment
) -> Estimate | None:
    """Estimate the people's preference, or return None if it needs labels and has none.

    The inputs are as `for_people` gives them. The interval holds whatever the skips would show.
    """
    # Under `compare --stop-early`, the results decided how many inputs were run.
    was_stopped = experiment.watches_passed and experiment.looks == "until stopped"
    sample = _Observations(observations, alpha, was_stopped)
    labelled = [unit for unit in sample.units if unit.label is not None]
    if not sample.settled or (sample.units and not labelled):
        return None
    found = lowest = highest = sample.test(None)
    if any(unit.is_skipped for unit in sample.units):
        lowest, highest = sample.test(-1), sample.test(1)
    decisive = sum(unit.label != 0 for unit in labelled) + sum(map(bool, sample.settled))
    least_p = math.ldexp(2, -decisive)
    p_value = max(lowest.p_value, highest.p_value) if lowest.change * highest.change > 0 else 1
    change = min(1.0, max(-1.0, found.change))
    decided = max(abs(change), sample.decided_share())
    return Estimate(
        a=(decided - change) / 2,
        b=(decided + change) / 2,
        interval=(max(-1.0, lowest.interval[0]), min(1.0, highest.interval[1])),
        p_value=min(1.0, max(p_value, least_p)),
        least_p=least_p,
        observations=len(sample.settled),
        labels=len(labelled),
        weight=sample.weight,
    )


def for_people(item: MeasuredInput) -> MeasuredInput:
    """Keep in `preferences` what needs no opinion, such as a crash, and in `pairs` what does."""
    if not item.pairs:
        return item
    return msgspec.structs.replace(
        item,
        preferences=[pair.preference for pair in item.pairs if not pair.needs_opinion],
        pairs=[pair for pair in item.pairs if pair.needs_opinion],
    )


def prediction(pairs: Sequence[MeasuredPair]) -> float:
    """Return the judge's mean verdict. Where it gave none, it predicts a tie."""
    return fmean([0 if isinstance(pair.preference, Missing) else pair.preference for pair in pairs])


class _Observations:
    """Some observations, each as the part that is settled and the inputs that can be labelled."""

    def __init__(
        self, observations: Iterable[Sequence[MeasuredInput]], alpha: float, was_stopped: bool
    ) -> None:
        self._fixed_alpha, self._was_stopped = alpha, was_stopped
        self.settled: list[float] = []
        self.units: list[_Unit] = []
        self._settled_decided = 0.0
        for group in observations:
            known = [v for item in group for v in item.preferences if not isinstance(v, Missing)]
            if pairs := len(known) + sum(len(item.pairs) for item in group):
                self.units += _units(group, len(self.settled), pairs)
                self.settled.append(sum(known) / pairs)
                self._settled_decided += sum(map(abs, known)) / pairs
        self._open = sum(unit.share for unit in self.units)
        self.weight = self._tuned_weight()

    def decided_share(self) -> float:
        """Estimate the share of pairs that are not ties."""
        labelled = self._labelled(None)
        sizes, shares = [abs(y) for _, y in labelled], [unit.share for unit, _ in labelled]
        rate = fmean(sizes, shares) if labelled else 0
        return (self._settled_decided + self._open * rate) / len(self.settled)

    def test(self, skips_as: float | None) -> _Test:
        """Test the change from A to B, with every skip taken as this label, or else left out."""
        labelled = self._labelled(skips_as)
        if len(labelled) == len(self.units):
            return self._test_all(labelled)
        count, weight = len(self.settled), self.weight
        # As in every interval of a share here, one made-up label goes to each side.
        typical = sum(unit.share**2 for unit in self.units) / self._open
        shares = [unit.share / typical for unit, _ in labelled] + [1, 1]
        errors = [label - weight * unit.judged for unit, label in labelled] + [-1, 1]
        judged = sum(unit.share * unit.prediction for unit in self.units)
        base, open_share = (sum(self.settled) + weight * judged) / count, self._open / count
        change = base + open_share * fmean(errors[:-2], shares[:-2])
        correction = fmean(errors, shares)

        effective = sum(shares) ** 2 / sum(share**2 for share in shares)
        squares = sum((s * (e - correction)) ** 2 for s, e in zip(shares, errors, strict=True))
        squares = max(squares, _LEAST_CONTRADICTIONS * (1 + weight) ** 2)
        unlabelled = 1 - sum(unit.share for unit, _ in labelled) / self._open
        of_correction = unlabelled * squares / sum(shares) ** 2 * effective / (effective - 1)
        variance = open_share**2 * of_correction + self._spread(labelled) / count
        centre = base + open_share * correction
        p_value, interval = significance.student_test(
            centre, math.sqrt(variance), max(1, effective - 2), self._alpha(len(labelled))
        )
        return _Test(change, interval, self._p_value(p_value, len(labelled)))

    def _test_all(self, labelled: list[tuple[_Unit, float]]) -> _Test:
        """Test labels on every input just as a judge's verdicts on every input are tested."""
        import numpy as np

        values = np.array(self.settled)
        for unit, label in labelled:
            values[unit.observation] += unit.share * label
        values = values.round(12)
        return _Test(
            float(values.mean()),
            significance.share_change_interval(values, self._alpha(len(values))),
            self._p_value(significance.sign_flip_test(values), len(values)),
        )

    def _spread(self, labelled: list[tuple[_Unit, float]]) -> float:
        """Estimate the variance of the people's preference from one observation to another."""
        open_shares = dict.fromkeys((unit.observation for unit in self.units), 0.0)
        for unit in self.units:
            open_shares[unit.observation] += unit.share
        values = [
            self.settled[unit.observation] + open_shares[unit.observation] * label
            for unit, label in labelled
        ]
        weights = [unit.share / open_shares[unit.observation] for unit, _ in labelled]
        scale = len(open_shares) / sum(weights)
        known = [value for index, value in enumerate(self.settled) if index not in open_shares]
        values += [*known, -1, 1]
        weights = [weight * scale for weight in weights] + [1] * (len(known) + 2)
        mean = fmean(values, weights)
        return fmean([(value - mean) ** 2 for value in values], weights)

    def _tuned_weight(self) -> float:
        """Return the slope of the labels on the verdicts, which makes the interval narrowest."""
        labelled = self._labelled(None)
        if not FEWEST_LABELS <= len(labelled) < len(self.units):
            return 0.0
        largest = max(unit.share for unit, _ in labelled)
        rows = [((unit.share / largest) ** 2, unit.judged, label) for unit, label in labelled]
        mean = sum(w * x for w, x, _ in rows) / sum(w for w, _, _ in rows)
        together = sum(w * (x - mean) * y for w, x, y in rows)
        # The 2 keeps a judge that hardly varies from getting a weight by luck.
        slope = together / (sum(w * (x - mean) ** 2 for w, x, _ in rows) + 2)
        return round(min(1.0, max(0.0, slope)), 12)

    def _labelled(self, skips_as: float | None) -> list[tuple[_Unit, float]]:
        found = ((unit, skips_as if unit.is_skipped else unit.label) for unit in self.units)
        return [(unit, label) for unit, label in found if label is not None]

    def _alpha(self, count: int) -> float:
        alpha = self._fixed_alpha
        return sequential.level_at_any_stop(alpha, count) if self._was_stopped else alpha

    def _p_value(self, p_value: float, count: int) -> float:
        return sequential.p_value_at_any_stop(p_value, count) if self._was_stopped else p_value


def _units(group: Sequence[MeasuredInput], observation: int, pairs: int) -> Iterator[_Unit]:
    for item in (item for item in group if item.pairs):
        labelled = [pair for pair in item.pairs if pair.labels]
        offered = labelled or [pair for pair in item.pairs if pair.is_skipped]
        yield _Unit(
            observation,
            share=len(item.pairs) / pairs,
            prediction=prediction(item.pairs),
            label=fmean([fmean(pair.labels) for pair in labelled]) if labelled else None,
            judged=prediction(offered) if offered else 0,
            is_skipped=bool(offered) and not labelled,
        )
