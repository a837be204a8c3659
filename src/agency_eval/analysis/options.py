"""The options of the decision and the gate, which `judge`, `compare` and `report` share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agency_eval.analysis.measurements import FailIf, Rules
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.errors import InputError
from agency_eval.core.messages import nearest_hint
from agency_eval.core.options import NO_PAIRS, Heading, Options, option


@dataclass(frozen=True, kw_only=True)
class GateOptions(Options):
    heading = Heading.DECISION
    fail_if: FailIf | None = option(
        None,
        "Exit 1 if B is worse in any way; or unless it is better; or unless it is shown to be "
        "within --tolerance of A. Exit 3 if that can't be told.",
    )
    tolerance: float | None = option(
        None, "The loss that not-as-good must rule out.", metavar="POINTS"
    )

    def check_gate(self) -> None:
        """Raise InputError unless these options make a gate, or none."""
        if (self.fail_if == "not-as-good") != (self.tolerance is not None):
            raise InputError(
                "--fail-if not-as-good and --tolerance go together. Give both, as in "
                "--tolerance 5 for a loss of five points."
            )
        if self.tolerance is not None and not 0 < self.tolerance <= 100:
            raise InputError(
                "--tolerance is in percentage points. Give a number above 0, up to 100."
            )


@dataclass(frozen=True, kw_only=True)
class DecisionOptions(GateOptions):
    max_increase: Mapping[str, float] = option(
        NO_PAIRS,
        "B is worse if its costUsd, tokens, durationMs or toolCalls rises by more than this, and "
        "by more than chance.",
        metavar="NAME=PERCENT",
        checked_as=Mapping[str, Any],
    )
    allow_regressions: int | None = option(
        None, "B is worse if more than N inputs broke, whatever chance could explain.", metavar="N"
    )
    stop_early: bool = option(False, "Stop as soon as the answer is known.")
    seed: int = option(0, "For the inputs' order.")

    def rules(self, alpha: float) -> Rules:
        """Check these options, and return them as the rules of a decision."""
        self.check_gate()
        if self.allow_regressions is not None and self.allow_regressions < 0:
            raise InputError("--allow-regressions takes a count of 0 or more.")
        for name, percent in self.max_increase.items():
            if name not in RESOURCES:
                hint = nearest_hint(name, list(RESOURCES))
                raise InputError(f"--max-increase {name}: no such amount. {hint}")
            if not (isinstance(percent, int | float) and 0 <= percent < math.inf):
                raise InputError(f"--max-increase {name}: give a percentage, as in {name}=20.")
        return Rules(
            alpha=alpha,
            fail_if=self.fail_if,
            tolerance=self.tolerance,
            max_increase=dict(self.max_increase),
            allow_regressions=self.allow_regressions,
            stop_early=self.stop_early,
        )
