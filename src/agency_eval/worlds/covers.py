"""Choosing the folders that a mounted world shows copy-on-write, and the sockets within them."""

import contextlib
import os
import re
import stat
from collections.abc import Collection, Iterator

from agency_eval.core.limits import MEGABYTE
from agency_eval.worlds.home import home_folders
from agency_eval.worlds.paths import copy_file, entries_of, is_within, is_within_any, outermost
from agency_eval.worlds.version import Cover

_LARGEST_STOOD_IN = 64 * MEGABYTE


def plan_covers(roots: list[str], hidden: Collection[str], scratch: str) -> list[Cover]:
    """Cover the project and the home and temporary folders. Each comes after those above it."""
    places = (os.environ.get("TMPDIR"), "/tmp", "/var/tmp")
    temporary = [os.path.realpath(place) for place in places if place and os.path.isdir(place)]
    wanted = {*roots, *home_folders(), *temporary}
    wanted = {folder for folder in wanted if not is_within(folder, "/dev")}
    around_scratch = {folder for folder in wanted if is_within(scratch, folder)}
    planner = _Planner(roots, hidden, scratch)
    folders = [*outermost(around_scratch), *outermost(wanted - around_scratch)]
    return [cover for folder in folders for cover in planner.covers(folder)]


def listening_sockets() -> Iterator[str]:
    """Yield the path of each local service's socket. None connects through a layer."""
    with contextlib.suppress(OSError), open("/proc/net/unix", "rb") as table:
        rows = (line.rstrip(b"\n").split(None, 7) for line in table)
        for path in {os.fsdecode(row[7]) for row in rows if row[7:] and row[7][:1] == b"/"}:
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK(os.stat(path).st_mode):
                    yield os.path.realpath(path)


class _Planner:
    def __init__(self, roots: list[str], hidden: Collection[str], scratch: str) -> None:
        self._roots, self._hidden, self._scratch = roots, hidden, scratch
        self._stand_ins = 0
        with open("/proc/self/mountinfo", "rb") as table:
            escaped = [line.split(b" ")[4] for line in table]
        self._mounts = [
            os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), path))
            for path in escaped
        ]

    def covers(self, folder: str) -> Iterator[Cover]:
        """Cover a folder. One with a mount under it can't be a layer, so its parts are covered."""
        has_layers = not is_within(self._scratch, folder)
        if not any(mount.startswith(f"{folder}/") for mount in self._mounts):
            yield Cover(folder, folder, has_layers)
            return
        self._stand_ins += 1
        stand_in = f"{self._scratch}/stand-in-{self._stand_ins}"
        os.mkdir(stand_in)
        yield Cover(folder, stand_in, has_layers)
        for entry in entries_of(folder):
            if entry.path in self._hidden or entry.path == os.path.dirname(self._scratch):
                if entry.is_dir() and not is_within_any(entry.path, self._roots):
                    os.mkdir(f"{stand_in}/{entry.name}")
            elif entry.is_dir(follow_symlinks=False):
                os.mkdir(f"{stand_in}/{entry.name}")
                yield from self.covers(entry.path)
            else:
                yield from self._stand_in_for(entry, f"{stand_in}/{entry.name}")

    def _stand_in_for(self, entry: os.DirEntry[str], target: str) -> Iterator[Cover]:
        """Copy a file. A large one outside the project is shown read-only instead."""
        with contextlib.suppress(OSError):
            status = entry.stat(follow_symlinks=False)
            is_large = status.st_size > _LARGEST_STOOD_IN
            if stat.S_ISSOCK(status.st_mode):
                os.mknod(target)
            elif is_large and not is_within_any(entry.path, self._roots):
                os.mknod(target)
                yield Cover(entry.path, entry.path, has_layers=False)
            else:
                copy_file(entry.path, target)
