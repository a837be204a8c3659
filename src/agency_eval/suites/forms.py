"""The forms of a suite on disk, each reduced to a stream of entries."""

import difflib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.documents import read_document, read_json_lines
from agency_eval.core.errors import InputError
from agency_eval.core.limits import MAX_SUITE_BYTES, MEGABYTE
from agency_eval.core.tables import TABLE_SUFFIXES, column_key, read_table

LINES_SUFFIXES = (".jsonl", ".ndjson")
_DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")
_COLUMNS = (
    "id",
    "task",
    "input",
    "goal",
    "expected",
    "files",
    "timeoutSec",
    "metadata",
    "checks",
    "tags",
    "category",
    "turns",
    "user",
)
_MISSPELT = _COLUMNS[: _COLUMNS.index("tags")]
"""The columns that a similar name is taken to be a typo of."""
_JSON_COLUMNS = ("timeoutSec", "metadata", "checks", "turns", "user")
_OURS_IF_JSON = {"turns": "[", "user": "{"}
"""Columns that may as well be the user's own, such as a count of turns or a person's name."""
_SUITE_SUFFIXES = (*_DOCUMENT_SUFFIXES, *LINES_SUFFIXES, ".csv", ".tsv")


class Entry(msgspec.Struct):
    place: str
    fields: Any
    folder: Path
    """What the entry's paths are relative to."""


def read_entries(source: Path) -> tuple[dict[str, Any], Iterable[Entry]]:
    """Return the keys that stand beside a suite's `inputs`, and its entries."""
    if source.is_dir():
        return _read_directory(source)
    if not source.exists():
        raise InputError(f"{source}: no such file or directory. Check the path.")
    if source.stat().st_size > MAX_SUITE_BYTES:
        raise InputError(
            f"{source}: larger than {MAX_SUITE_BYTES // MEGABYTE} MB. Split the suite."
        )
    suffix, folder = source.suffix.lower(), source.parent
    if suffix in LINES_SUFFIXES:
        return {}, (Entry(place, fields, folder) for place, fields in read_json_lines(source))
    if suffix in TABLE_SUFFIXES:
        return {}, _read_rows(source)
    if suffix not in _DOCUMENT_SUFFIXES:
        raise InputError(
            f"{source}: a suite is .json, .jsonl, .yaml or .csv. Save it as one of those."
        )
    document = read_document(source)
    if (
        isinstance(document, dict)
        and document.keys() & {"task", "input", "turns", "user"}
        and not _is_suite(document)
    ):
        return {}, [Entry(str(source), document, folder)]
    settings = document if isinstance(document, dict) else {"inputs": document}
    if not isinstance(items := settings.pop("inputs", None), list):
        raise InputError(
            f'{source}: expected {{"inputs": [...]}} or a list of inputs. Add the list.'
        )
    return settings, (
        Entry(f"{source}, input {n}", item, folder) for n, item in enumerate(items, 1)
    )


def suite_paths(source: Path) -> list[Path]:
    """List the files and folders that hold a suite, and so its expected answers."""
    if not source.is_dir() or (source / "test.json").is_file():
        return [source]
    tests, files = _parts(source)
    return tests + files


def _parts(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the folders with a test.json, and the files that may be a suite or an input."""
    children = sorted(child for child in folder.iterdir() if not child.name.startswith("."))
    tests = [child for child in children if (child / "test.json").is_file()]
    return tests, [c for c in children if c.suffix.lower() in _SUITE_SUFFIXES and c.is_file()]


def _is_suite(document: Any) -> bool:
    return isinstance(document, dict) and (
        "inputs" in document or isinstance(document.get("input"), list)
    )


def _read_directory(source: Path) -> tuple[dict[str, Any], Iterable[Entry]]:
    if (source / "test.json").is_file():
        return {}, [_read_test(source)]
    tests, files = _parts(source)
    if tests and not files:
        return {}, map(_read_test, tests)
    if len(files) == 1 and not tests:
        return read_entries(files[0])
    documents = {
        file: read_document(file) for file in files if file.suffix.lower() in _DOCUMENT_SUFFIXES
    }
    if tests or len(documents) < len(files) or any(map(_is_suite, documents.values())):
        raise InputError(
            f"{source}: mixes forms. Keep one suite file, one-input .json files, or folders with a "
            "test.json; or name the file."
        )
    return {}, [Entry(str(file), document, source) for file, document in documents.items()]


def _read_test(folder: Path) -> Entry:
    fields = read_document(folder / "test.json")
    if isinstance(fields, dict):
        fields.setdefault("id", folder.resolve().name)
        if (folder / "files").is_dir():
            fields.setdefault("files", "files")
    return Entry(str(folder / "test.json"), fields, folder)


def _read_rows(source: Path) -> Iterator[Entry]:
    """Read a CSV suite. A column that is not ours becomes metadata, unless it looks like a typo."""
    accepted = set(_COLUMNS)
    for place, row in read_table(source, _COLUMNS):
        for name in row.keys() - accepted:
            absent = [column for column in _MISSPELT if column not in row]
            if close := difflib.get_close_matches(column_key(name), absent, n=1, cutoff=0.75):
                raise InputError(f"{source}: unknown column {name!r}. Did you mean {close[0]!r}?")
            accepted.add(name)
        cells = {name: cell.strip() for name, cell in row.items() if cell.strip()}
        ours = [name for name in _COLUMNS if name in cells]
        fields: dict[str, Any] = {
            name: cells.pop(name)
            for name in ours
            if cells[name].startswith(_OURS_IF_JSON.get(name, ""))
        }
        for name in fields.keys() & _JSON_COLUMNS:
            try:
                fields[name] = json_text.decode(fields[name])
                json_text.check_nesting(fields[name])
            except ValueError:
                raise InputError(
                    f"{place}: {name} holds {fields[name]!r:.60}, which is not JSON. "
                    "Write a number as 1.5, and checks as a JSON list."
                ) from None
        if cells and isinstance(metadata := fields.setdefault("metadata", {}), dict):
            metadata.update(cells)
        yield Entry(place, fields, source.parent)
