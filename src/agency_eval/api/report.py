"""`agency eval report`."""

import os
from collections.abc import Iterable
from pathlib import Path

from agency_eval.api.driver import check_result_path
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_atomic
from agency_eval.reports.summaries import summarise
from agency_eval.results.loading import Result, load_result

_SUFFIXES = (".html", ".htm", ".md", ".markdown", ".xml")


def check_report_path(out: StrPath, sources: Iterable[object]) -> None:
    if Path(out).suffix.lower() not in _SUFFIXES:
        raise InputError(
            f"{out}: a report's format follows its extension. End it in .html, .md or .xml."
        )
    check_result_path(out, sources)


def report(result: Result | StrPath, out: StrPath) -> Path:
    """Write a result as a report, and return its path.

    Args:
        result: A result, or the JSON file that holds one.
        out: Where to write. Its extension chooses HTML, Markdown or JUnit XML.

    Example:
        report("old.vs.new.verdict.json", "report.html")
    """
    check_report_path(out, [result])
    near = ""
    if isinstance(result, str | os.PathLike):
        near, result = os.path.dirname(result), load_result(result)
    summary, suffix = summarise(result), Path(out).suffix.lower()
    if suffix == ".xml":
        from agency_eval.reports.junit import junit_xml

        write_atomic(out, junit_xml(result, summary))
    elif suffix in (".md", ".markdown"):
        from agency_eval.reports.markdown import markdown

        write_atomic(out, markdown(summary).encode())
    else:
        from agency_eval.reports.html import html_page

        write_atomic(out, html_page(result, summary, near))
    return Path(out)
