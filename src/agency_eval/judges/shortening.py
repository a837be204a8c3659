"""Fitting the lines of one or two transcripts into a budget, by one rule, with each cut marked."""

import bisect
import itertools
from collections.abc import Callable
from typing import Literal

import msgspec

Kind = Literal["result", "diff", "arguments", "turn", "source"]

# What is cut first, and to how few characters before the next step starts.
_STEPS: list[tuple[Kind, int]] = [
    ("result", 300),
    ("diff", 2000),
    ("arguments", 300),
    ("source", 300),
    ("result", 60),
    ("turn", 600),
    ("diff", 0),
    ("source", 0),
    ("result", 0),
    ("arguments", 0),
    ("turn", 60),
]
_CUT = "[cut]"
_LONGEST_MARK = len("…[1,000,000,000 characters cut]…")
# A key that a cut splits must still be recognised, so more is cleaned than is kept.
_MARGIN = 500


class Field(msgspec.Struct, gc=False):
    """A text within a line that may be shortened."""

    kind: Kind
    text: str


Line = tuple[str | Field, ...]
"""Plain texts are never shortened."""


class KeptLine(msgspec.Struct, gc=False):
    """A line as the judge reads it."""

    text: str
    source: int | None
    """Its place among the lines that were given. None for the mark where lines were left out."""
    times: int = 1


class Fitted(msgspec.Struct):
    """What is kept of one side's lines."""

    lines: list[KeptLine]
    caps: dict[Kind, int]
    """The length that each kind of field was cut to. A kind that is absent stayed whole."""

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)


def fitted(sides: list[list[Line]], show_budget: int, clean: Callable[[str], str]) -> list[Fitted]:
    """Shorten each side's lines, to at most `show_budget` characters in all.

    `clean` is applied to all that is kept.
    """
    caps = _caps([line for side in sides for line in side], show_budget)

    def text(piece: str | Field) -> str:
        return piece if isinstance(piece, str) else cut(piece.text, caps.get(piece.kind), clean)

    def written(lines: list[Line]) -> list[KeptLine]:
        return [KeptLine(clean("".join(map(text, line))), n) for n, line in enumerate(lines)]

    kept = [written(side) for side in sides]
    if sum(map(_size, kept)) > show_budget:
        kept = [_without_repeats(lines) for lines in kept]
    if sum(map(_size, kept)) > show_budget:
        left_by_the_shorter = show_budget - sum(sorted(map(_size, kept))[:-1])
        room = max(show_budget // len(sides), left_by_the_shorter)
        kept = [_without_middle(lines, room) for lines in kept]
    return [Fitted(lines, caps) for lines in kept]


def _caps(lines: list[Line], show_budget: int) -> dict[Kind, int]:
    """Find the length that each kind of field is cut to. A kind that is absent stays whole."""
    lengths: dict[Kind, list[int]] = {kind: [] for kind, _ in _STEPS}
    fixed = len(lines)
    for piece in itertools.chain.from_iterable(lines):
        if isinstance(piece, str):
            fixed += len(piece)
        else:
            lengths[piece.kind].append(len(piece.text))
    sizes = {kind: sum(found) for kind, found in lengths.items()}
    caps: dict[Kind, int] = {}
    for kind, least in _STEPS:
        if (excess := fixed + sum(sizes.values()) - show_budget) <= 0:
            break

        def size(cap: int, kind: Kind = kind) -> int:
            return sum(min(length, _longest(cap)) for length in lengths[kind])

        tried = range(least, caps.get(kind, show_budget) + 1)
        caps[kind] = least + max(0, bisect.bisect(tried, sizes[kind] - excess, key=size) - 1)
        sizes[kind] = size(caps[kind])
    return caps


def _longest(cap: int) -> int:
    return cap + _LONGEST_MARK if cap else len(_CUT)


def cut(text: str, cap: int | None, clean: Callable[[str], str]) -> str:
    """Keep the start of a text and its end, where an error or a total often is."""
    if cap is None or len(text) <= _longest(cap):
        return text
    if not cap:
        return _CUT
    tail = cap // 4
    start, end = clean(text[: cap + _MARGIN]), clean(text[-tail - _MARGIN :])
    return f"{start[: cap - tail]}…[{len(text) - cap:,} characters cut]…{end[len(end) - tail :]}"


def _size(lines: list[KeptLine]) -> int:
    return sum(len(line.text) + 1 for line in lines)


def _without_repeats(lines: list[KeptLine]) -> list[KeptLine]:
    kept = []
    for text, group in itertools.groupby(lines, key=lambda line: line.text):
        first, *repeats = group
        if repeats:
            times = len(repeats) + 1
            first = KeptLine(f"{text} ({times:,} times in a row)", first.source, times)
        kept.append(first)
    return kept


def _without_middle(lines: list[KeptLine], room: int) -> list[KeptLine]:
    if _size(lines) <= room:
        return lines
    half = (room - _LONGEST_MARK) // 2
    start, end = _lines_that_fit(lines, half), _lines_that_fit(lines[::-1], half)
    mark = KeptLine(f"[{len(lines) - start - end:,} lines cut]", None)
    return [*lines[:start], mark, *lines[len(lines) - end :]]


def _lines_that_fit(lines: list[KeptLine], room: int) -> int:
    return bisect.bisect(list(itertools.accumulate(len(line.text) + 1 for line in lines)), room)
