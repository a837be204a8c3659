"""Keeping keys out of messages, logs, runs and prompts."""

import functools
import json
import mmap
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote

from agency_eval.core.files import StrPath
from agency_eval.core.key_marks import KEY_MARK as KEY_MARK
from agency_eval.core.key_marks import mark_of, with_plain_marks
from agency_eval.core.key_signs import (
    IN_ADDRESSES,
    IN_ANY_TEXT,
    Sign,
    is_long_enough,
    key_spans,
    keys_in_setting,
)
from agency_eval.core.key_signs import is_secret_name as is_secret_name

_ENV_FILE = r"\.env(rc|[._-].*)?|.*\.env"

_remembered: set[str] = set()
_removed: set[str] = set()


def is_env_file(name: str) -> bool:
    """Say whether a file of this name holds variables, and so probably keys."""
    return re.fullmatch(_ENV_FILE, name) is not None


def secrets_among(variables: Mapping[str, str | None]) -> set[str]:
    """Pick out the values that are keys, and the keys within others, such as a URL's password."""
    return {key for name, value in variables.items() if value for key in _secrets_in(name, value)}


def secrets_within(value: Any) -> set[str]:
    """Pick out the keys at any depth of a plain value, such as a command's options."""
    return {key for name, text in settings_in(value) for key in _secrets_in(name, text)}


def settings_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text within a plain value, with the name of the field that holds it."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, Mapping):
        for field, item in value.items():
            yield from settings_in(item, str(field))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from settings_in(item, name)


def remember_secrets(values: Iterable[str]) -> None:
    """Treat these as keys from now on, though they are not in this process's environment."""
    _remembered.update(filter(is_long_enough, values))


def known_secrets() -> set[str]:
    """Return the keys in the environment, and those that were remembered."""
    return secrets_among(os.environ) | _remembered


def note_removed(keys: Iterable[str]) -> None:
    """Note keys that a trial's process removed, so that checks here can put them back."""
    _removed.update(keys)


def removable_secrets() -> set[str]:
    """Return every key that may have been removed from what this job stored."""
    return known_secrets() | _removed


def secret_remover(secrets: Iterable[str]) -> Callable[[bytes], bytes]:
    """Make the function that cleans what a run stores, of these keys and of those in addresses."""
    known = frozenset(secrets)

    def remove(data: bytes) -> bytes:
        text = _with_marks(data.decode(errors="surrogateescape"), known)
        return _without_signs(text, IN_ADDRESSES, _removed).encode(errors="surrogateescape")

    return remove


def without_secrets(message: str, secrets: Iterable[str] | None = None) -> str:
    """Replace each key in a message. No result rests on one, so all get the same plain mark.

    Pass `known_secrets()` to save looking them up each time.
    """
    for form, _ in _marks_by_form(frozenset(known_secrets() if secrets is None else secrets)):
        message = message.replace(form, KEY_MARK)
    return with_plain_marks(_without_signs(message, IN_ADDRESSES, set()))


def without_anything_like_a_key(text: str, secrets: Iterable[str]) -> str:
    """Replace the known keys, and others that show by their shape or their name."""
    return _without_signs(_with_marks(text, frozenset(secrets)), IN_ANY_TEXT, set())


def options_without_secrets(options: Any) -> Any:
    """Return a plain value as it may be stored. The keys within it are known from now on."""
    remember_secrets(secrets_within(options))
    return _masked(options, "", frozenset(known_secrets()))


def copy_if_it_holds_secrets(source: StrPath, target: StrPath, secrets: Iterable[str]) -> bool:
    """Copy a file of any size with these keys replaced, if it holds any. Say whether it did."""
    if not os.path.getsize(source):
        return False
    with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if places := sorted(_places_in(data, frozenset(secrets))):
            _write_with_marks(data, places, target)
            shutil.copymode(source, target)
    return bool(places)


def _places_in(data: mmap.mmap, secrets: frozenset[str]) -> Iterator[tuple[int, int, str]]:
    """Yield the start of each key, its length negated so that the longest sorts first, and mark."""
    for form, mark in _marks_by_form(secrets):
        wanted, start = form.encode(errors="surrogateescape"), 0
        while (start := data.find(wanted, start)) >= 0:
            yield start, -len(wanted), mark
            start += len(wanted)


def _write_with_marks(data: mmap.mmap, places: list[tuple[int, int, str]], target: StrPath) -> None:
    with open(target, "wb") as file, memoryview(data) as view:
        done = 0
        for start, negated_length, mark in places:
            if start >= done:
                file.write(view[done:start])
                file.write(mark.encode())
            done = max(done, start - negated_length)
        file.write(view[done:])


def _masked(value: Any, name: str, known: frozenset[str]) -> Any:
    if isinstance(value, Mapping):
        return {field: _masked(item, str(field), known) for field, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item, name, known) for item in value]
    if not isinstance(value, str):
        return value
    text = without_secrets(value, known)  # With the plain mark, as a key may be renewed.
    # A key that is too short to look for in any text is still one where it is given.
    for key in sorted(keys_in_setting(name, value) - known, key=len, reverse=True):
        text = re.sub(rf"(?<![^\s=:'\"]){re.escape(key)}(?![^\s&;,@#'\"])", KEY_MARK, text)
    return text


def _with_marks(text: str, secrets: frozenset[str]) -> str:
    """Replace each key by its own mark, also where JSON, Python or a URL escaped it."""
    for form, mark in _marks_by_form(secrets):
        text = text.replace(form, mark)
    return text


def _without_signs(text: str, signs: Sequence[Sign], removed: set[str]) -> str:
    pieces, done = [], 0
    for start, end in sorted(key_spans(text, signs), key=lambda span: (span[0], -span[1])):
        if start >= done:
            removed.add(text[start:end])
            pieces += [text[done:start], mark_of(text[start:end])]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _secrets_in(name: str, value: str) -> Iterator[str]:
    for key in filter(is_long_enough, keys_in_setting(name, value)):
        yield key
        if "%" in key and is_long_enough(unquote(key)):  # As a URL holds it.
            yield unquote(key)


@functools.lru_cache(maxsize=16)
def _marks_by_form(secrets: frozenset[str]) -> list[tuple[str, str]]:
    """List each way in which a key may be written, the longest first, with that key's mark."""
    marks = {form: mark_of(key) for key in sorted(secrets) for form in _escaped_forms(key)}
    marks |= {key: mark_of(key) for key in secrets}
    return sorted(marks.items(), key=lambda item: len(item[0]), reverse=True)


def _escaped_forms(key: str) -> set[str]:
    forms = {key, quote(key, safe="", errors="replace")}
    for _ in range(3):  # An error's repr, in a JSON reply, in a line of a log.
        for form in list(forms):
            forms |= {repr(form)[1:-1], repr(f'"{form}')[2:-1]}
            forms |= {json.dumps(form, ensure_ascii=escapes)[1:-1] for escapes in (True, False)}
    return forms
