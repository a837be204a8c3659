"""A result as one HTML page that opens offline and requests nothing."""

import base64
import hashlib
import re
from collections.abc import Iterator
from importlib import resources

import jinja2

from agency_eval.core import json_text
from agency_eval.core.folders import REPORT_MARK
from agency_eval.core.messages import confidence_level
from agency_eval.reports.cards import cards
from agency_eval.reports.summaries import run_labels
from agency_eval.reports.summary import Summary
from agency_eval.results.kinds import Ranking
from agency_eval.results.loading import Result
from agency_eval.results.verdicts import SuiteVerdict

_SCRIPTS = ("dom.js", "diff.js", "card.js", "list.js", "label.js")
_CARDS_MARK = "<!--cards-->"


def html_page(result: Result, summary: Summary, near: str) -> Iterator[bytes]:
    """Yield the page's bytes. The runs are looked for in `near` too, if they have moved."""
    script = '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    suite = result if isinstance(result, SuiteVerdict) else None
    ranking = result if isinstance(result, Ranking) and result.observations else None
    entries = cards(result, near)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(_asset("report.html")).render(
        mark=REPORT_MARK,
        summary=summary,
        headline=re.split(r"(?<=[.:]) |(?= \()", summary.lead[0], maxsplit=1)[0],
        generated_at=result.generated_at,
        suite=suite,
        ranking=ranking,
        ranked=list(zip(run_labels(ranking), ranking.runs, strict=True)) if ranking else [],
        level=confidence_level,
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
