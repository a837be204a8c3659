"""What `check`, `score`, `rank` and `calibrate` return and write."""

from typing import Literal

from msgspec import UNSET, UnsetType

from agency_eval.analysis.agreement import Agreement
from agency_eval.analysis.one_run import Reliability
from agency_eval.checks.check import CheckResult
from agency_eval.core.json_text import Stored
from agency_eval.judges.samples import Winner
from agency_eval.models.protocol import Usage
from agency_eval.results.verdicts import Side


class CheckedTrial(Stored):
    trial: int
    passed: bool
    results: list[CheckResult]


class CheckedInput(Stored):
    """One input's results. With several trials, `results` are those of the first that failed."""

    input_id: str
    results: list[CheckResult]
    pass_rate: float | UnsetType = UNSET
    trials: list[CheckedTrial] | UnsetType = UNSET


class CheckReport(Stored, kw_only=True):
    """What `check` returns."""

    checks_version: Literal[1] = 1
    generated_at: str
    source: str
    passed: bool
    reliability: Reliability | UnsetType = UNSET
    judge: str | UnsetType = UNSET
    """This and the next two are there only for `meets` checks."""
    usage: Usage | UnsetType = UNSET
    stopped: str | UnsetType = UNSET
    per_input: list[CheckedInput]

    def statuses(self) -> set[str]:
        """Return each status that a check has in any trial."""
        later = (trial.results for item in self.per_input for trial in item.trials or ())
        every = [*later, *(item.results for item in self.per_input)]
        return {result.status for results in every for result in results}


class CriterionScore(Stored):
    name: str
    weight: float
    score: float
    explanation: str


class ScoredInput(Stored, kw_only=True):
    """The score of one input, or in its `trials` of one trial."""

    input_id: str
    trial: int | UnsetType = UNSET
    task: str | None
    goal: str
    output: Side
    score: float | None = None
    """None when it could not be scored, and `note` says why."""
    note: str | None = None
    criteria: list[CriterionScore] = []
    trials: "list[ScoredInput] | UnsetType" = UNSET
    """Where there are several, `score` is their mean, and the rest shows the worst of them."""


class ScoreReport(Stored, kw_only=True):
    """What `score` returns."""

    scores_version: Literal[1] = 1
    generated_at: str
    source: str
    judge: str
    usage: Usage
    stopped: str | None
    judge_failures: list[str]
    complete: bool
    mean: float | None
    interval: tuple[float, float] | None
    alpha: float
    min_score: float | None
    passed: bool | None
    """Whether the mean reaches `min_score` even with each unscored input as 0."""
    per_input: list[ScoredInput]


class RankedRun(Stored, kw_only=True):
    path: str
    rating: float
    interval: tuple[float, float]
    wins: int
    losses: int
    ties: int
    ahead_of_next: bool | None
    """Whether it can be told apart from the run below it. None for the last."""
    ahead_of_all: bool | None = None
    """Whether it is shown to be better than every other run."""
    pass_rate: float | None = None
    cost_usd: float | None = None
    duration_ms: float | None = None
    """These three are means for a trial, or None where they are unknown."""


class Ranking(Stored, kw_only=True):
    """What `rank` returns."""

    ranking_version: Literal[1] = 1
    generated_at: str
    judge: str
    usage: Usage
    stopped: str | None
    complete: bool
    alpha: float
    observations: int
    runs: list[RankedRun]
    """Best first."""
    not_counted: dict[str, int]
    """How many comparisons were left out, by reason."""
    judge_failures: list[str]
    not_compared: dict[str, str] = {}
    """Why a measure can't be compared between these runs."""


class JudgeCalibration(Agreement, kw_only=True):
    """One judge's agreement with the labels, and what measuring it took."""

    judge: str
    usage: Usage
    stopped: str | None
    failed: dict[str, str]


class JudgedLabel(Stored):
    """One judge's verdict on a labelled pair. A win under the confidence threshold is a tie."""

    winner: Winner
    confidence: float
    reasoning: str


class CalibrationPair(Stored, kw_only=True):
    """One labelled pair, as the judges were shown it, and what each made of it."""

    id: str
    task: str | None
    goal: str
    expected: str | None
    a: str | None
    b: str | None
    """These two are the final responses."""
    log_a: str | None = None
    log_b: str | None = None
    """These two are what the judges were shown of the turns, tool calls and changed files."""
    label: Winner
    verdicts: list[JudgedLabel | None]
    """In the order of the calibration's `judges`. None where one failed, or stopped before it."""


class Calibration(Stored, kw_only=True):
    """What `calibrate` returns."""

    calibration_version: Literal[1] = 1
    generated_at: str
    source: str
    pairs: int
    alpha: float
    judges: list[JudgeCalibration]
    skipped: int = 0
    """How many rows of the file were passed over as skips."""
    per_pair: list[CalibrationPair] = []
    """Empty in a result of release 0.1."""
