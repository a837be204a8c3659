"""Reading a judge's reply. Whatever is not clearly its own verdict raises ValueError."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from agency_eval.core import json_text

_Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]
_OBJECT_START = re.compile(r'\{\s*"')
_MAX_OBJECTS = 200


class Vote(msgspec.Struct):
    winner: str
    confidence: _Percent
    explanation: str = ""

    def __post_init__(self) -> None:
        if self.winner.strip("[] ").upper() not in ("A", "B", "TIE"):
            raise ValueError("the winner is not A, B or tie")
        if 0 < self.confidence < 1:
            raise ValueError("the confidence is a fraction, not a percentage")

    @property
    def side(self) -> Literal["A", "B", "tie"]:
        letter = self.winner.strip("[] ").upper()
        return "A" if letter == "A" else "B" if letter == "B" else "tie"


class Grade(msgspec.Struct):
    score: _Percent
    explanation: str = ""


R = TypeVar("R", Vote, Grade)


def read_reply(text: str, kind: type[R], shown: str) -> R:
    """`shown` is the material that the judge was sent, from which it may have quoted a verdict."""
    key = kind.__struct_fields__[0]
    if text.lstrip().startswith("<think>"):
        text = text.partition("</think>")[2]
    found = list(_objects(text, key))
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
    """The JSON objects in `text` that have `key`, and None for each that is broken."""
    decoder, end = json.JSONDecoder(strict=False), 0
    for start in itertools.islice(_OBJECT_START.finditer(text), _MAX_OBJECTS):
        if start.start() < end and not nested:
            continue
        value = None
        with contextlib.suppress(ValueError, RecursionError):
            value, end = decoder.raw_decode(text, start.start())
        if value is None or key in value:
            yield value
