"""Pairs of responses that someone has labelled."""

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.json_text import value_text
from agency_eval.core.tables import read_rows
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.samples import Winner

_REQUIRED = ("goal", "a", "b", "label")
_LABELS: dict[str, Winner] = {"a": "A", "b": "B", "tie": "tie"}


class LabelledPair(msgspec.Struct):
    id: str
    assignment: Assignment
    a: str | None
    b: str | None
    label: Winner


def load_labels(path: StrPath) -> list[LabelledPair]:
    """Read labelled pairs from a table of any form."""
    pairs: list[LabelledPair] = []
    for place, row in read_rows(path, ("id", "task", "expected", *_REQUIRED)):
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
        pairs.append(
            LabelledPair(
                text.get("id") or str(len(pairs) + 1), assignment, text["a"], text["b"], label
            )
        )
    if not pairs:
        raise InputError(f"{path}: holds no pairs. Label some in a report's label mode.")
    return pairs
