"""Keeping keys out of every report. An imported run holds whatever its source did."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.secrets import known_secrets, without_anything_like_a_key
from agency_eval.reports.summary import Summary

_ID_FIELDS = ("id", "inputId")


class KeyRemover:
    """Replaces the keys in each text of a value. Ids stay, as links and labels name them.

    Any of `ids` that only looks like a key, as hf_dataset_sample_0001 does, stays in a text too.
    """

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self._secrets = frozenset(known_secrets())
        alike = [name for name in set(ids) if without_anything_like_a_key(name, ()) != name]
        names = "|".join(map(re.escape, sorted(alike, key=len, reverse=True)))
        self._ids = re.compile(f"({names})") if alike else None

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str):
            return value and self._text(value)
        if isinstance(value, list | tuple):
            return list(map(self, value))
        if isinstance(value, dict):
            return {key: item if key in _ID_FIELDS else self(item) for key, item in value.items()}
        return value

    def json(self, value: object) -> bytes:
        return json_text.encode(self(msgspec.to_builtins(value)))

    def _text(self, text: str) -> str:
        if self._ids is None:
            return without_anything_like_a_key(text, self._secrets)
        parts = self._ids.split(text)
        parts[::2] = [without_anything_like_a_key(part, self._secrets) for part in parts[::2]]
        return "".join(parts)


def summary_without_keys(summary: Summary) -> Summary:
    """Remove the keys from a summary, and keep the ids that its lists of inputs begin with."""
    ids = (row[0] for table in summary.tables if not table.figures for row in table.rows)
    return msgspec.convert(KeyRemover(ids)(msgspec.to_builtins(summary)), Summary)
