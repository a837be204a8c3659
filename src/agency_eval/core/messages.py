"""Telling the user things on the way, without letting their own text drive the terminal."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import TextIO

from agency_eval.core.errors import AgencyEvalWarning

Progress = Callable[[int, int], None]
"""Called with the number of items done and their total."""

# Control characters but tab and newline, and the marks that reorder text on screen.
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
# GitHub Actions obeys a line of a log that starts with ::. It, Azure Pipelines and TeamCity obey
# the others anywhere in a line.
_CI_COMMAND = re.compile(r"^([^\S\n]*):(?=:)|#(?=#(?:vso|teamcity)?\[)", re.M)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)


def without_ci_commands(text: str) -> str:
    """Spell out the first character of anything that a CI service would obey, as JSON would."""
    return _CI_COMMAND.sub(lambda found: f"{found[1] or ''}\\u{ord(found[0][-1]):04x}", text)


def one_line(text: str, width: int = 100) -> str:
    """The start of `text` as a single printable line."""
    line = printable(" ".join(text.split(maxsplit=width)[:width]))
    return line if len(line) <= width else line[: width - 1] + "…"


def first_line(error: object) -> str:
    """Return the cause in an agent's error, without the advice after it. Empty if it has none."""
    return error.partition("\n")[0] if isinstance(error, str) else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(names: Sequence[str], most: int = 3) -> str:
    """Join the first few names for a sentence, as in "a, b, c and 4 more"."""
    shown = [one_line(name, 60) for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def dollars(amount: float | None) -> str:
    """Format a cost, with more decimals the smaller it is."""
    if amount is None:
        return "unknown"
    decimals = 2 if amount >= 1 or amount == 0 else 4 if amount >= 0.001 else 6
    return f"${amount:,.{decimals}f}"


def duration(milliseconds: float | None) -> str:
    """Format a duration in milliseconds, or in seconds from one second up."""
    if milliseconds is None:
        return "unknown"
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


def figure(number: float) -> str:
    """Format any number with three significant digits, or whole if it is larger."""
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def confidence_level(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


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
    """Print `text`. A reader that has gone, like `head`, changes neither work nor exit code."""
    try:
        print(without_ci_commands(printable(text)), file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
