"""The forms of a suite on disk, each reduced to a stream of entries."""

import itertools
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.core.documents import read_document
from agency_eval.core.errors import InputError
from agency_eval.core.files import read_text
from agency_eval.core.folders import holds_runs
from agency_eval.core.formats import WHAT_IS_READ, format_suffix, refuse_other_tools_files
from agency_eval.core.limits import MAX_SUITE_BYTES, MEGABYTE
from agency_eval.core.tables import (
    DOCUMENT_SUFFIXES,
    ROW_SUFFIXES,
    TABLE_SUFFIXES,
    list_key,
    read_json_rows,
    read_table,
)
from agency_eval.suites.promptfoo.config import files_of_tests, is_promptfoo, promptfoo_inputs
from agency_eval.suites.rows import warn_of_other_checks
from agency_eval.suites.skills import is_skills_evals, skill_inputs
from agency_eval.wire.messages import are_messages

_TASK_KEYS = ("task", "input", "turns", "user", "question", "prompt")
_SUITE_SUFFIXES = {*DOCUMENT_SUFFIXES, *ROW_SUFFIXES} - {".txt"}


class Entry(msgspec.Struct):
    place: str
    fields: Any
    folder: Path
    """What the entry's paths are relative to."""
    is_cells: bool = False
    """Whether its values are a table's, and so all text."""


def read_entries(source: Path, headers: Collection[str]) -> tuple[dict[str, Any], Iterable[Entry]]:
    """Return the keys that stand beside a suite's `inputs`, and its entries."""
    if source.is_dir():
        return _read_directory(source, headers)
    if not source.exists():
        raise InputError(f"{source}: no such file or directory. Check the path.")
    if source.stat().st_size > MAX_SUITE_BYTES:
        raise InputError(
            f"{source}: larger than {MAX_SUITE_BYTES // MEGABYTE} MB. Split the suite."
        )
    suffix, folder = format_suffix(source), source.parent
    if suffix in TABLE_SUFFIXES:
        return {}, (Entry(*row, folder, is_cells=True) for row in read_table(source, headers))
    if suffix in ROW_SUFFIXES:
        return {}, (Entry(*row, folder) for row in _json_lines_inputs(source))
    if suffix == ".eval":
        raise InputError(f"{source}: holds results. Import it, and pass that run as --inputs.")
    if suffix not in DOCUMENT_SUFFIXES:
        raise InputError(f"{source}: this kind of file is not read. {WHAT_IS_READ}")
    return _read_suite_document(source)


def _json_lines_inputs(source: Path) -> Iterable[tuple[str, Any]]:
    first = [row for _, row in itertools.islice(read_json_rows(source), 1)]
    if is_promptfoo(first):
        return promptfoo_inputs(source, [row for _, row in read_json_rows(source)])
    return read_json_rows(source)


def _read_suite_document(source: Path) -> tuple[dict[str, Any], Iterable[Entry]]:
    """Read a JSON or YAML file, which holds a suite, a list of inputs or one input."""
    folder = source.parent
    document = read_document(source)
    refuse_other_tools_files(source, document)
    if is_skills_evals(document):
        return {}, (Entry(*row, folder) for row in skill_inputs(source, document))
    if is_promptfoo(document):
        return {}, (Entry(*row, folder) for row in promptfoo_inputs(source, document))
    if not _is_suite(document) and (key := list_key(document)):
        document = _other_tools_inputs(document, key)
    elif isinstance(document, dict) and document.keys() & _TASK_KEYS and not _is_suite(document):
        return {}, [Entry(str(source), document, folder)]
    settings = document if isinstance(document, dict) else {"inputs": document}
    if not isinstance(items := settings.pop("inputs", None), list):
        raise InputError(
            f'{source}: expected {{"inputs": [...]}} or a list of inputs. Add the list.'
        )
    return settings, (
        Entry(f"{source}, input {n}", item, folder) for n, item in enumerate(items, 1)
    )


def _other_tools_inputs(document: dict[str, Any], key: str) -> list[Any]:
    if document.get("evaluators"):
        warn_of_other_checks("evaluators")
    for case in document[key] if key == "cases" else ():  # pydantic-evals has a name for an id.
        if isinstance(case, dict) and case.get("name") and "id" not in case:
            case["id"] = case.pop("name")
    rows: list[Any] = document[key]
    return rows


def suite_paths(source: Path) -> list[Path]:
    """List the files and folders that hold a suite, and so its expected answers."""
    if not source.is_dir() or (source / "test.json").is_file() or holds_runs(source):
        return [source, *_included_files(source)]
    tests, files = _parts(source)
    return tests + files


def _included_files(source: Path) -> list[Path]:
    """List the files from which a promptfoo config takes its tests."""
    if not source.is_file() or format_suffix(source) not in DOCUMENT_SUFFIXES:
        return []
    if not re.search(r"\b(providers|prompts|defaultTest|scenarios)\"?:", read_text(source)):
        return []  # This spares parsing a large suite again.
    document = read_document(source)
    return files_of_tests(source, document) if is_promptfoo(document) else []


def _parts(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the folders with a test.json, and the files that may be a suite or an input."""
    children = sorted(child for child in folder.iterdir() if not child.name.startswith("."))
    tests = [child for child in children if (child / "test.json").is_file()]
    return tests, [c for c in children if c.suffix.lower() in _SUITE_SUFFIXES and c.is_file()]


def _is_suite(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    misspelt = document.get("input")
    return "inputs" in document or (isinstance(misspelt, list) and not are_messages(misspelt))


def _read_directory(
    source: Path, headers: Collection[str]
) -> tuple[dict[str, Any], Iterable[Entry]]:
    if (source / "test.json").is_file():
        return {}, [_read_test(source)]
    tests, files = _parts(source)
    if tests and not files:
        return {}, map(_read_test, tests)
    if len(files) == 1 and not tests:
        return read_entries(files[0], headers)
    documents = {
        file: read_document(file) for file in files if file.suffix.lower() in DOCUMENT_SUFFIXES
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
