"""Capturing a Python value as JSON, by the rules of JavaScript's `JSON.stringify`."""

import contextlib
import io
import os
import sys
from collections.abc import Mapping
from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.limits import MAX_LINE_BYTES, MAX_NESTING
from agency_eval.core.media import Media

_encoder = msgspec.json.Encoder()
_FUNCTION = object()
# A value sits a few levels inside its event, and the whole line must stay readable.
_MAX_DEPTH = MAX_NESTING - 10
_MAX_WATCHED_BYTES = MAX_LINE_BYTES // 3


def capture(value: object, *, strict: bool = True) -> msgspec.Raw:
    """The JSON of `value` as it is now.

    When `strict`, a function at the top or an object with no JSON form raises TypeError, and a
    circular value raises ValueError. Otherwise its type's name stands in for it, because watching
    a tool must never break the tool.
    """
    if isinstance(value, bytes | bytearray):
        with contextlib.suppress(UnicodeDecodeError):
            value = value if value.startswith(b"%PDF-") else value.decode()
    if strict:
        return _capture(value, strict)
    try:
        data = _capture(value, strict)
    except Exception:
        data = None
    if data is None or len(data) > _MAX_WATCHED_BYTES:
        return msgspec.Raw(json_text.encode(_stand_in(value)))
    return data


def joined_chunks(chunks: list[Any]) -> Any:
    """Make one value of a stream. Its text is joined, and other chunks count only without any."""
    texts = [chunk for chunk in chunks if isinstance(chunk, str | bytes)]
    if not texts:
        return chunks if len(chunks) > 1 else next(iter(chunks), None)
    if all(isinstance(chunk, str) for chunk in texts):
        return "".join(map(str, texts))
    # A character may be split between two chunks.
    data = (c if isinstance(c, bytes) else c.encode(errors="replace") for c in texts)
    return b"".join(data).decode(errors="replace")


def _capture(value: object, strict: bool) -> msgspec.Raw:
    try:
        data = _encoder.encode(value)
        if isinstance(value, str) or data.count(b"[") + data.count(b"{") <= _MAX_DEPTH:
            return msgspec.Raw(data)
    except (TypeError, ValueError, RecursionError):
        pass
    plain = _plain(value, strict, set())
    if plain is _FUNCTION:
        plain = _refuse(value, strict, TypeError("a function can't be recorded; pass its result"))
    return msgspec.Raw(json_text.encode(plain))


def _plain(value: Any, strict: bool, ancestors: set[int]) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    if id(value) in ancestors:
        return _refuse(value, strict, ValueError("a circular value can't be recorded"))
    if len(ancestors) >= _MAX_DEPTH:
        problem = f"a value nested more than {_MAX_DEPTH} levels deep can't be recorded"
        return _refuse(value, strict, ValueError(problem))
    try:
        opened = _open_one_level(value)
    except TypeError:
        if callable(value):
            return _FUNCTION
        problem = f"a {type(value).__name__} has no JSON form; convert it before recording it"
        return _refuse(value, strict, TypeError(problem))
    ancestors.add(id(value))
    if isinstance(opened, Mapping):
        members = ((key, _plain(item, strict, ancestors)) for key, item in opened.items())
        opened = {_key(key): item for key, item in members if item is not _FUNCTION}
    elif isinstance(opened, list):
        items = (_plain(item, strict, ancestors) for item in opened)
        opened = [None if item is _FUNCTION else item for item in items]
    ancestors.remove(id(value))
    return opened


def _open_one_level(value: Any) -> Any:
    """A mapping or list of the parts of `value`, or a scalar. Raises TypeError if it has none."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, type):
        raise TypeError
    if hasattr(value, "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):  # pydantic
        return value.model_dump()
    return msgspec.to_builtins(value, enc_hook=_unknown_to_msgspec)


def _unknown_to_msgspec(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(value, pillow.Image):
        return _image_url(value)
    if hasattr(type(value), "tolist"):  # NumPy and PyTorch
        return value.tolist()
    if type(value).__module__.partition(".")[0] in ("pydantic", "pydantic_core", "ipaddress"):
        return str(value)  # A URL, an address, or the stars of a secret.
    for scalar in (str, int, float):
        if isinstance(value, scalar):
            return scalar(value)
    raise TypeError


def _image_url(image: Any) -> str:
    """Write a PIL image as a data URL."""
    saved = io.BytesIO()
    is_held_by_png = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA")
    (image if is_held_by_png else image.convert("RGBA")).save(saved, "PNG")
    return Media("image/png", "", saved.getvalue()).data_url


def _key(key: object) -> str:
    return json_text.as_text(_plain(key, False, set())) if not callable(key) else "<function>"


def _refuse(value: object, strict: bool, error: Exception) -> str:
    if strict:
        raise error
    return _stand_in(value)


def _stand_in(value: object) -> str:
    # Not its repr, which for a client or a connection may hold a key.
    return f"<{type(value).__name__}>"
