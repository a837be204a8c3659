"""One run by itself, as `report RUN` shows it and `list` gives it a line."""

from typing import Any, Literal

from agency_eval.analysis.measurements import Measurement
from agency_eval.core.json_text import Stored
from agency_eval.results.rows import Row, failed_checks, measure_cells, table
from agency_eval.results.verdicts import Side


class TrialOverview(Side, kw_only=True):
    """One trial: its status, response, error and checks, and in `path` its record."""

    trial: int
    passed: bool | None
    """Whether it finished and passed every check. None if it is lost, or awaits a judge."""
    values: dict[str, Measurement] = {}
    """Each metric, and each amount that it used, by name."""


class InputOverview(Stored, kw_only=True):
    """One input of a run, with every trial that it was to have."""

    input_id: str
    task: str | None
    goal: str | None
    expected: str | None
    tags: list[str]
    trials: list[TrialOverview]


class RunOverview(Stored, kw_only=True):
    """What a run is, and how it fared. Making it calls no judge."""

    overview_version: Literal[1] = 1
    generated_at: str
    path: str
    """The run's directory."""
    name: str
    started_at: str | None
    """In ISO 8601. This and the next two are None where the run doesn't say."""
    agent: str | None
    commit: str | None
    has_uncommitted_changes: bool
    params: dict[str, Any]
    pass_rate: float | None
    """The share of trials that passed, with every input weighing one. None without checks."""
    finish_rate: float | None = None
    """Without checks, the share that finished."""
    cost_usd: float | None
    """The sum over the trials that recorded a cost. None if none did."""
    per_input: list[InputOverview]

    @property
    def trials(self) -> list[TrialOverview]:
        """Every trial of every input."""
        return [trial for item in self.per_input for trial in item.trials]

    @property
    def has_checks(self) -> bool:
        return any(trial.checks for trial in self.trials)

    def __post_init__(self) -> None:
        if self.finish_rate is None and not self.has_checks:  # Release 0.2 called it a pass rate.
            self.finish_rate = self.pass_rate

    def rows(self) -> list[Row]:
        """Return a row for each input and trial, as `pandas.DataFrame` takes them."""
        return table(
            {
                "inputId": item.input_id,
                "trial": trial.trial,
                "tags": ", ".join(item.tags) or None,
                "task": item.task,
                "goal": item.goal,
                "expected": item.expected,
                "status": trial.status,
                "passed": trial.passed,
                "response": trial.response,
                "error": trial.error_message or None,
                "failedChecks": failed_checks(trial.checks or []),
                **measure_cells(trial.values),
                "path": trial.path or None,
            }
            for item in self.per_input
            for trial in item.trials
        )
