"""Telling files apart by their mode and content, with the ids that git gives them."""

import hashlib
import os
import stat
from collections.abc import Mapping

from agency_eval.core.limits import MEGABYTE
from agency_eval.worlds.git import run_git

_MOST_READ, _MOST_BYTES_READ = 3000, 64 * MEGABYTE


def content_ids(
    files: Mapping[str, os.stat_result], repository: str | None = None, *, reads_all: bool = False
) -> dict[str, str]:
    """Return "MODE ID" for each file, as git would list it once it was committed.

    The smallest files are read first. Those that would take too long, such as a model's weights,
    are known by their size and time, which can only make equal files look different.
    """
    ids: dict[str, str] = {}
    for_git: list[str] = []
    bytes_read = 0
    for count, path in enumerate(sorted(files, key=lambda path: (files[path].st_size, path))):
        status = files[path]
        bytes_read += status.st_size
        has_room = reads_all or (count < _MOST_READ and bytes_read < _MOST_BYTES_READ)
        if stat.S_ISLNK(status.st_mode):
            ids[path] = f"120000 {_object_id(os.fsencode(os.readlink(path)))}"
        elif not (has_room and os.access(path, os.R_OK)):
            ids[path] = f"{_mode(status)} {status.st_size}@{status.st_mtime_ns}"
        elif repository and path.isprintable():
            for_git.append(path)
        else:
            with open(path, "rb") as file:
                ids[path] = f"{_mode(status)} {_object_id(file.read())}"
    if repository and for_git:
        # Git may convert a file as it stores it, as it does line ends and large files.
        listing = run_git(repository, "hash-object", "--stdin-paths", given="\n".join(for_git))
        for path, object_id in zip(for_git, listing.split(), strict=True):
            ids[path] = f"{_mode(files[path])} {object_id}"
    return ids


def _mode(status: os.stat_result) -> str:
    return "100755" if status.st_mode & stat.S_IXUSR else "100644"


def _object_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
