"""Checks and metrics from a file, a suite or a Python list, refused early if they can't work."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.checks.check import Check, Command, Metric
from agency_eval.checks.python import anchored
from agency_eval.checks.scores import RESERVED_NAMES
from agency_eval.core import json_text
from agency_eval.core.documents import convert, read_document
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside

CheckLike = Check | Mapping[str, Any] | Callable[..., object]


def load_checks(source: StrPath | Iterable[CheckLike]) -> list[Check]:
    """Read checks from a JSON or YAML file, or validate those of a Python list."""
    if not isinstance(source, str | os.PathLike):
        return parse_checks(list(source), "checks", Path())
    document = read_document(source)
    if isinstance(document, dict) and "inputs" in document:
        raise InputError(f"{source}: this is a suite. Pass it as --inputs.")
    if isinstance(document, dict) and "checks" in document:
        document = document["checks"]
    return parse_checks(document, str(source), Path(source).parent)


def parse_checks(items: Any, place: str, folder: Path) -> list[Check]:
    """Validate a list of checks. The files of Python checks are looked for in `folder`."""
    if not isinstance(items, list):
        raise InputError(f'{place}: checks must be a list, like [{{"contains": "Delhi"}}].')
    return [_parse(item, f"{place}, check {n}", folder) for n, item in enumerate(items, 1)]


def parse_metrics(metrics: list[Metric], place: str, folder: Path) -> list[Metric]:
    """Validate a suite's metrics, whose files are looked for in `folder`."""
    taken, parsed = set(RESERVED_NAMES), []
    for number, metric in enumerate(metrics, 1):
        try:
            if metric.name in taken:
                raise ValueError(f"the name {metric.name!r} is already a measure's")
            if metric.python is None:
                raise ValueError("it needs `python`, as FILE.py:FUNCTION")
            taken.add(metric.name)
            reference = anchored(metric.python, folder, metric.name)
        except ValueError as error:
            raise InputError(f"{place}, metric {number}: {error}. Fix that metric.") from None
        parsed.append(msgspec.structs.replace(metric, python=reference))
    return parsed


def _parse(item: Any, place: str, folder: Path) -> Check:
    if callable(item):
        return Check(python=item)
    check = item if isinstance(item, Check) else convert(item, Check, place)
    try:
        if check.json_schema is not UNSET:
            schema_validator(json_text.encode(check.json_schema))
        if isinstance(check.python, str):
            check = msgspec.structs.replace(check, python=anchored(check.python, folder, "check"))
        if isinstance(check.command, Command) and check.command.files:
            check = msgspec.structs.replace(check, command=_anchored(check.command, folder))
    except ValueError as error:
        raise InputError(f"{place}: {error}. Fix that check.") from None
    return check


def _anchored(command: Command, folder: Path) -> Command:
    files = (folder / (command.files or "")).resolve()
    if not files.is_dir():
        raise ValueError(f"`files` names no folder: {command.files}, relative to this file")
    shown = os.path.relpath(files) if is_inside(files, ".") else str(files)
    return msgspec.structs.replace(command, files=shown)


@functools.lru_cache(maxsize=256)
def schema_validator(schema_text: bytes) -> Any:
    """Compile a JSON Schema, or raise ValueError."""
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
