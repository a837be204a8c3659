"""Pairs of responses that someone has labelled."""

from collections.abc import Mapping
from typing import Any

import msgspec

from agency_eval.core.columns import USUAL_NAMES, Roles, column_key
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.json_text import structure_in, value_text
from agency_eval.core.settings import Show
from agency_eval.core.tables import read_rows
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.samples import Winner
from agency_eval.judges.showing import Shown, shown_of
from agency_eval.records.messages import are_messages
from agency_eval.runs.importing.from_chat import from_chat

_REQUIRED = ("goal", "a", "b", "label")
_LABELS: dict[str, Winner] = {"a": "A", "b": "B", "tie": "tie"}


class LabelledPair(msgspec.Struct):
    id: str
    assignment: Assignment
    a: Shown
    b: Shown
    label: Winner


def load_labels(
    path: StrPath, show: Show, columns: Mapping[str, str] | None = None
) -> list[LabelledPair]:
    """Read labelled pairs from a table of any form."""
    pairs: list[LabelledPair] = []
    roles = Roles(
        {role: USUAL_NAMES[role] for role in ("id", "task", "goal", "expected")}, columns or {}
    )
    for place, rest in read_rows(path, (*roles.headers, *_REQUIRED)):
        row = roles.take(place, rest) | {column_key(key): value for key, value in rest.items()}
        text = {key: None if value is None else value_text(value) for key, value in row.items()}
        if missing := [
            key for key in _REQUIRED if key not in text or (key == "goal" and not text[key])
        ]:
            raise InputError(
                f"{place}: has no {missing[0]!r}. A pair needs {', '.join(_REQUIRED)}."
            )
        label = _LABELS.get((text["label"] or "").strip().lower())
        if label is None:
            raise InputError(f"{place}: the label is {row['label']!r:.40}. Write A, B or tie.")
        assignment = Assignment(
            text["goal"] or "", text.get("task") or None, text.get("expected") or None
        )
        a, b = (_shown(place, row[side], show) for side in "ab")
        pairs.append(LabelledPair(text.get("id") or str(len(pairs) + 1), assignment, a, b, label))
    if not pairs:
        raise InputError(f"{path}: holds no pairs. Label some in a report's label mode.")
    return pairs


def _shown(place: str, side: Any, show: Show) -> Shown:
    """Read a response, or a list of chat messages as a transcript."""
    if are_messages(messages := structure_in(side)):
        return shown_of(from_chat(place, messages, {}).transcript(), show)
    return Shown(None if side is None else value_text(side))
