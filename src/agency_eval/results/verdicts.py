"""The files that `judge` writes. docs/formats.md describes them."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from agency_eval.analysis.decision import Decision
from agency_eval.analysis.diagnostics import Diagnostics
from agency_eval.analysis.findings import Finding, TagFindings
from agency_eval.analysis.gate import Gate
from agency_eval.analysis.measurements import Experiment, MeasuredInput, Rules
from agency_eval.analysis.regressions import Regression, Suspect
from agency_eval.checks.check import CheckResult
from agency_eval.core.json_text import Stored
from agency_eval.core.settings import Show
from agency_eval.judges.samples import Band, Sample, Winner, counted_winner
from agency_eval.models.protocol import Usage
from agency_eval.results.rows import SUITE_COLUMNS, Row, failed_checks, measured_rows, table

Reason = Literal[
    "in one run only",
    "never run",
    "no goal",
    "task differs",
    "goal differs",
    "files lost",
    "output truncated",
    "not seen",
    "judge failed",
    "not reached",
]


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
    """What `judge` returns for two records."""

    verdict_version: Literal[1] = 1
    goal: str
    inputs: tuple[PairSide, PairSide]
    winner: Winner
    confidence: Band | int
    """A number only in verdicts that Agency wrote."""
    reasoning: str
    generated_at: str
    details: PairDetails | None = None

    def rows(self) -> list[Row]:
        """Return its one row, as `pandas.DataFrame` takes it."""
        a, b = self.inputs
        return [
            {
                "pathA": a.path,
                "pathB": b.path,
                "goal": self.goal,
                "winner": self.winner,
                "confidence": self.confidence,
                "reasoning": self.reasoning,
                "responseA": a.response,
                "responseB": b.response,
            }
        ]


class Side(Stored, kw_only=True):
    """How one trial ended, and what it answered."""

    path: str | UnsetType = UNSET
    status: Literal["ok", "failed", "missing"]
    response: str | None = None
    truncated: bool | UnsetType = UNSET
    error_message: str | UnsetType = UNSET
    checks: list[CheckResult] | UnsetType = UNSET


class InputVerdict(Stored, kw_only=True):
    """The judge's verdict on one input, or in its `trials` on one pair of trials."""

    input_id: str
    trial: int | UnsetType = UNSET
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
    trials: "list[InputVerdict] | UnsetType" = UNSET
    """The verdict on each pair, where there are several. The rest then shows a typical pair."""

    def counted_as(self, confidence_threshold: float) -> Winner:
        return counted_winner(self.winner, self.confidence, confidence_threshold)


class Policy(Stored):
    samples: int
    confidence_threshold: int
    margin_threshold: int
    position_bias: Literal["swap", "none"]


class NotCounted(Stored):
    """An input on which there is no verdict of the judge's, and why."""

    input_id: str
    reason: Reason
    detail: str | UnsetType = UNSET

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason


class UnjudgedTrial(Stored):
    """The task and both responses of a trial that has no verdict to hold them."""

    input_id: str
    trial: int
    task: str | None
    goal: str | None
    responses: tuple[str | None, str | None]


class RunTotals(Stored, kw_only=True):
    """One run's sums over the inputs that both finished. None is an amount not recorded."""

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


class Spend(Stored, kw_only=True):
    """The trials that `compare` ran on both sides together, and their recorded cost."""

    trials: int
    extra_trials: int
    """Those among them that were follow-ups."""
    reused_trials: int
    fixed_trials: int
    """How many it would have taken to try every input as often as the most tried one."""
    agent_cost_usd: float | None
    """What was paid, and so without the cost of shared replies."""
    user_cost_usd: float | None
    # These are 0 unless replies could be shared.
    model_calls: int = 0
    shared_calls: int = 0
    saved_usd: float = 0
    paired_inputs: int = 0
    reached_inputs: int = 0
    """Those among them on which the sides differed, in a request, a response or a check."""


class CompareEstimate(Usage, kw_only=True):
    """What `compare` would spend: its judge's usage, and its agents' trials."""

    trials: int
    extra_trials_for_a_split: int
    """The most that it adds for each suspect."""


