"""Telling the kinds of source apart."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from agency_eval.core.columns import Roles, field_at
from agency_eval.core.documents import read_document
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_start
from agency_eval.core.folders import holds_runs
from agency_eval.core.formats import format_suffix
from agency_eval.core.messages import listed, notice
from agency_eval.core.tables import DOCUMENT_SUFFIXES, ROW_SUFFIXES, read_rows, rows_in
from agency_eval.imports.from_atif import files_named_by, from_atif, is_atif
from agency_eval.imports.from_harbor import RESULT, from_harbor, trial_folders
from agency_eval.imports.from_inspect import from_inspect
from agency_eval.imports.from_otlp import from_otlp
from agency_eval.imports.from_promptfoo import (
    from_promptfoo,
    is_promptfoo_result,
    promptfoo_results,
)
from agency_eval.imports.from_rows import from_rows, result_roles
from agency_eval.imports.imported import Imported

_OTLP_START = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"(resourceSpans|batches)"')
_INSPECT_START = re.compile(rb'\s*\{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval"')
_PROMPTFOO_KEYS = ("providers", "defaultTest", "tests.0.vars")
_INDEXES = ("logs.json", "listing.json", "eval-set.json")
"""Inspect keeps these beside its logs."""


def read_source(
    path: StrPath, named: Mapping[str, str], scores: Sequence[str]
) -> Iterator[Imported]:
    """Read the results of a file, or of each file in a folder.

    `named` is the field that the user named for each role, and `scores` those that hold scores.
    """
    roles = result_roles(named)
    source = Path(path)
    folder = source.parent if source.name == RESULT and source.is_file() else source
    if trials := trial_folders(folder):
        yield from from_harbor(trials)
        return
    for file in _files_in(source) if os.path.isdir(path) else [path]:
        yield from _read_file(file, roles, scores)


def _read_file(file: StrPath, roles: Roles, scores: Sequence[str]) -> Iterator[Imported]:
    start = read_start(file)
    suffix = format_suffix(file)
    if suffix == ".eval" or _INSPECT_START.match(start):
        return from_inspect(file)
    if _OTLP_START.match(start):
        return from_otlp(file)
    if suffix in DOCUMENT_SUFFIXES:
        return _read_whole_document(file, roles, scores)
    rows = read_rows(file, [*roles.headers, *scores])
    first = next(rows, None)
    if first is None:
        return iter(())
    rows = itertools.chain([first], rows)
    if is_promptfoo_result(first[1]):
        return from_promptfoo(file, [row for _, row in rows])
    if is_atif(first[1]):
        return (from_atif(place, row, Path(file).parent) for place, row in rows)
    return from_rows(rows, roles, scores)


def _read_whole_document(file: StrPath, roles: Roles, scores: Sequence[str]) -> Iterator[Imported]:
    document = read_document(file)
    if isinstance(document, dict) and document.keys() >= {"eval", "samples", "status"}:
        return from_inspect(file)
    if results := promptfoo_results(document):
        return from_promptfoo(file, results)
    rows = rows_in(file, document)
    if is_atif(document) or is_atif(field_at(document, "0")):
        return (from_atif(place, row, Path(file).parent) for place, row in rows)
    if field_at(document, "skill_name") or any(field_at(document, key) for key in _PROMPTFOO_KEYS):
        raise InputError(f"{file}: is a suite, and holds no results. Pass it to `run` as --inputs.")
    return from_rows(rows, roles, scores)


def _files_in(folder: Path) -> list[Path]:
    if holds_runs(folder):
        raise InputError(f"{folder}: holds runs already, which need no import. Name them directly.")
    found = sorted(path for path in folder.rglob("*") if path.is_file())
    shown = [
        p for p in found if not any(x.startswith((".", "~$")) for x in p.relative_to(folder).parts)
    ]
    suffixes = {*ROW_SUFFIXES, *DOCUMENT_SUFFIXES, ".eval"} - {".txt"}
    files = [
        path for path in shown if path.suffix.lower() in suffixes and path.name not in _INDEXES
    ]
    if skipped := sorted(path.name for path in set(shown) - set(files)):
        notice(f"{folder}: skipped {listed(skipped, 5)}.")
    later_parts = {part for file in files for part in _parts_named_by(file)}
    return [file for file in files if file not in later_parts]


def _parts_named_by(file: Path) -> list[Path]:
    if format_suffix(file) != ".json" or b'"ATIF-' not in read_start(file):
        return []
    document = read_document(file)
    return files_named_by(file, document) if is_atif(document) else []
