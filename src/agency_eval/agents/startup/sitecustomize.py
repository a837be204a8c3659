"""Noticing when a baseline loads one of today's files.

Any Python that finds this folder on its path runs this as it starts, so it imports nothing of ours.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Collection
from typing import Any

VARIABLE = "AGENCY_EVAL_OFF_LIMITS"
"""Names a file with the paths. What is loaded is noted in a file beside it."""
LOADED = ".loaded"


def watch_for(files: Collection[str], note: Callable[[str], object]) -> None:
    """Call `note` with each of these real paths that is opened or imported from now on."""
    names = {os.path.basename(file) for file in files}

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" or event == "exec":
            path = getattr(arguments[0], "co_filename", arguments[0])
            is_suspect = isinstance(path, (str, os.PathLike)) and os.path.basename(path) in names
            if is_suspect and os.path.realpath(path) in files:
                note(os.path.realpath(path))

    sys.addaudithook(audit)


def _start(listing: str) -> None:
    def note(path: str) -> None:
        with open(listing + LOADED, "wb") as file:
            file.write(os.fsencode(path))

    with open(listing, "rb") as file:
        watch_for(set(os.fsdecode(file.read()).split("\0")), note)
    # The environment may have a module of this name of its own.
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    ours = sys.modules.pop(__name__)
    with contextlib.suppress(ImportError):
        __import__(__name__)
    sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _start(os.environ[VARIABLE])
