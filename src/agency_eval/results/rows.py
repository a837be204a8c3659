"""What the results' `rows()` share. A row is flat, so a list of them is a table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from agency_eval.analysis.measurements import MeasuredInput, MeasuredTrial, Measurement, Missing
from agency_eval.checks.check import CheckResult
from agency_eval.checks.resources import RESOURCES
from agency_eval.judges.samples import winner_by

Row = dict[str, str | float | bool | None]
SUITE_COLUMNS = [
    *("tags", "task", "goal", "winner", "confidence", "reasoning", "label"),
    *("notCounted", "regression", "extra"),
    *(
        name + letter
        for name in ("status", "passed", "response", "error", "failedChecks")
        for letter in "AB"
    ),
]
"""The columns that every row of a suite's verdict has, after its input and its trial."""


def table(rows: Iterable[Row]) -> list[Row]:
    """Give every row every column, with None where it has no value."""
    found = list(rows)
    blank: Row = dict.fromkeys(column for row in found for column in row)
    return [blank | row for row in found]


def failed_checks(results: Sequence[CheckResult]) -> str | None:
    """Put the checks that did not pass in one cell, a line for each."""
    return "\n".join(f"{r.check}: {r.detail}" for r in results if r.status != "passed") or None


def measure_cells(values: Mapping[str, Measurement]) -> Row:
    """Make a cell for each amount and metric. A metric's name is marked, so it hides no other."""
    return {
        name if name in RESOURCES else f"metric:{name}": None if isinstance(v, Missing) else v
        for name, v in values.items()
    }


def measured_rows(item: MeasuredInput) -> Iterator[tuple[int, Row]]:
    """Yield each trial's number, and what was measured of it on both sides."""
    extra = {a.trial for a, _ in item.extra}
    sides = [
        {trial.trial: trial for trial in (*planned, *(pair[side] for pair in item.extra))}
        for side, planned in enumerate((item.a, item.b))
    ]
    pairs = {pair.trial: pair for pair in item.pairs}
    for number in sorted(sides[0].keys() | sides[1].keys()):
        row: Row = {"tags": ", ".join(item.tags) or None, "extra": number in extra}
        for letter, trials in zip("AB", sides, strict=True):
            row |= _trial_cells(trials[number], letter) if number in trials else {}
        if pair := pairs.get(number):
            skip = "skip" if pair.is_skipped else None
            row["label"] = winner_by(-sum(pair.labels)) if pair.labels else skip
            row["notCounted"] = (
                pair.preference.reason if isinstance(pair.preference, Missing) else None
            )
        yield number, row


def _trial_cells(trial: MeasuredTrial, letter: str) -> Row:
    cells: Row = {
        "status": trial.status,
        "passed": trial.passed(is_baseline=letter == "A"),
        "error": trial.error,
        "failedChecks": failed_checks(trial.checks),
    }
    return {name + letter: value for name, value in (cells | measure_cells(trial.values)).items()}
