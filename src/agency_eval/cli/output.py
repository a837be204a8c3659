"""Results go to stdout, and progress to stderr."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any, Protocol

from agency_eval.core.messages import notice, one_line, show

_FIRST_LINE_SECONDS, _MOST_SECONDS_BETWEEN_LINES = 10, 30


class Bar(Protocol):
    def __call__(self, done: int, total: int, label: str = "judged") -> None: ...


def say(text: str = "") -> None:
    show(text, sys.stdout)


def progress_bar() -> contextlib.AbstractContextManager[Bar]:
    """Show progress as a bar, or where stderr is no terminal as a line now and then."""
    return _bar() if sys.stderr.isatty() else _lines()


@contextlib.contextmanager
def _lines() -> Iterator[Bar]:
    latest: list[Any] = []
    is_over = threading.Event()

    def update(done: int, total: int, label: str = "judged") -> None:
        latest[:] = done, total, label

    def print_lines() -> None:
        seconds = _FIRST_LINE_SECONDS
        while not is_over.wait(seconds):
            notice("{:,}/{:,} {}".format(*latest) if latest else "Working.")
            seconds = min(2 * seconds, _MOST_SECONDS_BETWEEN_LINES)

    threading.Thread(target=print_lines, daemon=True).start()
    try:
        yield update
    finally:
        is_over.set()


@contextlib.contextmanager
def _bar() -> Iterator[Bar]:
    from rich import console, progress, table

    bar = progress.Progress(
        progress.BarColumn(bar_width=24),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.description}", markup=False, table_column=table.Column()),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
    )
    task = bar.add_task("")

    def update(done: int, total: int, label: str = "judged") -> None:
        bar.update(task, completed=done, total=total, description=one_line(label, 400))
        if not bar.live.is_started:  # Not before, so that an early error stands alone.
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
