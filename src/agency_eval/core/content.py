"""What a message holds: a list of typed parts.

A new kind of part is a class here, a member of `Part`, and a case in `text_of`.
"""

from typing import Any, assert_never

import msgspec

from agency_eval.core.json_text import value_text
from agency_eval.core.media import Media


class Text(msgspec.Struct, frozen=True, tag="text"):
    text: str


class Named(msgspec.Struct, frozen=True, tag="named"):
    """A part of which only the kind is known, such as "executableCode"."""

    kind: str


Part = Text | Media | Named
Content = list[Part]


def content_of(value: Any) -> Content:
    """Convert a value that a statelog or a record holds to parts."""
    return [Text(value_text(value))]


def text_of(content: Content) -> str:
    """Write content as plain text. A file is a data URL, or else a mark, as any other part is."""
    return "".join(map(_part_text, content))


def _part_text(part: Part) -> str:
    match part:
        case Text():
            return part.text
        case Media():
            # The space ends the base64, which could otherwise run on into the next part.
            return part.mark if part.data is None else f"{part.data_url} "
        case Named():
            return f"[{part.kind}]"
        case _:
            assert_never(part)
