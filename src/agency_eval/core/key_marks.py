"""The mark that stands for a removed key, and putting keys back in memory for a check.

Each key has a mark of its own. So two texts are equal after removal only if they were before, and
a process that knows a key can tell where it stood.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from agency_eval.core import json_text

T = TypeVar("T")

KEY_MARK = "[key removed]"
"""How every mark starts. Runs of 0.2 and earlier have no more than this."""
_MARK = re.compile(rf"{re.escape(KEY_MARK)}#[0-9a-f]{{6}}")
_SHORTEST_UNGUESSABLE = 20


def mark_of(key: str) -> str:
    digest = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
    # A password may be guessed, so its mark fits one guess in 65,536 and can't confirm any.
    digits = 6 if len(key) >= _SHORTEST_UNGUESSABLE else 4
    return f"{KEY_MARK}#{digest[:digits]:0<6}"


def with_plain_marks(text: str) -> str:
    return _MARK.sub(KEY_MARK, text)


def between_marks(text: str) -> list[str]:
    """Return the parts of a text that are the agent's own."""
    return with_plain_marks(text).split(KEY_MARK)


def holds_a_mark(value: object) -> bool:
    """Say whether a key was removed from a text, or from anything that can be written as JSON."""
    if isinstance(value, str):
        return KEY_MARK in value
    return value is not msgspec.UNSET and KEY_MARK.encode() in json_text.encode(value)


class KeyRestorer:
    """Puts keys back in place of their marks. `find_keys` is called only if there are any."""

    def __init__(self, find_keys: Callable[[], Iterable[str]]) -> None:
        self.has_restored = False
        self._find_keys = find_keys
        self._keys_by_mark: dict[str, set[str]] | None = None

    def __call__(self, value: T) -> T:
        restored: T = self._restored(value) if holds_a_mark(value) else value
        return restored

    def _restored(self, value: Any) -> Any:
        if isinstance(value, str):
            return _MARK.sub(self._key, value)
        if isinstance(value, msgspec.Raw):
            return msgspec.Raw(json_text.encode(self._restored(json_text.decode(value))))
        if isinstance(value, msgspec.Struct):
            fields = self._restored(msgspec.structs.asdict(value))
            return msgspec.structs.replace(value, **fields)
        if isinstance(value, dict):
            return {self._restored(name): self._restored(item) for name, item in value.items()}
        return type(value)(map(self._restored, value)) if type(value) in (list, tuple) else value

    def _key(self, mark: re.Match[str]) -> str:
        if self._keys_by_mark is None:
            self._keys_by_mark = {}
            for key in self._find_keys():
                self._keys_by_mark.setdefault(mark_of(key), set()).add(key)
        keys = self._keys_by_mark.get(mark[0], ())
        if len(keys) != 1:
            return mark[0]
        self.has_restored = True
        return next(iter(keys))
