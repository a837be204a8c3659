"""Files that people write by hand: JSON, JSON Lines or YAML, and the keys in them."""

import re
from collections.abc import Iterator
from json import JSONDecodeError
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import UTF_16_MARKS, StrPath, read_lines, read_start, read_text
from agency_eval.core.limits import MAX_SUITE_BYTES
from agency_eval.core.messages import nearest_hint

S = TypeVar("S", bound=msgspec.Struct)


def read_document(path: StrPath) -> Any:
    """Parse a file as YAML if its name says so, and otherwise as JSON."""
    text = read_text(path, MAX_SUITE_BYTES)
    try:
        if Path(path).suffix.lower() in (".yaml", ".yml"):
            from agency_eval.core.yaml_text import parse_yaml

            return parse_yaml(text)
        value = json_text.decode(text)
        json_text.check_nesting(value)
        return value
    except ValueError as error:
        line = f", line {error.lineno}" if isinstance(error, JSONDecodeError) else ""
        raise InputError(f"{path}{line}: can't be read: {_cause(error)}. Fix the file.") from None


def read_json_lines(path: StrPath) -> Iterator[tuple[str, Any]]:
    """Yield each line's location, for error messages, and its parsed value."""
    lines: Iterator[tuple[int, bytes]] = read_lines(path)
    if read_start(path).startswith(UTF_16_MARKS):
        lines = enumerate(read_text(path, MAX_SUITE_BYTES).encode().split(b"\n"), 1)
    for number, line in lines:
        place = f"{path}, line {number}"
        try:
            value = json_text.decode(line)
            json_text.check_nesting(value)
        except ValueError as error:
            if not line.decode("utf-8-sig", "replace").strip():
                continue
            raise InputError(
                f"{place}: not JSON: {_cause(error)}. Write one JSON object a line."
            ) from None
        yield place, value


def _cause(error: ValueError) -> str:
    if not isinstance(error, JSONDecodeError):
        return str(error)
    found = error.doc[max(0, error.pos - 1) : error.pos + 20]
    return f"{error.msg.removesuffix(' at')} at {repr(found) if found.strip() else 'the end'}"


def convert(value: Any, kind: type[S], place: str) -> S:
    """Convert `value` to a struct. The error for an unknown key suggests the nearest one."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        unknown = re.match(r"Object contains unknown field `(.*?)`", str(error), re.S)
        if unknown is None:
            raise InputError(f"{place}: {error}. Fix that value.") from None
        known = _keys(msgspec.inspect.type_info(kind), nested=" - at " in str(error))
        hint = nearest_hint(unknown[1], list(dict.fromkeys(known)))
        raise InputError(f"{place}: unknown key {unknown[1]!r}. {hint}") from None


def _keys(info: msgspec.inspect.Type, nested: bool) -> Iterator[str]:
    if isinstance(info, msgspec.inspect.StructType):
        for field in info.fields:
            yield from _keys(field.type, nested=False) if nested else [field.encode_name]
    elif isinstance(info, msgspec.inspect.UnionType):
        for member in info.types:
            yield from _keys(member, nested)
    elif isinstance(info, msgspec.inspect.ListType):
        yield from _keys(info.item_type, nested)
    elif isinstance(info, msgspec.inspect.Metadata):
        yield from _keys(info.type, nested)
