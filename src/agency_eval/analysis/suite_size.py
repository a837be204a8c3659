"""How large a suite would have to be to show a small change, from the noise that was seen."""

import math
import statistics
from collections.abc import Sequence

import msgspec
from msgspec import UNSET

from agency_eval.analysis.findings import Finding
from agency_eval.analysis.measurements import SHARES

SMALL_CHANGE = 0.05
_POWER = 0.8
_MOST_TRIALS_TO_ADVISE = 30


class SuiteSize(msgspec.Struct):
    """Two ways to a suite that would show a small change four times in five."""

    inputs: int
    """With as many trials as now."""
    trials: int | None
    """With the present inputs. None if they are too few for any number."""


def size_to_settle(findings: Sequence[Finding], alpha: float) -> SuiteSize | None:
    """Return what the noisiest share needs, or None if the suite is large enough already."""
    shares = [f for f in findings if f.name in SHARES and f.variance is not UNSET]
    if not shares:
        return None
    finding = max(shares, key=lambda share: share.variance or 0)
    normal = statistics.NormalDist()
    inputs_per_variance = (
        (normal.inv_cdf(1 - alpha / 2) + normal.inv_cdf(_POWER)) / SMALL_CHANGE
    ) ** 2
    # The change adds a variance of its own, which is largest if it falls on whole inputs.
    noise, of_change = finding.variance or 0, SMALL_CHANGE * (1 - SMALL_CHANGE)
    inputs = inputs_per_variance * (noise + of_change)
    if inputs <= finding.observations:
        return None

    size = SuiteSize(_rounded_up(inputs), None)
    noise_allowed = finding.observations / inputs_per_variance - of_change
    if noise_allowed > 0:
        trials_now = min(finding.trials) / finding.observations
        trials = math.ceil(trials_now * noise / noise_allowed)
        size.trials = trials if trials <= _MOST_TRIALS_TO_ADVISE else None
    return size


def _rounded_up(number: float) -> int:
    """Round up to two significant digits."""
    unit: int = 10 ** max(0, math.floor(math.log10(number)) - 1)
    return math.ceil(number / unit) * unit
