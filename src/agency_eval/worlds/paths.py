"""Absolute paths as text, and copying files so that no link is ever written through.

A *layer* is a folder that holds files under their absolute paths: `layer + "/home/me/agent.py"`.
"""

import contextlib
import functools
import os
import shutil
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Iterator

from agency_eval.core.folders import remove_tree


def is_within(path: str, folder: str) -> bool:
    """Say whether a path is a folder or lies under it. No link is resolved."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def lineage(path: str) -> Iterator[str]:
    """Yield a path and each folder above it, except the root."""
    while path not in ("", "/"):
        yield path
        path = path.rpartition("/")[0]


def is_within_any(path: str, folders: Collection[str]) -> bool:
    """Say whether a path is one of these, or lies under one. Give a set if there are many."""
    return bool(folders) and ("/" in folders or any(each in folders for each in lineage(path)))


def outermost(paths: Iterable[str]) -> list[str]:
    """Sort paths, and leave out each that lies under another."""
    unique = set(paths)
    if "/" in unique:
        return ["/"]
    return sorted(path for path in unique if not is_within_any(os.path.dirname(path), unique))


def place_of(path: str) -> str:
    """Return where a file really is. If it is itself a link, that is the link's own place."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)


def entries_of(folder: str) -> list[os.DirEntry[str]]:
    """List a folder, or nothing if it is gone or can't be read."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def walk(folder: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield all under a folder, each with its path from there, which starts with a slash."""
    waiting = [""]
    while waiting:
        inner = waiting.pop()
        for entry in entries_of(folder + inner):
            name = f"{inner}/{entry.name}"
            if entry.is_dir(follow_symlinks=False):
                waiting.append(name)
            yield name, entry


def files_under(folder: str) -> Iterator[str]:
    """Yield each file and link under a folder, by its path from there."""
    return (name for name, entry in walk(folder) if not entry.is_dir(follow_symlinks=False))


def is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def is_reached_directly(layer: str, path: str) -> bool:
    """Say whether only real folders lead to a path of a layer, so that it can't be elsewhere."""
    return all(is_real_folder(layer + folder) for folder in lineage(os.path.dirname(path)))


def clear_way(layer: str, path: str) -> str:
    """Make room for a file in a layer, with real folders in place of any links above it."""
    for folder in reversed(list(lineage(os.path.dirname(path)))):
        if not is_real_folder(layer + folder):
            remove_tree(layer + folder)
            os.mkdir(layer + folder)
    remove_tree(layer + path)
    return layer + path


def copy_file(source: str, target: str) -> None:
    """Copy a file or a link to a new path, with its mode and times. It is cloned if it can be."""
    status = os.lstat(source)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISREG(status.st_mode):
        if not _clone(source, target, status.st_size):
            shutil.copyfile(source, target)
        os.chmod(target, stat.S_IMODE(status.st_mode))
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def copy_tree(
    source: str,
    target: str,
    skip: Callable[[os.DirEntry[str]], bool] = lambda entry: False,
    copy: Callable[[str, str], None] = copy_file,
) -> None:
    """Copy a folder with its links as links, and without what is skipped or can't be read."""
    os.makedirs(target, exist_ok=True)
    for entry in entries_of(source):
        if skip(entry):
            continue
        if entry.is_dir(follow_symlinks=False):
            copy_tree(entry.path, f"{target}/{entry.name}", skip, copy)
        else:
            with contextlib.suppress(PermissionError, FileNotFoundError):
                copy(entry.path, f"{target}/{entry.name}")


def empty_folder(folder: str) -> None:
    """Remove all that a folder holds."""
    for entry in entries_of(folder):
        remove_tree(entry.path)


def _clone(source: str, target: str, size: int) -> bool:
    """Make a file that shares its blocks with another, as APFS, Btrfs and XFS can."""
    if size < 64 * 1024:  # For a small file, asking costs as much as copying.
        return False
    if sys.platform == "darwin":
        return _clonefile()(os.fsencode(source), os.fsencode(target), 0) == 0
    import fcntl

    ficlone = 0x40049409
    with open(source, "rb") as old, open(target, "wb") as new:
        try:
            fcntl.ioctl(new, ficlone, old.fileno())
        except OSError:
            return False
    return True


@functools.cache
def _clonefile() -> Callable[[bytes, bytes, int], int]:
    import ctypes

    return ctypes.CDLL(None).clonefile
