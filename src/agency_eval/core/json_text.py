"""JSON in and out, including the half surrogate pairs that JSON allows and msgspec does not."""

import json
import math
import os
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from agency_eval.core.limits import MAX_NESTING

T = TypeVar("T")

_TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
_ITEMS_A_PART = 200
_encoder = msgspec.json.Encoder()


class Stored(msgspec.Struct, rename="camel"):
    """Base of the types that are written to result files, whose keys are camelCase."""


def decode(data: bytes | str | msgspec.Raw) -> Any:
    """Parse JSON text, or raise ValueError."""
    try:
        try:
            return msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeEncodeError):
            # This also reads a byte-order mark and NaN, and its errors give line and column.
            text = data if isinstance(data, str) else bytes(data)
            return json.loads(text, parse_constant=lambda _: None)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def decode_as(data: bytes | str, kind: type[T]) -> T:
    """Parse JSON text into `kind`, or raise ValueError."""
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeEncodeError, RecursionError):
        return msgspec.convert(decode(data), kind)


def encode(value: object, *, indent: int = 0) -> bytes:
    """Strict UTF-8 JSON for plain values and msgspec structs. Non-finite floats become null."""
    try:
        data = _encoder.encode(value)
    except UnicodeEncodeError:
        finite = decode(json.dumps(msgspec.to_builtins(value)))
        separators = (",", ": " if indent else ":")
        text = json.dumps(finite, ensure_ascii=False, indent=indent or None, separators=separators)
        return text.encode("utf-8", "backslashreplace")
    return msgspec.json.format(data, indent=indent) if indent else data


def indented_parts(value: msgspec.Struct) -> Iterator[bytes]:
    """`encode(value, indent=2)` in pieces, so that a long list is never all in memory as text."""
    members = msgspec.structs.asdict(value)
    long = {k: v for k, v in members.items() if isinstance(v, list) and len(v) > _ITEMS_A_PART}
    if not long:
        yield encode(value, indent=2)
        return
    mark = os.urandom(16).hex()
    outline = encode(msgspec.structs.replace(value, **{key: [mark] for key in long}), indent=2)
    *befores, end = outline.split(f'\n    "{mark}"'.encode())
    for before, items in zip(befores, long.values(), strict=True):
        yield before
        for start in range(0, len(items), _ITEMS_A_PART):
            part = encode(items[start : start + _ITEMS_A_PART], indent=2)[1:-2]
            yield (b"," if start else b"") + part.replace(b"\n", b"\n  ")
    yield end


def check_nesting(value: object) -> None:
    """Raise ValueError for a parsed value too deep to be walked safely."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise ValueError(_TOO_DEEP)


def parsed(value: Any) -> Any:
    """Parse a text that holds JSON, and return anything else as it is."""
    if not isinstance(value, str):
        return value
    try:
        found = decode(value)
        if value.count("[") + value.count("{") > MAX_NESTING:
            check_nesting(found)
    except ValueError:
        return value
    return found


def structure_in(value: Any) -> Any:
    """Parse a text that holds a JSON object or list, and return anything else as it is."""
    return parsed(value) if isinstance(value, str) and value.lstrip()[:1] in ("{", "[") else value


def well_formed(text: str) -> str:
    """`text` with each half of a surrogate pair replaced, so that it can be sent anywhere."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def as_text(value: object) -> str:
    """A string as it is, and any other parsed value as JavaScript's compact JSON."""
    return value if isinstance(value, str) else _javascript_json(value, 0)


def value_text(value: object) -> str:
    """Turn a parsed value into the text that a judge or a check sees."""
    return well_formed(as_text(value))


def _javascript_json(value: object, depth: int) -> str:
    if isinstance(value, float):
        return _javascript_number(value)
    if not isinstance(value, dict | list):
        return encode(value).decode()
    if depth >= MAX_NESTING:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, list):
        return "[" + ",".join([_javascript_json(item, depth + 1) for item in value]) + "]"
    members = [
        f"{encode(key).decode()}:{_javascript_json(value[key], depth + 1)}"
        for key in sorted(value, key=javascript_key_order)
    ]
    return "{" + ",".join(members) + "}"


def javascript_key_order(key: str) -> float:
    """A stable sort key: JavaScript puts integer keys first, ascending."""
    is_index = key.isdigit() and re.fullmatch("0|[1-9][0-9]{0,8}", key)
    return int(key) if is_index else math.inf


def _javascript_number(number: float) -> str:
    if not math.isfinite(number):
        return "null"
    text = repr(number or 0.0)
    if "e" in text and 1e-6 <= abs(number) < 1e21:
        from decimal import Decimal

        return format(Decimal(text), "f")
    return text.removesuffix(".0").replace("e-0", "e-")
