"""What git knows of a repository's files as they are today."""

import bisect
import os
from concurrent.futures import ThreadPoolExecutor

from agency_eval.worlds.git import SUBMODULE, ask_git, is_repository, list_with_git


class Checkout:
    """Today's files of one repository and its submodules, by their absolute paths.

    Raises InputError if git can't read it.
    """

    def __init__(self, root: str) -> None:
        self.root = root
        self.tracked: dict[str, str | None] = {}
        """Each file's mode and object id, or None if it may have been edited since it was added."""
        self.untracked: set[str] = set()
        """The files that git neither tracks nor ignores."""
        self.left_out: set[str] = set()
        """The files that a sparse checkout leaves out."""
        self.submodules: list[str] = []
        self._touched: list[str] = []
        self._read(root)
        self._sorted = sorted(self.tracked)

    def tracks_any_in(self, folder: str) -> bool:
        """Say whether git tracks a file under this folder."""
        place = bisect.bisect(self._sorted, f"{folder}/")
        return place < len(self._sorted) and self._sorted[place].startswith(f"{folder}/")

    def is_clean(self) -> bool:
        """Say whether it has only what is committed. It asks about few files, if it can."""
        if (
            self.untracked
            or ask_git(self.root, "diff-index", "--cached", "--quiet", "HEAD") is None
        ):
            return False
        if not (self._touched or self.submodules):
            return True
        is_few = len(self._touched) < 100 and not self.submodules
        paths = [f":(literal){path}" for path in self._touched] if is_few else []
        return ask_git(self.root, "status", "--porcelain", "-uno", "--", *paths) == ""

    def _read(self, root: str) -> None:
        with ThreadPoolExecutor() as threads:
            # Not `git status` or `git diff`, which would read each file whose time has changed.
            touched = threads.submit(
                list_with_git, root, "diff-files", "--name-only", "--ignore-submodules"
            )
            others = threads.submit(
                list_with_git, root, "ls-files", "--others", "--exclude-standard"
            )
            self._read_index(root)
        self._touched += [f"{root}/{name}" for name in touched.result()]
        self.tracked |= dict.fromkeys(self._touched)
        self.untracked.update(f"{root}/{name}" for name in others.result())

    def _read_index(self, root: str) -> None:
        for entry in list_with_git(root, "ls-files", "--stage", "-v"):
            details, _, name = entry.partition("\t")
            path = f"{root}/{name}"
            if details[0] == "H" and details[2:8] != SUBMODULE:
                self.tracked[path] = details[2:-2]
            elif details[2:8] == SUBMODULE:
                if is_repository(path):
                    self.submodules.append(path)
                    self._read(path)
            elif details[0] in "Ss" and not os.path.lexists(path):
                self.left_out.add(path)
            else:  # It has a conflict, or git has been told to overlook its edits.
                self.tracked[path] = None
