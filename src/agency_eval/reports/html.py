"""A result as one HTML page that opens offline and requests nothing."""

import base64
import hashlib
from collections.abc import Iterator
from importlib import resources

import jinja2

from agency_eval.core import json_text
from agency_eval.core.folders import REPORT_MARK
from agency_eval.core.messages import counted
from agency_eval.reports.entries import Listing
from agency_eval.reports.first_screen import first_screen
from agency_eval.reports.key_removal import KeyRemover
from agency_eval.reports.listings import listing_of
from agency_eval.reports.media import PageFiles
from agency_eval.reports.packing import fit, packs_of
from agency_eval.reports.summary import Summary
from agency_eval.results.loading import Result

_LIBRARIES = {"diff.min.js": "diff.LICENSE", "marked.umd.js": "marked.LICENSE"}
# They share one scope, and each uses at its top level only what those before it define.
_SCRIPTS = (
    *("dom.js", "data.js", "address.js", "search.js", "differences.js", "markdown.js", "text.js"),
    *("media.js", "transcript.js", "input.js", "list.js", "label.js", "main.js"),
)
_STYLES = ("base.css", "overview.css", "input.css")
_DATA_MARK = b"<!--data-->"
_FILES_NOTE = "To keep this report small, it lacks {} of later inputs. The runs hold them all."
_CUT_NOTE = (
    "To keep this report small, tool results are cut short on the last {:,} inputs of the list. "
    "The runs hold them whole."
)


def html_page(result: Result, summary: Summary, near: str) -> Iterator[bytes]:
    """Yield the page's bytes. The runs are looked for in `near` too, if they have moved."""
    listing, remove_keys = listing_of(result, near), KeyRemover()
    summary.warnings += listing.notes
    files = PageFiles(remove_keys)
    packs = list(packs_of(map(files.marked, listing.details), remove_keys))
    if files.left_out:
        summary.warnings.append(_FILES_NOTE.format(counted(files.left_out, "file")))
    index = _index(listing, remove_keys)
    frame = _frame(result, summary, len(listing.rows))
    fit(packs, len(index) + len(frame) + files.size)
    if cut := sum(pack.count for pack in packs if pack.is_cut):
        summary.warnings.append(_CUT_NOTE.format(cut))
        frame = _frame(result, summary, len(listing.rows))
    before, _, after = frame.partition(_DATA_MARK)
    yield before + index
    yield from (pack.element() for pack in packs)
    yield from files.elements()
    yield after


def _index(listing: Listing, remove_keys: KeyRemover) -> bytes:
    used = {name for row in listing.rows for name in row.filters}
    index = {
        "rows": listing.rows,
        "filters": [name for name in listing.filters if name in used],
        "sides": listing.sides,
        "offers": listing.offers,
        "offerable": listing.offerable,
    }
    # With no "<" left, nothing in the data can end its script element.
    data = remove_keys.json(index).replace(b"<", b"\\u003c")
    return b'<script id="index" type="application/json">' + data + b"</script>\n"


def _frame(result: Result, summary: Summary, inputs: int) -> bytes:
    """Render all of the page but its data."""
    libraries = (
        f"/*\n{_asset(f'vendor/{licence}')}*/\n{_asset(f'vendor/{build}')};"
        for build, licence in _LIBRARIES.items()
    )
    script = "\n".join(['"use strict";', *libraries, *map(_asset, _SCRIPTS)])
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.get_template("report.html").render(
        mark=REPORT_MARK,
        summary=summary,
        screen=first_screen(result, summary, has_inputs=inputs > 0),
        generated_at=result.generated_at,
        inputs=inputs,
        style="\n".join(map(_asset, _STYLES)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return json_text.well_formed(page).encode()


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("page", name).read_text(encoding="utf-8")
