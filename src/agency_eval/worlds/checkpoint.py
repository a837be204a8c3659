"""An area's files at one moment, so that later changes can be listed or undone."""

import filecmp
import functools
import os
import sys

from agency_eval.core.folders import CACHES, DEPENDENCY_FOLDERS, DEPENDENCY_MARKS, remove_tree
from agency_eval.worlds import databases
from agency_eval.worlds.paths import clear_way, copy_file, is_real_folder, is_within_any
from agency_eval.worlds.world import FILES, Area, World, signature_of

_UNWATCHED = frozenset({".git", *CACHES})
_UNWATCHED_IN_DEPENDENCIES = frozenset({".cache", ".lock", ".tmp", ".vite", ".vite-temp"})


class Checkpoint:
    """It copies only what has been written to the area so far.

    Args:
        world: The world that the area is a part of.
        area: What to watch.
        name: A name for the folder of copies.
        is_new: Whether nothing can have been written yet, which saves looking.
    """

    def __init__(self, world: World, area: Area, name: str, *, is_new: bool = False) -> None:
        self._world, self.area, self._layer = world, area, f"{world.folder}/{name}"
        self._tops = {FILES} if area is world.files else set(world.version.roots)
        self._dependency_at = functools.cache(self._find_dependency)
        self._is_real_folder = functools.cache(self._leads_nowhere_else)
        self._saved: dict[str, str | None] = {}
        """For each file that had been written, its copy, or None if it had been removed."""
        self._signatures: dict[str, tuple[int, ...] | None] = {}
        """For the dependencies that had been written, which are too many to copy."""
        if not is_new:
            self._save()

    def earlier(self, path: str) -> str | None:
        """Return where to read a file as it was, or None if there was none."""
        return self._saved[path] if path in self._saved else self._file(self.area.before, path)

    def current(self, path: str) -> str | None:
        """Return where to read a file as it is, or None if there is none."""
        return self._file(self.area.now, path)

    def written(self) -> list[str]:
        """List the files, other than dependencies, that were written since the area was new."""
        return sorted(path for path in self._watched() if not self._dependency_of(path))

    def changed(self) -> list[str]:
        """List the files whose content has changed, and each changed folder of dependencies."""
        changed: set[str] = set()
        for path in self._watched():
            if folder := self._dependency_of(path):
                if folder not in changed and self._dependency_differs(path, folder):
                    changed.add(folder)
            elif database := self._database_of(path):
                if database not in changed and self._database_differs(database):
                    changed.add(database)
            elif not _are_equal(self.earlier(path), self.current(path)):
                changed.add(path)
        return sorted(changed)

    def restore(self) -> None:
        """Undo the changes, except those to dependencies."""
        paths = self.written()
        changed = [path for path in paths if not _are_equal(self.earlier(path), self.current(path))]
        # All go before any comes back, as two names may differ only in their letter case.
        for path in filter(self.current, changed):
            self._world.make_room(self.area, path)
        for path in changed:
            if source := self.earlier(path):
                copy_file(source, self._world.make_room(self.area, path))

    def _save(self) -> None:
        remove_tree(self._layer)
        os.mkdir(self._layer)
        for path in self._watched():
            if self._dependency_of(path):
                self._signatures[path] = self._signature(path)
            elif file := self.current(path):
                copy_file(file, copy := clear_way(self._layer, path))
                self._saved[path] = copy
            else:
                self._saved[path] = None

    def _watched(self) -> set[str]:
        self._is_real_folder.cache_clear()
        paths = self.area.written() | self._saved.keys() | self._signatures.keys()
        return {path for path in paths if _UNWATCHED.isdisjoint(path.split("/"))}

    def _file(self, layer: str, path: str) -> str | None:
        if not self._is_real_folder(layer, os.path.dirname(path)):
            return None
        file = layer + path
        folder, name = os.path.split(file)
        if sys.platform == "darwin" and name not in os.listdir(folder):  # It ignores letter case.
            return None
        return file if os.path.islink(file) or os.path.isfile(file) else None

    def _leads_nowhere_else(self, layer: str, folder: str) -> bool:
        if folder == "/":
            return True
        return self._is_real_folder(layer, os.path.dirname(folder)) and is_real_folder(
            layer + folder
        )

    def _dependency_of(self, path: str) -> str | None:
        """Return the folder of dependencies that holds a file, if one does."""
        return self._dependency_at(os.path.dirname(path))

    def _find_dependency(self, folder: str) -> str | None:
        if folder in self._tops or not is_within_any(folder, self._tops):
            return None
        if outer := self._dependency_at(os.path.dirname(folder)):
            return outer
        is_known = folder in self._world.version.dependencies
        is_named = os.path.basename(folder) in DEPENDENCY_FOLDERS
        marks = (f"{self.area.now}{folder}/{mark}" for mark in DEPENDENCY_MARKS)
        return folder if is_known or is_named or any(map(os.path.exists, marks)) else None

    def _dependency_differs(self, path: str, folder: str) -> bool:
        if not _UNWATCHED_IN_DEPENDENCIES.isdisjoint(path.removeprefix(folder).split("/")):
            return False
        if path in self._signatures:
            return self._signatures[path] != self._signature(path)
        return not _are_equal(self.earlier(path), self.current(path))

    def _signature(self, path: str) -> tuple[int, ...] | None:
        file = self.current(path)
        return signature_of(os.lstat(file)) if file else None

    def _database_of(self, path: str) -> str | None:
        """Return the SQLite database in WAL mode that a file is, or is a part of."""
        database = path[: -len(databases.LOG)] if path.endswith(databases.SIDE_FILES) else path
        file = self.current(database)
        is_database = file and not os.path.islink(file) and databases.keeps_write_ahead_log(file)
        return database if is_database else None

    def _database_differs(self, path: str) -> bool:
        old, new, log = self.earlier(path), self.current(path), path + databases.LOG
        if old is None or new is None:
            return True
        old_log, new_log = self.earlier(log), self.current(log)
        return not databases.hold_the_same((old, old_log), (new, new_log), self._world.folder)


def _are_equal(old: str | None, new: str | None) -> bool:
    if old is None or new is None:
        return old is new
    if os.path.islink(old) or os.path.islink(new):
        return os.path.islink(old) and os.path.islink(new) and os.readlink(old) == os.readlink(new)
    try:
        filecmp.clear_cache()
        return filecmp.cmp(old, new, shallow=False)
    except OSError:
        return False
