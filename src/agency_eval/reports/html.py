"""A result as one HTML page that opens offline and requests nothing."""

import base64
import hashlib
from collections.abc import Iterator
from importlib import resources

import jinja2

from agency_eval.core import json_text
from agency_eval.judging.ranking import Ranking
from agency_eval.judging.verdicts import SuiteVerdict
from agency_eval.reports.cards import cards
from agency_eval.reports.results import Result
from agency_eval.reports.summaries.rank import run_labels
from agency_eval.reports.summary import Summary, level
from agency_eval.runs.file_sets import REPORT_MARK

_SCRIPTS = ("dom.js", "diff.js", "card.js", "list.js", "label.js")
_CARDS_MARK = "<!--cards-->"


def html_page(result: Result, summary: Summary, near: str) -> Iterator[bytes]:
    """`near` is a folder in which to look for the runs, if they aren't where the result says."""
    script = '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    suite = result if isinstance(result, SuiteVerdict) else None
    ranking = result if isinstance(result, Ranking) and result.observations else None
    entries = cards(result, near)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(_asset("report.html")).render(
        mark=REPORT_MARK,
        summary=summary,
        generated_at=result.generated_at,
        suite=suite,
        ranking=ranking,
        ranked=list(zip(run_labels(ranking), ranking.runs, strict=True)) if ranking else [],
        level=level,
        has_cards=bool(entries),
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    before, _, after = json_text.well_formed(page).encode().partition(_CARDS_MARK.encode())
    yield before + b"["
    for index, card in enumerate(entries):
        # With no "<" left, nothing in the data can end its script element.
        yield (b",\n" if index else b"") + json_text.encode(card).replace(b"<", b"\\u003c")
    yield b"]" + after


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("page", name).read_text(encoding="utf-8")
