"""Reading a judge's reply. Whatever is not clearly its own verdict raises ValueError."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from agency_eval.core import json_text
from agency_eval.models.embedded_json import objects_in
from agency_eval.models.thinking import after_thinking

_Range = msgspec.Meta(ge=0, le=100)
_Percent = Annotated[int, _Range] | Annotated[float, _Range]


class Vote(msgspec.Struct):
    winner: str
    confidence: _Percent
    explanation: str = ""

    def __post_init__(self) -> None:
        if self.winner.strip("[] ").upper() not in ("A", "B", "TIE"):
            raise ValueError("the winner is not A, B or tie")
        self.confidence = _as_percentage(self.confidence, "confidence")

    @property
    def side(self) -> Literal["A", "B", "tie"]:
        letter = self.winner.strip("[] ").upper()
        return "A" if letter == "A" else "B" if letter == "B" else "tie"


class Grade(msgspec.Struct):
    score: _Percent
    explanation: str = ""

    def __post_init__(self) -> None:
        self.score = _as_percentage(self.score, "score")


def _as_percentage(number: float, name: str) -> float:
    """Read 0.9 and 1.0 as fractions. A bare 1 could mean the least or the most."""
    if isinstance(number, int) and number == 1:
        raise ValueError(f"its {name} of 1 may be out of 1, and not out of 100")
    return round(100 * number, 6) if number <= 1 else number


class ScaleWatch:
    """Notices a judge that answers out of 10, which no single reply can show."""

    def __init__(self) -> None:
        self._seen: Counter[float] = Counter()
        self._name = ""

    def see(self, reply: object) -> None:
        if isinstance(reply, Grade):
            self._name, number = "score", reply.score
        elif isinstance(reply, Vote) and (reply.side != "tie" or reply.confidence > 10):
            self._name, number = "confidence", reply.confidence
        else:
            return
        self._seen[min(number, 11)] += 1

    def problem(self, fewest: int) -> str | None:
        """Describe the wrong scale, if at least `fewest` replies show it."""
        seen = self._seen
        if 11 in seen or seen.total() < fewest:
            return None
        # A judge that means percentages gives a poor response 0, 5 or 10.
        if any(5 < number < 10 for number in seen) or (seen.total() >= 12 and 0 not in seen):
            return f"every {self._name} was 10 or less, as if out of 10 and not out of 100"
        return None


Parsed = TypeVar("Parsed", Vote, Grade)


def read_reply(text: str, kind: type[Parsed], shown: str) -> Parsed:
    """Find the judge's own verdict in `text`, and not one that it quoted from `shown`."""
    key = kind.__struct_fields__[0]
    found = list(_objects(after_thinking(text), key))
    if None in found:
        raise ValueError("its JSON is broken or cut off")
    if f'"{key}' in shown:
        # A response that is itself JSON is shown with its inner quotes escaped.
        quoted = list(_objects(shown.replace('\\"', '"'), key, nested=True))
        found = [item for item in found if item not in quoted]
    if not found or any(item != found[0] for item in found):
        raise ValueError("it holds several verdicts" if found else f'it has no "{key}" of its own')
    reply = msgspec.convert(found[0], kind, strict=False)
    reply.explanation = json_text.well_formed(reply.explanation).strip()
    return reply


def _objects(text: str, key: str, nested: bool = False) -> Iterator[Any]:
    """Yield the JSON objects in `text` that have `key`, and None for each that is broken."""
    return (value for _, value in objects_in(text, nested) if value is None or key in value)
