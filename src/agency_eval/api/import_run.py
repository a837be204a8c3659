"""`agency eval import`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import msgspec

from agency_eval.core.columns import ColumnOptions, named_columns
from agency_eval.core.files import StrPath
from agency_eval.imports.sources import read_source
from agency_eval.imports.writing import write_runs
from agency_eval.runs.layout import RunSummary
from agency_eval.runs.reading import find_suite
from agency_eval.runs.writing import (
    check_unused,
)
from agency_eval.suites.loading import load_suite


def import_run(
    source: StrPath,
    out: StrPath,
    *,
    goal: str | None = None,
    inputs: StrPath | None = None,
    response_column: str | None = None,
    trial_column: str | None = None,
    system_column: str | None = None,
    score_columns: Sequence[str] = (),
    **columns: Unpack[ColumnOptions],
) -> RunSummary:
    """Make a run from tables, chats, OTLP JSON traces, Inspect's logs or promptfoo's output.

    Several systems get a run each, named `out` with "-1", "-2" and so on. The first is returned,
    with the rest as its `others`.

    Args:
        source: A file of results, or a folder of them.
        out: The run directory to make.
        goal: The goal of results that get none from `inputs` or from their own row.
        inputs: A suite to take goals, checks and tags from, by id or by task.
        response_column, trial_column, columns: The fields' names or dotted paths, where they are
            not the usual ones.
        system_column: A field for each of whose values a run is made.
        score_columns: Fields that hold a verdict, or a number of which more is better.

    Example:
        import_run("old.csv", "runs/old", goal="Answer the question.")
    """
    for name in columns.keys() - ColumnOptions.__optional_keys__:
        raise TypeError(f"import_run() got an unexpected keyword argument {name!r}")
    check_unused(Path(out), "Choose another --out.")
    inputs = inputs and find_suite(inputs, Path(out).parent)
    suite = load_suite(inputs, named_columns(columns), goal=goal, lenient=True) if inputs else []
    own = {"response_column": response_column, "trial_column": trial_column}
    named = named_columns({**columns, **own, "system_column": system_column})
    scores = [score_columns] if isinstance(score_columns, str) else score_columns
    results = read_source(source, named, scores)
    first, *others = write_runs(results, source, Path(out), suite, goal)
    return msgspec.structs.replace(first, others=others or msgspec.UNSET)
