"""The failures that make B worse with no comparison: of a critical check, or of a new input."""

from collections.abc import Sequence

import msgspec

from agency_eval.analysis.measurements import MeasuredInput, MeasuredTrial
from agency_eval.analysis.regressions import Regression


class Failures(msgspec.Struct):
    critical: list[Regression]
    critical_on_a: list[Regression]
    """A's failures of the critical checks that B failed."""
    new_inputs: list[Regression]
    """The inputs that only B has, and of which it failed every trial."""


def find_failures(inputs: Sequence[MeasuredInput]) -> Failures:
    failures = Failures([], [], [])
    for item in inputs:
        a, b = item.all_trials()
        failures.critical += _critical_failures(item, b, ("failed", "unknown"))
        failures.critical_on_a += _critical_failures(item, a, ("failed",))
        if item.is_new and b and all(trial.status == "failed" for trial in b):
            failures.new_inputs.append(Regression(item.input_id, None, b[0].error or "", True))
    checks = {failure.check for failure in failures.critical}
    failures.critical_on_a = [found for found in failures.critical_on_a if found.check in checks]
    return failures


def _critical_failures(
    item: MeasuredInput, trials: list[MeasuredTrial], statuses: tuple[str, ...]
) -> list[Regression]:
    """Return the first failure of each critical check."""
    failures: dict[str, Regression] = {}
    for trial in trials:
        for result in trial.checks:
            if result.critical and result.status in statuses and result.check not in failures:
                failures[result.check] = Regression(
                    item.input_id, result.check, result.detail, True
                )
    return list(failures.values())
