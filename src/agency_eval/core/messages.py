"""Telling the user things on the way, without letting their own text drive the terminal."""

import os
import re
import sys
import warnings
from collections.abc import Callable
from typing import TextIO

from agency_eval.core.errors import AgencyEvalWarning

Progress = Callable[[int, int], None]
"""Called with the number of items done and their total."""

# Control characters but tab and newline, and the marks that reorder text on screen.
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, width: int = 100) -> str:
    """The start of `text` as a single printable line."""
    line = printable(" ".join(text.split(maxsplit=width)[:width]))
    return line if len(line) <= width else line[: width - 1] + "…"


def first_line(error: object) -> str:
    """The cause in an agent's error, without the advice after it. Empty if there is no error."""
    return error.partition("\n")[0] if isinstance(error, str) else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def nearest_hint(word: str, known: list[str]) -> str:
    """A sentence that suggests the known name closest to a mistyped one."""
    import difflib

    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f"Did you mean {by_folded[close[0]]!r}?" if close else f"Use one of: {', '.join(known)}."


def warn(message: str) -> None:
    warnings.warn(printable(message), AgencyEvalWarning, stacklevel=2)


def notice(message: str) -> None:
    show(message, sys.stderr)


def show(text: str, stream: TextIO) -> None:
    """A reader that has gone, like `head`, must change neither the work nor the exit code."""
    try:
        print(printable(text), file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
