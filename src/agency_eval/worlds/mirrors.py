"""Stand-ins for what a copied world can't afford to copy: dependencies, and the home folder.

A mirror has real folders at the top, in which a trial can add and replace things. Below them are
links to the real files, which the fence makes read-only.
"""

import collections
import contextlib
import os
import stat
from collections.abc import Collection

from agency_eval.core.limits import MEGABYTE
from agency_eval.worlds.paths import copy_file, copy_tree, entries_of, is_within_any, lineage

_LARGEST_COPIED = 16 * MEGABYTE
_HOME_LEVELS, _MOST_IN_HOME, _MOST_IN_A_FOLDER = 3, 3000, 500
# Package managers write all over their caches, and can fill them again.
_PACKAGE_CACHES = frozenset(
    {".npm", ".local/share/pnpm/store", "Library/pnpm/store", ".yarn/berry", ".bun/install/cache"}
    | {
        f"{caches}/{tool}"
        for caches in (".cache", "Library/Caches")
        for tool in ("uv", "pip", "pnpm")
    }
)
_NEVER_COPIED = (".ssh", ".gnupg", ".Trash", "Keychains")


def mirror_dependencies(source: str, target: str) -> None:
    """Mirror a virtual environment, a `node_modules` or the like."""
    if os.path.exists(f"{source}/pyvenv.cfg"):
        _mirror_environment(source, target)
    elif os.path.basename(source) == "node_modules":
        _mirror_modules(source, target)
    else:
        os.symlink(source, target)


def mirror_home(home: str, source: str, layer: str, left_out: Collection[str]) -> None:
    """Give a layer the user's settings and logins, from the layer `source`."""
    waiting, room = collections.deque([(home, 1)]), _MOST_IN_HOME
    os.makedirs(layer + home, exist_ok=True)
    while waiting:
        folder, level = waiting.popleft()
        for entry in entries_of(source + folder):
            path = f"{folder}/{entry.name}"
            if path in left_out or path.removeprefix(f"{home}/") in _PACKAGE_CACHES:
                continue
            is_setting = level > 1 or entry.name.startswith(".") or entry.name == "Library"
            may_copy = is_setting and room > 0 and entry.name not in _NEVER_COPIED
            room -= 1
            if not entry.is_dir(follow_symlinks=False):
                _copy_or_link(entry, layer + path, may_copy=may_copy and not _is_program(entry))
            elif os.path.isdir(layer + path):  # It is on the way to the project.
                waiting.append((path, level if not is_setting else level + 1))
            elif may_copy and level <= _HOME_LEVELS and _is_small(entry.path):
                os.mkdir(layer + path)
                waiting.append((path, level + 1))
            else:
                _link(entry.path, layer + path)


def mirror_neighbours(root: str, layer: str, left_out: Collection[str]) -> None:
    """Link what lies beside the project, so that a path with `..` leads where it should."""
    for folder in lineage(os.path.dirname(root)):
        for entry in entries_of(folder) if _is_small(folder) else ():
            if not is_within_any(entry.path, left_out):
                _link(entry.path, layer + entry.path)


def _mirror_environment(source: str, target: str) -> None:
    """Copy what names the environment's or the project's path, and link the packages."""
    os.mkdir(target)
    is_site = os.path.basename(source) == "site-packages"
    for entry in entries_of(source):
        inner = f"{target}/{entry.name}"
        if not entry.is_dir(follow_symlinks=False):
            _copy_or_link(entry, inner, may_copy=True)
        elif entry.name.endswith(".dist-info"):  # Installers overlook one that is a link.
            copy_tree(entry.path, inner)
        elif not is_site and entry.name.startswith(("bin", "lib", "python", "site-packages")):
            _mirror_environment(entry.path, inner)
        elif entry.name != "__pycache__":
            os.symlink(entry.path, inner)


def _mirror_modules(source: str, target: str) -> None:
    """Link each package. A workspace's own link is relative, and so leads to the copy."""
    os.mkdir(target)
    for entry in entries_of(source):
        inner = f"{target}/{entry.name}"
        if not entry.is_dir(follow_symlinks=False):
            _copy_or_link(entry, inner, may_copy=True)
        elif entry.name.startswith("@") or entry.name == ".bin":
            _mirror_modules(entry.path, inner)
        elif entry.name == ".pnpm" or not entry.name.startswith("."):  # The others are caches.
            os.symlink(entry.path, inner)


def _copy_or_link(entry: os.DirEntry[str], target: str, *, may_copy: bool) -> None:
    with contextlib.suppress(FileExistsError, FileNotFoundError, PermissionError):
        is_small_file = entry.is_file() and entry.stat().st_size <= _LARGEST_COPIED
        if os.path.lexists(target):
            return
        if entry.is_symlink() or (may_copy and is_small_file):
            copy_file(entry.path, target)
        else:
            os.symlink(entry.path, target)


def _link(source: str, target: str) -> None:
    with contextlib.suppress(FileExistsError):
        os.symlink(source, target)


def _is_program(entry: os.DirEntry[str]) -> bool:
    try:
        return bool(entry.stat(follow_symlinks=False).st_mode & stat.S_IXUSR)
    except OSError:
        return False


def _is_small(folder: str) -> bool:
    return len(entries_of(folder)) <= _MOST_IN_A_FOLDER
