"""Scores that another tool gave, and that came with an import."""

from agency_eval.checks.check import MissingData, Subject
from agency_eval.checks.resources import RESOURCES

RESERVED_NAMES = ("preference", "passed", *RESOURCES)


def score_measure(name: str) -> str:
    """Name the metric of a score, apart from the measures that every trial has."""
    return f"{name} score" if name in RESERVED_NAMES else name


def score_passed(name: str, subject: Subject) -> str | None:
    return (
        None if score_value(score_measure(name), subject) >= 1 else "the imported score is a fail"
    )


def score_value(measure: str, subject: Subject) -> float:
    """Return an imported score as a number. Raises MissingData if the trial has none."""
    reported = subject.transcript.record.reported
    for name, value in reported.scores.items() if reported else ():
        if score_measure(name) == measure:
            return float(value)
    raise MissingData("no such score was imported")
