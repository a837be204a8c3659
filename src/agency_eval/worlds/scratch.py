"""The temporary folder that holds a version's files and its trials' worlds."""

import contextlib
import os
import stat
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.folders import SCRATCH_PREFIX, remove_tree
from agency_eval.worlds.paths import entries_of, is_within_any

# It waits until we are gone, even by `kill -9`. Our other processes may write for a moment more.
_JANITOR = """
read line
for attempt in 1 2 3 4 5; do
  chmod -R u+rwx "$FOLDER"; rm -rf "$FOLDER"; rmdir "${FOLDER%/*}"; sleep 1
done
"""


def scratch_homes() -> list[str]:
    """List the folders in which this user's scratch folders may be, the best first."""
    # Unlike /tmp, /var/tmp is seldom kept in memory.
    places = (os.environ.get("TMPDIR"), "/var/tmp", "/tmp", "/dev/shm")
    usable = (os.path.realpath(place) for place in places if place and os.path.isdir(place))
    return list(dict.fromkeys(f"{place}/{SCRATCH_PREFIX}{os.getuid()}" for place in usable))


@contextlib.contextmanager
def scratch_folder(outside: Collection[str] = (), within: str | None = None) -> Iterator[str]:
    """Make a private folder that is removed at the end, however this process ends.

    Args:
        outside: Folders that it must not be in, such as the project.
        within: The folder to make it in, in place of the usual ones.
    """
    homes = [f"{os.path.realpath(within)}/{SCRATCH_PREFIX}{os.getuid()}"] if within else []
    homes = homes or [home for home in scratch_homes() if not is_within_any(home, outside)]
    with contextlib.ExitStack() as stack:
        for home in homes:
            with contextlib.suppress(OSError):
                folder = _make_locked(home, stack)
                break
        else:
            raise InputError(
                "no temporary folder can be made outside the project and your home folder. "
                "Set TMPDIR to one, or run from the agent's own folder."
            )
        with removed_at_the_end(folder):
            yield folder


@contextlib.contextmanager
def removed_at_the_end(folder: str) -> Iterator[None]:
    """Remove a folder, and its parent if that is then empty, however this process ends."""
    janitor = subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR],
        cwd="/",
        env={"FOLDER": folder, "PATH": os.defpath},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with janitor:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # Then the janitor tries.
                remove_tree(folder)
                janitor.kill()
                os.rmdir(os.path.dirname(folder))


@contextlib.contextmanager
def locked(folder: str | Path) -> Iterator[None]:
    """Hold a folder until the end, or until this process dies. Raises BlockingIOError if held."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _make_locked(home: str, stack: contextlib.ExitStack) -> str:
    """Make a new folder in `home`, and remove any that a crash of the machine left there."""
    while True:  # Another job may remove `home`, or take the new folder for a stale one.
        with contextlib.suppress(FileExistsError):
            os.mkdir(home, 0o700)
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            status = os.lstat(home)
            if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
                raise PermissionError(f"{home} is another user's")
            for entry in entries_of(home):
                with contextlib.suppress(OSError), locked(entry.path):
                    remove_tree(entry.path)
            folder = tempfile.mkdtemp(prefix="", dir=home)
            stack.enter_context(locked(folder))
            if os.path.exists(folder):
                return folder
