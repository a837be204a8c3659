"""`agency eval import`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import msgspec

from agency_eval.core.files import StrPath
from agency_eval.core.options import Heading, argument, option, path_option, takes
from agency_eval.imports.sources import read_source
from agency_eval.imports.writing import write_runs
from agency_eval.runs.layout import RunSummary
from agency_eval.runs.reading import find_suite
from agency_eval.runs.writing import check_unused
from agency_eval.suites.loading import load_suite
from agency_eval.suites.options import ColumnOptions


@dataclass(frozen=True)
class ImportOptions(ColumnOptions):
    source: StrPath = argument("A file of results, or a folder of them.")
    out: StrPath = argument("The run directory to make.")
    _: KW_ONLY
    goal: str | None = option(
        None, "The goal for results that have none.", metavar="TEXT", heading=Heading.READING
    )
    inputs: StrPath | None = path_option(
        None,
        "Take goals and checks from this suite, by id or by task.",
        "SUITE",
        heading=Heading.READING,
    )
    response_column: str | None = option(None, "The field of the response.", metavar="NAME")
    trial_column: str | None = option(
        None, "The field that tells an input's tries apart.", metavar="NAME"
    )
    system_column: str | None = option(
        None, "Make a run for each value of this field.", metavar="NAME"
    )
    score_columns: Sequence[str] = option(
        (),
        "A field with a verdict, or a number of which more is better.",
        flag="--score-column",
        metavar="NAME",
    )

    def result_columns(self) -> dict[str, str]:
        """Return the field that is named for each role in the results."""
        own = {
            "response": self.response_column,
            "trial": self.trial_column,
            "system": self.system_column,
        }
        return self.columns() | {role: field for role, field in own.items() if field}


@takes(ImportOptions)
def import_run(options: ImportOptions) -> RunSummary:
    """Make a run from tables, chats, OTLP traces, or Inspect's, Harbor's or promptfoo's results.

    Several systems get a run each, named `out` with "-1", "-2" and so on. The first is returned,
    with the rest as its `others`.

    Example:
        import_run("old.csv", "runs/old", goal="Answer the question.")
    """
    out, goal = Path(options.out), options.goal
    check_unused(out, "Choose another --out.")
    suite = []
    if options.inputs:
        path = find_suite(options.inputs, out.parent)
        suite = load_suite(path, options.columns(), goal=goal, lenient=True)
    results = read_source(options.source, options.result_columns(), options.score_columns)
    first, *others = write_runs(results, options.source, out, suite, goal)
    return msgspec.structs.replace(first, others=others or msgspec.UNSET)
