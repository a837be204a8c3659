"""Checks from a file, a suite or a Python list, refused early if they can't work."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.checks.check import Check
from agency_eval.core import json_text
from agency_eval.core.documents import convert, read_document
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside
from agency_eval.core.python_files import import_file, split_reference

CheckLike = Check | Mapping[str, Any] | Callable[..., object]


def load_checks(source: StrPath | Iterable[CheckLike]) -> list[Check]:
    if not isinstance(source, str | os.PathLike):
        return parse_checks(list(source), "checks", Path())
    document = read_document(source)
    if isinstance(document, dict) and "inputs" in document:
        raise InputError(f"{source}: this is a suite. Pass it as --inputs.")
    if isinstance(document, dict) and "checks" in document:
        document = document["checks"]
    return parse_checks(document, str(source), Path(source).parent)


def parse_checks(items: Any, place: str, folder: Path) -> list[Check]:
    """`folder` is where the files of Python checks are looked for."""
    if not isinstance(items, list):
        raise InputError(f'{place}: checks must be a list, like [{{"contains": "Delhi"}}].')
    return [_parse(item, f"{place}, check {n}", folder) for n, item in enumerate(items, 1)]


def _parse(item: Any, place: str, folder: Path) -> Check:
    if callable(item):
        return Check(python=item)
    check = item if isinstance(item, Check) else convert(item, Check, place)
    try:
        if check.json_schema is not UNSET:
            schema_validator(json_text.encode(check.json_schema))
        if isinstance(check.python, str):
            file, function = split_reference(check.python)
            path = (folder / file).resolve()
            # Relative to the project where possible, so that it holds in another checkout.
            shown = os.path.relpath(path) if is_inside(path, ".") else path
            check = msgspec.structs.replace(check, python=f"{shown}:{function or 'check'}")
            python_function(check.python)
    except ValueError as error:
        raise InputError(f"{place}: {error}. Fix that check.") from None
    return check


@functools.lru_cache(maxsize=256)
def schema_validator(schema_text: bytes) -> Any:
    import jsonschema
    import referencing

    schema = json_text.decode(schema_text)
    try:
        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        kind.check_schema(schema)
    except (jsonschema.SchemaError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"not a JSON Schema: {getattr(error, 'message', error)}") from None
    # With an empty registry, a `$ref` is never fetched from the network.
    return kind(schema, registry=referencing.Registry())


def python_function(reference: str) -> Callable[..., object]:
    file, name = split_reference(reference)
    if not os.path.isfile(file):
        raise ValueError(f"no file {file}; a Python check is written FILE.py:FUNCTION")
    function = getattr(_module(os.path.abspath(file), os.stat(file).st_mtime_ns), name or "", None)
    if not callable(function):
        raise ValueError(f"{file} has no function {name!r}")
    return function  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=256)
def _module(path: str, _modified: int) -> object:
    try:
        return import_file(Path(path))
    except (Exception, SystemExit) as error:
        raise ValueError(f"{path} can't be imported: {type(error).__name__}: {error}") from None
