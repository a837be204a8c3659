"""What a message holds: a list of typed parts.

A new kind of part is a class here, a member of `Part`, and a case in `text_of`.
"""

from typing import Any, assert_never

import msgspec

from agency_eval.core.json_text import value_text


class Text(msgspec.Struct, frozen=True, tag="text"):
    text: str


class Named(msgspec.Struct, frozen=True, tag="named"):
    """A part of which only the kind is known, such as "image_url" or "input_audio"."""

    kind: str


Part = Text | Named
Content = list[Part]


def content_of(value: Any) -> Content:
    """Convert a value that a statelog or a record holds to parts."""
    return [Text(value_text(value))]


def text_of(content: Content) -> str:
    """Write content as plain text, with a mark for each part that is no text."""
    return "".join(map(_part_text, content))


def _part_text(part: Part) -> str:
    match part:
        case Text():
            return part.text
        case Named():
            return f"[{part.kind}]"
        case _:
            assert_never(part)
