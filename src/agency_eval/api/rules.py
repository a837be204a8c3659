"""The options of the decision and the gate, which `judge`, `compare` and `report` share."""

import math
from collections.abc import Mapping
from typing import get_args

from agency_eval.analysis.measurements import FailIf, Rules
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.errors import InputError
from agency_eval.core.messages import nearest_hint


def make_rules(
    stop_early: bool | None = None,
    fail_if: FailIf | None = None,
    tolerance: float | None = None,
    max_increase: Mapping[str, float] | None = None,
    allow_regressions: int | None = None,
) -> Rules:
    """Check the options of the decision and the gate."""
    if fail_if not in (None, *get_args(FailIf)):
        raise InputError(f"--fail-if {fail_if}: use worse, not-better or not-as-good.")
    if (fail_if == "not-as-good") != (tolerance is not None):
        raise InputError(
            "--fail-if not-as-good and --tolerance go together. Give both, as in --tolerance 5 "
            "for a loss of five points."
        )
    if tolerance is not None and not 0 < tolerance <= 100:
        raise InputError("--tolerance is in percentage points. Give a number above 0, up to 100.")
    if allow_regressions is not None and allow_regressions < 0:
        raise InputError("--allow-regressions takes a count of 0 or more.")
    for name, percent in (max_increase or {}).items():
        if name not in RESOURCES:
            hint = nearest_hint(name, list(RESOURCES))
            raise InputError(f"--max-increase {name}: no such amount. {hint}")
        if not (isinstance(percent, int | float) and 0 <= percent < math.inf):
            raise InputError(f"--max-increase {name}: give a percentage, as in {name}=20.")
    return Rules(
        fail_if=fail_if,
        tolerance=tolerance,
        max_increase=dict(max_increase or {}),
        allow_regressions=allow_regressions,
        looks="until stopped" if stop_early else "once",
    )
