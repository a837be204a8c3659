"""Results go to stdout, and progress to stderr."""

import contextlib
import os
import sys
from collections.abc import Iterator

from agency_eval.core.messages import Progress, printable


def say(text: str = "") -> None:
    """Print a result. A reader that has gone, like `head`, must not change the exit code."""
    try:
        print(printable(text), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Progress | None]:
    """A bar that appears with the first report of progress, and only on a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
    )
    task = bar.add_task(label)

    def advance(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        bar.start()

    try:
        yield advance
    finally:
        bar.stop()
