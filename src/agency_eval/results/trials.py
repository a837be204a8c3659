"""A measured trial in the two forms in which results store it."""

from msgspec import UNSET

from agency_eval.analysis.measurements import MeasuredTrial
from agency_eval.core.messages import first_line
from agency_eval.results.verdicts import Side
from agency_eval.runs.trial import Trial


def measurements_of(trial: Trial) -> MeasuredTrial:
    """Return all that a decision needs to know of a trial."""
    error = first_line(trial.error) or None
    outages = tuple(outage.status for outage in trial.outages)
    return MeasuredTrial(
        trial.number, trial.status, error, trial.checks, trial.values, trial.failure, outages
    )


def side_of(trial: Trial) -> Side:
    """Return how a trial ended, and what it answered."""
    return Side(
        path=trial.path or UNSET,
        status=trial.status,
        response=trial.response,
        truncated=trial.is_truncated or UNSET,
        error_message=UNSET if trial.error is None else trial.error,
        checks=trial.checks or UNSET,
    )
