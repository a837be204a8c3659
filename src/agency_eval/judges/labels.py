"""Pairs of responses that someone has labelled: reading them, and knowing them by their content."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.columns import USUAL_NAMES, Roles, column_key
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.json_text import value_text
from agency_eval.core.key_marks import with_plain_marks
from agency_eval.core.secrets import without_anything_like_a_key
from agency_eval.core.tables import read_rows
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.samples import Winner
from agency_eval.judges.showing import Shown

_REQUIRED = ("goal", "a", "b", "label")
_LABELS: dict[str, Winner | None] = {"a": "A", "b": "B", "tie": "tie", "skip": None}
_NUMBER = re.compile(r"[+-]?(\d{1,15}\.?\d{0,20}|\.\d{1,20})([eE][+-]?\d{1,2})?", re.ASCII)


class LabelRow(msgspec.Struct, kw_only=True):
    """One row of a file of labels."""

    place: str
    id: str | None
    trial: int | None
    assignment: Assignment
    responses: tuple[str | None, str | None]
    logs: tuple[str | None, str | None]
    label: Winner | None
    """None for a skip."""
    is_random: bool
    """Whether the row says that it was drawn at random."""
    position: int | None
    of: int | None
    """Its place in the random order, and the number of inputs that were put in that order."""


class LabelledPair(msgspec.Struct):
    """A labelled row, ready to be shown to a judge."""

    id: str
    assignment: Assignment
    a: Shown
    b: Shown
    label: Winner


def read_labels(path: StrPath, columns: Mapping[str, str] | None = None) -> list[LabelRow]:
    """Read labels and skips from a table of any form. It must have a label."""
    roles = Roles(
        {role: USUAL_NAMES[role] for role in ("id", "task", "goal", "expected")}, columns or {}
    )
    rows = []
    for place, rest in read_rows(path, (*roles.headers, *_REQUIRED)):
        fields = roles.take(place, rest) | {column_key(key): value for key, value in rest.items()}
        rows.append(_row(place, fields))
    if not any(row.label for row in rows):
        raise InputError(
            f"{path}: holds no pairs{' but skipped ones' if rows else ''}. "
            "Label some in a report's label mode."
        )
    return rows


def text_digest(text: str | None) -> str:
    """Digest a text, apart from what a spreadsheet changes in a cell."""
    return _digest(as_typed(text))


def pair_digest(goal: str, a: str | None, b: str | None) -> str:
    """Digest a goal and two sides' texts. Spacing counts only where nothing else differs."""
    sides = [as_typed(a), as_typed(b)]
    if sides[0] == sides[1] and a != b:
        sides = [(text or "").replace("\r\n", "\n") for text in (a, b)]
    return _digest(as_typed(goal), *sides)


def as_typed(text: str | None) -> str:
    """Undo what a spreadsheet does to a cell: to its spacing, a number, or true and false."""
    without_keys = with_plain_marks(without_anything_like_a_key(text or "", ()))
    plain = " ".join(without_keys.split()).lstrip("' ")
    if _NUMBER.fullmatch(plain):
        return repr(float(plain))
    return plain.lower() if plain in ("TRUE", "True", "FALSE", "False") else plain


def _digest(*texts: str) -> str:
    encoded = json_text.encode([json_text.well_formed(text) for text in texts])
    return hashlib.sha256(encoded).hexdigest()[:16]


def _row(place: str, fields: dict[str, Any]) -> LabelRow:
    text = {key: None if value is None else value_text(value) for key, value in fields.items()}
    for key in _REQUIRED:
        if key not in text or (key == "goal" and not text[key]):
            raise InputError(f"{place}: has no {key!r}. A pair needs {', '.join(_REQUIRED)}.")
    label = _word(text["label"])
    if label not in _LABELS:
        raise InputError(f"{place}: the label is {fields['label']!r:.40}. Write A, B, tie or skip.")
    # Without this mark, a column named "position" or "of" may mean anything.
    is_random = _word(text.get("order")) == "random"
    position, of = _place_in_order(place, text) if is_random else (None, None)
    filled = {key: value for key, value in text.items() if value}
    return LabelRow(
        place=place,
        id=filled.get("id"),
        trial=_count(text.get("trial")),
        assignment=Assignment(filled["goal"], filled.get("task"), filled.get("expected")),
        responses=(text["a"], text["b"]),
        logs=(filled.get("loga"), filled.get("logb")),
        label=_LABELS[label],
        is_random=is_random,
        position=position,
        of=of,
    )


def _word(text: str | None) -> str:
    return (text or "").strip().lower()


def _place_in_order(place: str, text: dict[str, str | None]) -> tuple[int | None, int | None]:
    """Read a row's `position` and `of`."""
    position = _count(text.get("position"))
    if text.get("position") and not position:
        raise InputError(
            f"{place}: its position is {text['position']!r:.40}. Write a whole number from 1."
        )
    return position, _count(text.get("of"))


def _count(text: str | None) -> int | None:
    """Read a whole number from 1 up, as in 1200, 1,200, 1200.0 or 1.2E+03."""
    plain = re.sub(r"[,. ](?=\d{3}\b)", "", (text or "").strip()).replace(",", ".")
    number = float(plain) if _NUMBER.fullmatch(plain) else 0.0
    return int(number) if number >= 1 and number.is_integer() else None
