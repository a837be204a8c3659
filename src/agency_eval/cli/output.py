"""Results go to stdout, and progress to stderr."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from agency_eval.core.messages import show


def say(text: str = "") -> None:
    show(text, sys.stdout)


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[..., None] | None]:
    """Gives a function of done, total and a label, or None when stderr is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    bar = progress.Progress(
        progress.BarColumn(bar_width=24),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
    )
    task = bar.add_task("")

    def update(done: int, total: int, label: str = "judged") -> None:
        bar.update(task, completed=done, total=total, description=label)
        if not bar.live.is_started:  # Not before, so that an early error stands alone.
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