class Labels(Stored, kw_only=True):
    """The labels that made a verdict's `preference` the people's, and how the judge compares."""

    source: str
    labelled: int
    """How many inputs have a label."""
    skipped: int
    """How many were offered and got none. The interval allows for whatever they would show."""
    of: int
    """How many inputs could be labelled."""
    conflicts: int
    """How many pairs have labels that differ. Each counts once, as their mean."""
    is_random: bool
    """Whether the file records that its pairs were drawn at random."""
    judged: int
    """How many of the labelled pairs the judge gave a verdict on."""
    agreement: float | None
    """The share of those on which its verdict is the label. None if there are none."""
    weight: float
    """How far the judge's verdicts on the other inputs count, from 0 (not at all) to 1."""
    judge_preference: Finding | None
    """The finding that the judge alone gave, if it gave one."""


class SuiteVerdict(Stored, kw_only=True):
    """What `judge` returns for two runs. A verdict that Agency wrote lacks the optional fields."""

    verdict_version: Literal[2] = 2
    generated_at: str
    decision: Decision
    measures: list[Finding] = []
    by_tag: list[TagFindings] = []
    labels: Labels | UnsetType = UNSET
    """With labels, the `preference` findings, the decision and the gate are the people's. The
    counts of wins and `per_input` stay the judge's."""
    policy: Policy
    show: Show | UnsetType = UNSET
    show_budget: int | UnsetType = UNSET
    """These two say what the judge was shown. Where they are unset, it saw final responses."""
    wins_a: int
    wins_b: int
    ties: int
    winner: Winner | None
    """The side that won more inputs. None without a goal, or if the judge gave no verdict."""
    judge: str | None = None
    usage: Usage | None = None
    spend: Spend | UnsetType = UNSET
    notes: list[str] = []
    """What `compare` had to say of the two sides."""
    complete: bool = True
    stopped: str | None = None
    """Why the job ended before its time, if it did."""
    gate: Gate | None = None
    regressions: list[Regression] = []
    suspects: list[Suspect] = []
    """The counts behind each input that B may pass less often, the regressions among them."""
    diagnostics: Diagnostics = msgspec.field(default_factory=Diagnostics)
    not_counted: list[NotCounted] = []
    runs: tuple[RunTotals, RunTotals] | None = None
    per_input: list[InputVerdict]
    unjudged: list[UnjudgedTrial] = []
    rules: Rules = msgspec.field(default_factory=Rules)
    experiment: Experiment = msgspec.field(default_factory=Experiment)
    measurements: list[MeasuredInput] = []
    """With `rules` and `experiment`, all that the decision follows from."""

    def regressions_by_input(self) -> dict[str, list[str]]:
        """Return what failed on each regression and each suspect, after its counts."""
        causes = {suspect.input_id: [str(suspect)] for suspect in self.suspects}
        for found in self.regressions:
            causes.setdefault(found.input_id, []).append(str(found))
        return causes

    def rows(self) -> list[Row]:
        """Return a row for each input and trial, as `pandas.DataFrame` takes them.

        Trial n of A shares its row with trial n of B. `winner` is the judge's, with a win under
        the confidence threshold as a tie.
        """
        rows: dict[str, dict[int, Row]] = {}
        for item in self.measurements:
            rows[item.input_id] = dict(measured_rows(item))
        for verdict in (pair for item in self.per_input for pair in item.trials or [item]):
            row = rows.setdefault(verdict.input_id, {}).setdefault(verdict.trial or 1, {})
            row |= _judged_cells(verdict, self.policy.confidence_threshold)
        for told in self.unjudged:
            row = rows.setdefault(told.input_id, {}).setdefault(told.trial, {})
            a, b = told.responses
            row |= {"task": told.task, "goal": told.goal, "responseA": a, "responseB": b}
        for entry in self.not_counted:
            for row in rows.setdefault(entry.input_id, {1: {}}).values():
                row["notCounted"] = str(entry)
        broken = self.regressions_by_input()
        return table(
            {"inputId": input_id, "trial": trial, **dict.fromkeys(SUITE_COLUMNS)}
            | row
            | {"regression": "\n".join(broken.get(input_id, ())) or None}
            for input_id, trials in rows.items()
            for trial, row in sorted(trials.items())
        )


def _judged_cells(verdict: InputVerdict, confidence_threshold: int) -> Row:
    row: Row = {
        "task": verdict.task,
        "goal": verdict.goal,
        "winner": verdict.counted_as(confidence_threshold),
        "confidence": verdict.confidence,
        "reasoning": verdict.reasoning,
    }
    for letter, side in zip("AB", verdict.inputs, strict=True):
        row[f"status{letter}"], row[f"response{letter}"] = side.status, side.response
        row[f"error{letter}"] = side.error_message or None
        row[f"failedChecks{letter}"] = failed_checks(side.checks or [])
    return row
