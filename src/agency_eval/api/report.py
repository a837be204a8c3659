"""`agency eval report`."""

import os
from collections.abc import Iterable
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_atomic
from agency_eval.engine.result_paths import check_result_path
from agency_eval.reports.summaries import summarise
from agency_eval.results.loading import Result, load_result
from agency_eval.runs.reading import find_run

_SUFFIXES = (".html", ".htm", ".md", ".markdown", ".xml", ".csv")


def check_report_path(out: StrPath, sources: Iterable[object]) -> None:
    if Path(out).suffix.lower() not in _SUFFIXES:
        raise InputError(
            f"{out}: a report's format follows its extension. End it in .html, .md, .xml or .csv."
        )
    check_result_path(out, sources)


def report(
    result: Result | StrPath,
    out: StrPath,
    *,
    labels: StrPath | None = None,
    runs_dir: StrPath | None = None,
) -> Path:
    """Write a result, or one run, as a report, and return its path. It calls no judge.

    Args:
        result: A result, the JSON file that holds one, or a run's directory or id.
        out: Where to write. Its extension chooses HTML, Markdown, JUnit XML or CSV.
        labels: Labelled pairs, with which a verdict is concluded again. See `apply_labels`.
        runs_dir: Where to look for a run that is named by its id. The default is "runs".

    Example:
        report("old.vs.new.verdict.json", "report.html")
    """
    near = ""
    if isinstance(result, str | os.PathLike):
        result = find_run(result, runs_dir)
        near = folder_of(result)
    check_report_path(out, [result, labels])
    if labels is not None:
        from agency_eval.api.apply_labels import apply_labels

        result = apply_labels(result, labels)
    elif isinstance(result, str | os.PathLike):
        result = result_in(result)
    write_report(result, out, near)
    return Path(out)


def result_in(path: StrPath) -> Result:
    """Read a result's file, or describe a run."""
    if not os.path.isdir(path):
        return load_result(path)
    from agency_eval.api.overview import overview

    return overview(path)


def folder_of(path: StrPath) -> str:
    """Return where else to look for the runs of the result at `path`."""
    return "" if os.path.isdir(path) else os.path.dirname(path)


def write_report(result: Result, out: StrPath, near: str) -> None:
    """Write a report in the format of its extension. The runs are looked for in `near` too."""
    suffix = Path(out).suffix.lower()
    if suffix == ".csv":
        from agency_eval.reports.csv_table import csv_table

        write_atomic(out, csv_table(result.rows()))
    elif suffix == ".xml":
        from agency_eval.reports.junit import junit_xml

        write_atomic(out, junit_xml(result, summarise(result)))
    elif suffix in (".md", ".markdown"):
        from agency_eval.reports.markdown import markdown

        write_atomic(out, markdown(summarise(result)).encode())
    else:
        from agency_eval.reports.html import html_page

        write_atomic(out, html_page(result, summarise(result), near))
