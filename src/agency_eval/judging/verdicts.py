"""The files that `judge` writes. docs/formats.md describes them."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from agency_eval.checks.check import CheckResult
from agency_eval.judging.samples import Band, Sample, Winner
from agency_eval.models.protocol import Usage
from agency_eval.runs.reading import Status
from agency_eval.stats.significance import Conclusion

Reason = Literal[
    "in one run only",
    "never run",
    "no goal",
    "task differs",
    "goal differs",
    "files lost",
    "judge failed",
    "not reached",
]
FailIf = Literal["worse", "not-better"]


class Stored(msgspec.Struct, rename="camel"):
    """Base of the types in result files, whose keys are camelCase."""


class PairSide(Stored):
    path: str
    response: str | None
    truncated: bool | UnsetType = UNSET


class PairDetails(Stored):
    judge: str
    score: int | float
    samples: list[Sample]
    usage: Usage


class PairVerdict(Stored, kw_only=True):
    verdict_version: Literal[1] = 1
    goal: str
    inputs: tuple[PairSide, PairSide]
    winner: Winner
    confidence: Band | int
    """A number only in verdicts that Agency wrote."""
    reasoning: str
    generated_at: str
    details: PairDetails | None = None


class Side(Stored, kw_only=True):
    path: str | UnsetType = UNSET
    status: Status
    response: str | None = None
    truncated: bool | UnsetType = UNSET
    error_message: str | UnsetType = UNSET
    checks: list[CheckResult] | UnsetType = UNSET


class InputVerdict(Stored, kw_only=True):
    input_id: str
    task: str | None = None
    goal: str
    expected: str | UnsetType = UNSET
    inputs: tuple[Side, Side]
    winner: Winner
    confidence: int | float
    reasoning: str
    unjudgeable: bool | UnsetType = UNSET
    samples: list[Sample]
    generated_at: str

    def counted_as(self, confidence_threshold: float) -> Winner:
        return self.winner if self.confidence >= confidence_threshold else "tie"


class Policy(Stored):
    samples: int
    confidence_threshold: int
    margin_threshold: int
    position_bias: Literal["swap", "none"]


class NotCounted(Stored):
    input_id: str
    reason: Reason
    detail: str | UnsetType = UNSET

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason


class Regression(Stored):
    """B failed where A succeeded, or a check did. `check` is None for the agent itself."""

    input_id: str
    check: str | None
    detail: str

    def __str__(self) -> str:
        return f"{self.check or 'B failed'}: {self.detail}"


class RunTotals(Stored, kw_only=True):
    """Over the inputs that both runs finished. An amount is None if it was not recorded."""

    path: str
    name: str
    inputs: int
    failures: int
    checks: int
    checks_passed: int
    cost_usd: float | None
    tokens: float | None
    tool_calls: int
    duration_ms: float | None


class Diagnostics(Stored, kw_only=True):
    """Signs that the judge is being fooled. `warnings` words those that matter."""

    order_disagreement: float | None = None
    longer_win_rate: float | None = None
    length_adjusted_win_rate_b: float | None = None
    most_repeated_response: tuple[int, int] = (0, 0)
    truncated_responses: int = 0
    warnings: list[str] = []


class Evidence(Stored):
    """What the conclusion rests on, with repeats of one task counted once."""

    alpha: float
    observations: int
    wins_a: int
    wins_b: int
    inputs_to_settle: int | None


class Gate(Stored):
    fail_if: FailIf
    passed: bool
    reasons: list[str]


class SuiteVerdict(Stored, kw_only=True):
    """The fields from `judge` to `runs` are ours; a verdict that Agency wrote has none of them."""

    verdict_version: Literal[2] = 2
    generated_at: str
    policy: Policy
    wins_a: int
    wins_b: int
    ties: int
    winner: Winner | None
    """None when the judge was needed and gave no verdict."""
    judge: str | None = None
    usage: Usage | None = None
    complete: bool = True
    stopped: str | None = None
    """Why the job ended before its time, if it did."""
    conclusion: Conclusion | None = None
    evidence: Evidence | None = None
    gate: Gate | None = None
    regressions: list[Regression] = []
    diagnostics: Diagnostics = msgspec.field(default_factory=Diagnostics)
    not_counted: list[NotCounted] = []
    runs: tuple[RunTotals, RunTotals] | None = None
    per_input: list[InputVerdict]

    def regressions_by_input(self) -> dict[str, list[str]]:
        causes: dict[str, list[str]] = {}
        for found in self.regressions:
            causes.setdefault(found.input_id, []).append(str(found))
        return causes
