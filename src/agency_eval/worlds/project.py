"""The user's project as it is when a job starts: which files it has, and what each is to it."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.folders import (
    CACHES,
    DEPENDENCY_FOLDERS,
    DEPENDENCY_MARKS,
    RESULT_SUFFIXES,
    holds_runs,
    is_our_result,
)
from agency_eval.core.key_files import is_secrets_file
from agency_eval.core.limits import MAX_PROJECT_FILES
from agency_eval.core.secrets import is_env_file
from agency_eval.worlds.checkout import Checkout
from agency_eval.worlds.content import content_ids
from agency_eval.worlds.git import is_repository
from agency_eval.worlds.paths import entries_of, outermost

LOG_SUFFIXES = (".log", ".out", ".err")
_MOST_OPENED = 2000
"""How many of the newest untracked files are opened, to see whether they are our own results."""


class Project:
    """One look at the project's folders, which all the versions of a job share.

    Args:
        tops: Each is a git repository, or a folder that is in none.
        hidden: What no trial may see, such as the suite.
    """

    def __init__(self, tops: Iterable[str], hidden: Iterable[str]) -> None:
        self.tops = sorted(set(tops))
        self.roots = outermost(self.tops)
        self.hidden = set(hidden)
        """It grows by the runs and results that are found, which hold the suite's answers."""
        self.checkouts: dict[str, Checkout] = {}
        self.own: dict[str, os.stat_result] = {}
        """The files that make up today's version: all but those that git ignores."""
        self.shared: dict[str, os.stat_result] = {}
        """The files that all versions have as they are today, such as data and `.env`."""
        self.dependencies: list[str] = []
        self.other_repositories: list[str] = []
        self.listings: dict[str, list[str]] = {}
        """The names in each folder."""
        for top in filter(is_repository, self.tops):
            # Only a revision needs git, and it reports the problem.
            with contextlib.suppress(InputError):
                self.checkouts[top] = Checkout(top)
        for root in self.roots:
            self._look_at(root, None)
        self._hide_results()

    @functools.cached_property
    def ids(self) -> dict[str, str]:
        """The mode and content of each of `own`, written as git writes them."""
        in_index: dict[str, str | None] = {}
        for checkout in self.checkouts.values():
            in_index |= checkout.tracked
        ids = {path: id for path in self.own if (id := in_index.get(path))}
        unknown = {path: self.own[path] for path in self.own.keys() - ids.keys()}
        for root, checkout in self.checkouts.items():
            edited = {path: unknown.pop(path) for path in unknown.keys() & checkout.tracked.keys()}
            ids |= content_ids(edited, root, reads_all=True)
        return ids | content_ids(unknown, next(iter(self.checkouts), None))

    @functools.cached_property
    def shared_ids(self) -> dict[str, str]:
        """The same for each of `shared`."""
        return content_ids(self.shared)

    @functools.cached_property
    def newest(self) -> list[str]:
        """All its files, from the one that was last written."""
        times = {path: status.st_mtime_ns for path, status in (self.own | self.shared).items()}
        return sorted(times, key=times.__getitem__, reverse=True)

    @functools.cached_property
    def files_of_keys(self) -> list[str]:
        """The `.env` files and the like."""
        return [
            f"{folder}/{name}"
            for folder, names in self.listings.items()
            for name in names
            if is_secrets_file(name) or (".env" in name and is_env_file(name))
        ]

    def is_tracked(self, path: str) -> bool:
        return any(path in checkout.tracked for checkout in self.checkouts.values())

    def _look_at(self, folder: str, checkout: Checkout | None) -> None:
        checkout = self.checkouts.get(folder, checkout)
        entries = entries_of(folder)
        names = [entry.name for entry in entries]
        is_top = folder in self.tops
        if not (is_top or (checkout and checkout.tracks_any_in(folder))):
            if self._is_set_aside(folder, names):
                return
            if ".git" in names:
                self.other_repositories.append(folder)
        self.listings[folder] = names
        for entry in entries:
            if entry.path in self.hidden or entry.name in CACHES:
                continue
            if entry.name == ".git":
                # The history of the project holds the suite, and every other version.
                if is_top or (checkout and folder in checkout.submodules):
                    self.hidden.add(entry.path)
            elif entry.is_dir(follow_symlinks=False):
                self._look_at(entry.path, checkout)
            else:
                self._add_file(entry, checkout)
        if len(self.own) + len(self.shared) > MAX_PROJECT_FILES:
            raise InputError(
                f"{self.roots[0]} holds over {MAX_PROJECT_FILES:,} files, besides its "
                "dependencies. Run from the agent's own repository or folder."
            )

    def _is_set_aside(self, folder: str, names: list[str]) -> bool:
        """Note a folder of dependencies or of runs, whose files are no part of any version."""
        is_marked = any(mark in names for mark in DEPENDENCY_MARKS)
        if is_marked or os.path.basename(folder) in DEPENDENCY_FOLDERS:
            self.dependencies.append(folder)
            return True
        if (".gitignore" in names or "config.json" in names) and holds_runs(Path(folder)):
            self.hidden.add(folder)
            return True
        return False

    def _add_file(self, entry: os.DirEntry[str], checkout: Checkout | None) -> None:
        try:
            status = entry.stat(follow_symlinks=False)
        except OSError:
            return
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return
        path = entry.path
        if checkout and path in checkout.tracked:
            self.own[path] = status
        elif (checkout and path not in checkout.untracked) or self._is_setting(entry):
            self.shared[path] = status
        else:
            self.own[path] = status

    def _is_setting(self, entry: os.DirEntry[str]) -> bool:
        """Say whether an untracked file belongs to this machine, and not to a version."""
        name = entry.name
        is_linked_dependency = entry.is_symlink() and name in (".venv", *DEPENDENCY_FOLDERS)
        return is_linked_dependency or name.endswith(LOG_SUFFIXES) or is_env_file(name)

    def _hide_results(self) -> None:
        """Hide the results that we wrote outside a run. One that git tracks is the user's own."""
        candidates = [
            (status.st_mtime_ns, path)
            for files in (self.own, self.shared)
            for path, status in files.items()
            if path.endswith(RESULT_SUFFIXES) and not self.is_tracked(path)
        ]
        for _, path in sorted(candidates, reverse=True)[:_MOST_OPENED]:
            if is_our_result(Path(path)):
                self.hidden.add(path)
                self.own.pop(path, None)
                self.shared.pop(path, None)
