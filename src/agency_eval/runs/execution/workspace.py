"""A slot's working directories: filling them, finding what a trial changed, and undoing it."""

import filecmp
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from agency_eval.core.folders import CACHES, not_copyable, remove_tree
from agency_eval.core.limits import MEGABYTE
from agency_eval.core.secrets import is_env_file
from agency_eval.records.record import Change, FileChange

_LARGEST_DIFFED = 200_000
_MOST_DIFF_CHARACTERS = 2_000_000
_LARGEST_SEARCHED = 64 * MEGABYTE

_Index = dict[str, tuple[int, ...]]
"""For each path within a folder, its mode and whatever else changes when it is written to."""


class WatchedCopy:
    """A copy of a folder that can tell what has changed in it."""

    def __init__(self, source: str, path: str, *, follow_links: bool) -> None:
        self.source, self.path = source, path
        self._follow_links = follow_links
        self._copy()

    def touched(self) -> list[str]:
        """List each path that was added, removed or written to, with folders before their files."""
        now, before = _index(self.path), self._index
        return [] if now == before else sorted({path for path, _ in now.items() ^ before.items()})

    def changes(self, touched: list[str], workdir: str) -> list[FileChange]:
        """Describe the files whose content changed, by their paths from `workdir`."""
        found, room = [], _MOST_DIFF_CHARACTERS
        for name in touched:
            old, new = os.path.join(self.source, name), os.path.join(self.path, name)
            was_file = name in self._index and not stat.S_ISDIR(self._index[name][0])
            is_file = os.path.islink(new) or os.path.isfile(new)
            if not (was_file or is_file) or not {".git", *CACHES}.isdisjoint(name.split("/")):
                continue
            if was_file and is_file and _are_equal(old, new):
                continue
            change: Change = "added" if not was_file else "modified" if is_file else "deleted"
            diff = _diff(old if was_file else None, new if is_file else None) if room > 0 else None
            room -= len(diff or "")
            found.append(FileChange(os.path.relpath(new, workdir), change, diff))
        return found

    def restore(self, touched: list[str]) -> None:
        """Make the copy equal to its source again."""
        if not touched:
            return
        try:
            whole = set(touched)
            for name in touched:
                # It came back with its folder, which may now be a link to the user's own.
                if any(str(folder) in whole for folder in PurePosixPath(name).parents):
                    continue
                old, new = os.path.join(self.source, name), os.path.join(self.path, name)
                remove_tree(new)
                if os.path.isdir(old) and not os.path.islink(old):
                    shutil.copytree(old, new, symlinks=True)
                elif os.path.lexists(old):
                    shutil.copy2(old, new, follow_symlinks=False)
            self._index = _index(self.path)
        except OSError:
            self._copy()

    def _copy(self) -> None:
        remove_tree(self.path)
        if self._follow_links:
            # Or a trial could write through a link into the suite's own files.
            shutil.copytree(self.source, self.path, ignore=not_copyable)
        else:
            shutil.copytree(self.source, self.path, symlinks=True)
        self._index = _index(self.path)


def keep_files(
    workdir: str, names: Iterable[str], target: Path, without_secrets: Callable[[bytes], bytes]
) -> None:
    """Move files of a working directory into the run, without any key or file of keys."""
    for name in names:
        source, kept = os.path.join(workdir, name), target / name
        is_inside_workdir = not name.startswith("../")
        if not is_inside_workdir or any(map(is_env_file, name.split("/"))):
            continue
        if not (os.path.islink(source) or os.path.isfile(source)):
            continue
        kept.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.islink(source) and os.path.getsize(source) <= _LARGEST_SEARCHED:
            os.chmod(source, os.stat(source).st_mode | 0o600)
            data = Path(source).read_bytes()
            if (cleaned := without_secrets(data)) != data:
                kept.write_bytes(cleaned)
                continue
        shutil.copy2(source, kept, follow_symlinks=False)


def all_paths(folder: str) -> list[str]:
    """List every path within a folder, without following links."""
    return list(_index(folder))


def _index(root: str) -> _Index:
    found: _Index = {}
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        try:
            entries = list(os.scandir(f"{root}/{prefix}"))
        except OSError:  # The agent removed the folder, or made it unreadable.
            continue
        for entry in entries:
            status, name = entry.stat(follow_symlinks=False), prefix + entry.name
            if not stat.S_ISDIR(status.st_mode):
                found[name] = status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            elif entry.name != "__pycache__":  # Left in place, it spares compiling for each trial.
                found[name] = (status.st_mode,)
                waiting.append(f"{name}/")
    return found


def _are_equal(old: str, new: str) -> bool:
    if os.path.islink(new):
        return os.path.islink(old) and os.readlink(old) == os.readlink(new)
    try:
        filecmp.clear_cache()
        return filecmp.cmp(old, new, shallow=False)
    except OSError:
        return False


def _diff(old: str | None, new: str | None) -> str | None:
    """Return a unified diff without its header, or None if the file is not one to show."""
    import difflib

    texts = []
    for path in (old, new):
        try:
            if path and (is_env_file(os.path.basename(path)) or os.path.islink(new or "")):
                return None
            if path and os.path.getsize(path) > _LARGEST_DIFFED:
                return None
            texts.append(Path(path).read_bytes().decode() if path else "")
        except (OSError, UnicodeDecodeError):
            return None
    if any("\0" in text for text in texts):
        return None
    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in texts)
    return "\n".join(list(difflib.unified_diff(before, after, lineterm=""))[2:])
