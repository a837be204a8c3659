"""What `check`, `score`, `rank` and `calibrate` return and write."""

from typing import Literal

from msgspec import UNSET, UnsetType

from agency_eval.analysis.agreement import Agreement
from agency_eval.analysis.one_run import Reliability
from agency_eval.checks.check import CheckResult
from agency_eval.core.json_text import Stored
from agency_eval.judges.log import LogEntry
from agency_eval.judges.samples import Winner
from agency_eval.models.protocol import Usage
from agency_eval.results.rows import Row, failed_checks, table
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


class MetricMean(Stored):
    """One metric over a run. Each input counts once, however many trials it has."""

    name: str
    mean: float | None
    inputs: int
    """How many have a value."""
    problem: str | None = None
    """Why a trial has none, if any lacks it."""


class CheckReport(Stored, kw_only=True):
    """What `check` returns."""

    checks_version: Literal[1] = 1
    generated_at: str
    source: str
    passed: bool
    reliability: Reliability | UnsetType = UNSET
    metrics: list[MetricMean] | UnsetType = UNSET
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

    def rows(self) -> list[Row]:
        """Return a row for each input and trial, as `pandas.DataFrame` takes them."""
        return table(
            {
                "inputId": item.input_id,
                "trial": trial.trial,
                "passed": all(result.status == "passed" for result in trial.results),
                "checks": len(trial.results),
                "checksPassed": sum(result.status == "passed" for result in trial.results),
                "failedChecks": failed_checks(trial.results),
            }
            for item in self.per_input
            for trial in item.trials or [CheckedTrial(1, False, item.results)]
        )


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

    def rows(self) -> list[Row]:
        """Return a row for each input and trial, as `pandas.DataFrame` takes them."""
        return table(
            {
                "inputId": trial.input_id,
                "trial": trial.trial or 1,
                "task": trial.task,
                "goal": trial.goal,
                "status": trial.output.status,
                "response": trial.output.response,
                "score": trial.score,
                "note": trial.note,
                **{f"score:{found.name}": found.score for found in trial.criteria},
                **{f"reason:{found.name}": found.explanation for found in trial.criteria},
            }
            for item in self.per_input
            for trial in item.trials or [item]
        )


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

    def rows(self) -> list[Row]:
        """Return a row for each run, best first, as `pandas.DataFrame` takes them."""
        return [
            {
                "run": run.path,
                "rating": run.rating,
                "ratingLow": run.interval[0],
                "ratingHigh": run.interval[1],
                "wins": run.wins,
                "losses": run.losses,
                "ties": run.ties,
                "aheadOfNext": run.ahead_of_next,
                "passRate": run.pass_rate,
                "costUsd": run.cost_usd,
                "durationMs": run.duration_ms,
            }
            for run in self.runs
        ]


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
    entries_a: list[LogEntry] = []
    entries_b: list[LogEntry] = []
    """These two are the same logs as data. They are empty if the labels gave only the text."""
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

    def rows(self) -> list[Row]:
        """Return a row for each pair and judge, as `pandas.DataFrame` takes them.

        A result of release 0.1 holds only the pairs that a judge got wrong.
        """
        if not self.per_pair:
            return [
                {"inputId": miss.id, "judge": judge.judge, "label": miss.label}
                | _judged_cells(
                    miss.label, JudgedLabel(miss.winner, miss.confidence, miss.reasoning)
                )
                for judge in self.judges
                for miss in judge.wrong
            ]
        return [
            {
                "inputId": pair.id,
                "judge": judge.judge,
                "label": pair.label,
                **_judged_cells(pair.label, verdict),
                "task": pair.task,
                "goal": pair.goal,
                "responseA": pair.a,
                "responseB": pair.b,
            }
            for pair in self.per_pair
            for judge, verdict in zip(self.judges, pair.verdicts, strict=True)
        ]


def _judged_cells(label: Winner, verdict: JudgedLabel | None) -> Row:
    return {
        "winner": verdict.winner if verdict else None,
        "agrees": verdict.winner == label if verdict else None,
        "confidence": verdict.confidence if verdict else None,
        "reasoning": verdict.reasoning if verdict else None,
    }
