"""Fitting the lines of one or two transcripts into a budget, by one rule, with each cut marked."""

import bisect
import itertools
from collections.abc import Callable
from typing import Literal

import msgspec

Kind = Literal["result", "diff", "arguments", "turn"]

# What is cut first, and to how few characters before the next step starts.
_STEPS: list[tuple[Kind, int]] = [
    ("result", 300),
    ("diff", 2000),
    ("arguments", 300),
    ("result", 60),
    ("turn", 600),
    ("diff", 0),
    ("result", 0),
    ("arguments", 0),
    ("turn", 60),
]
_CUT = "[cut]"
_LONGEST_MARK = len("…[1,000,000,000 characters cut]…")
# A key that a cut splits must still be recognised, so more is cleaned than is kept.
_MARGIN = 500


class Part(msgspec.Struct, gc=False):
    """A text that may be shortened."""

    kind: Kind
    text: str


Line = tuple[str | Part, ...]
"""Plain texts are never shortened."""


def fitted(sides: list[list[Line]], budget: int, clean: Callable[[str], str]) -> list[str]:
    """Return each side's text, with at most `budget` characters in all.

    `clean` is applied to all that is kept.
    """
    caps = _caps([line for side in sides for line in side], budget)

    def text(piece: str | Part) -> str:
        return piece if isinstance(piece, str) else _cut(piece.text, caps.get(piece.kind), clean)

    written = [[clean("".join(map(text, line))) for line in side] for side in sides]
    if sum(map(_size, written)) > budget:
        written = list(map(_without_repeats, written))
    if sum(map(_size, written)) > budget:
        share = max(budget // len(sides), budget - sum(sorted(map(_size, written))[:-1]))
        written = [_without_middle(lines, share) for lines in written]
    return ["\n".join(lines) for lines in written]


def _caps(lines: list[Line], budget: int) -> dict[Kind, int]:
    """Find the length that each kind of part is cut to. A kind that is absent stays whole."""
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
        if (excess := fixed + sum(sizes.values()) - budget) <= 0:
            break

        def size(cap: int, kind: Kind = kind) -> int:
            return sum(min(length, _longest(cap)) for length in lengths[kind])

        tried = range(least, caps.get(kind, budget) + 1)
        caps[kind] = least + max(0, bisect.bisect(tried, sizes[kind] - excess, key=size) - 1)
        sizes[kind] = size(caps[kind])
    return caps


def _longest(cap: int) -> int:
    return cap + _LONGEST_MARK if cap else len(_CUT)


def _cut(text: str, cap: int | None, clean: Callable[[str], str]) -> str:
    """Keep the start of a text and its end, where an error or a total often is."""
    if cap is None or len(text) <= _longest(cap):
        return text
    if not cap:
        return _CUT
    tail = cap // 4
    start, end = clean(text[: cap + _MARGIN]), clean(text[-tail - _MARGIN :])
    return f"{start[: cap - tail]}…[{len(text) - cap:,} characters cut]…{end[len(end) - tail :]}"


def _size(lines: list[str]) -> int:
    return sum(map(len, lines)) + len(lines)


def _without_repeats(lines: list[str]) -> list[str]:
    counted = ((line, len(list(run))) for line, run in itertools.groupby(lines))
    return [line if count == 1 else f"{line} ({count:,} times in a row)" for line, count in counted]


def _without_middle(lines: list[str], room: int) -> list[str]:
    if _size(lines) <= room:
        return lines
    half = (room - _LONGEST_MARK) // 2
    start, end = (
        bisect.bisect(list(itertools.accumulate(len(line) + 1 for line in order)), half)
        for order in (lines, lines[::-1])
    )
    mark = f"[{len(lines) - start - end:,} lines cut]"
    return [*lines[:start], mark, *lines[len(lines) - end :]]
