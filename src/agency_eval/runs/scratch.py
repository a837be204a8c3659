"""The temporary folder in which a run's trials work, far from the project and the run."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from agency_eval.core.folders import SCRATCH_PREFIX, remove_tree

SNAPSHOT = "snapshot"
"""Within it, the project as it was when the run started."""


@contextlib.contextmanager
def scratch_folder(within: str | None = None) -> Iterator[Path]:
    """Make a private folder, and remove it at the end, with any that a killed run left."""
    parent = Path(within or tempfile.gettempdir()).resolve()
    for folder in parent.glob(f"{SCRATCH_PREFIX}*"):
        with contextlib.suppress(OSError), locked(folder):
            if folder.lstat().st_uid == os.getuid():
                remove_tree(folder)
    with contextlib.ExitStack() as stack:
        while True:  # Another run may take a folder for a stale one before it is locked.
            folder = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=parent))
            with contextlib.suppress(BlockingIOError, FileNotFoundError):
                stack.enter_context(locked(folder))
                if folder.exists():
                    break
        stack.callback(remove_tree, folder)
        yield folder


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder until the end, or until this process dies. Raises BlockingIOError if held."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
