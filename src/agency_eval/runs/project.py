"""The files of the user's project that trials get a copy of."""

import fnmatch
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside
from agency_eval.core.folders import (
    CACHES,
    SCRATCH_PREFIX,
    git,
    holds_dependencies,
    holds_runs,
    is_our_result,
)
from agency_eval.core.limits import MAX_AGENT_FILES, MAX_PROJECT_BYTES, MEGABYTE
from agency_eval.core.secrets import is_env_file

CODE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".go", ".rs", ".agency")
# What lies outside the current folder is copied while it is this small, and is otherwise linked.
# A folder that the agent's code names or imports may instead fill what the project's limits leave.
_NEIGHBOUR_FILES, _NEIGHBOUR_BYTES = 2000, 50 * MEGABYTE
_LEVELS_UP = 2


class Project(msgspec.Struct):
    """What to copy, by absolute path. The copy keeps those paths, below a folder of its own."""

    folders: list[str] = []
    files: dict[str, int] = {}
    """Each file's size."""
    links: dict[str, str] = {}
    """Where each link leads."""

    def add(self, other: "Project") -> None:
        self.folders += other.folders
        self.files |= other.files
        self.links |= other.links

    def copy_to(self, target: Path) -> None:
        """Make the copy. A link to something that is copied leads to its copy."""
        for folder in self.folders:
            os.makedirs(f"{target}{folder}", exist_ok=True)
        for path in (*self.files, *self.links):
            os.makedirs(f"{target}{os.path.dirname(path)}", exist_ok=True)
        for file in self.files:
            shutil.copy2(file, f"{target}{file}")
        folders = set(self.folders)
        for link, destination in self.links.items():
            if destination in self.files or destination in folders:
                destination = os.path.relpath(destination, os.path.dirname(link))
            os.symlink(destination, f"{target}{link}")


class _TooLarge(Exception):
    pass


class Survey:
    """Finds what a trial's copy holds.

    Args:
        hidden: What the agent must not see, such as the suite.
        linked: Patterns of paths, from the current folder, to link and not copy.
    """

    def __init__(self, hidden: Iterable[Path], linked: Iterable[str]) -> None:
        self._hidden = {os.path.realpath(path) for path in hidden}
        self._linked = [os.path.abspath(pattern) for pattern in linked]
        self._project = Project()
        self._trees: list[str] = []
        self._room = _NEIGHBOUR_FILES, _NEIGHBOUR_BYTES

    def project(
        self,
        workdirs: list[str],
        agent_folder: str | None,
        command: str,
        import_folders: Iterable[str] = (),
    ) -> Project:
        """List the working directories, the agent's folder, and what they may reach by `..`.

        With no working directory, every input has files of its own, and the agent needs only
        its code. Then the current folder is copied as far as it is small.
        """
        for folder in sorted(map(os.path.realpath, workdirs)):
            if not self._is_covered(folder):
                self._add_whole(folder)
        here = os.path.realpath(os.curdir)
        for path in (os.path.realpath(agent_folder or here), here):
            self._add_if_small(path, is_used=path != here)
        homes = dict.fromkeys((here, os.path.realpath(agent_folder or here)))
        repositories = {home: git(home, "rev-parse", "--show-toplevel") for home in homes}
        # Before the room goes to what the agent may not need.
        for path in map(os.path.realpath, import_folders):
            if any(root and is_inside(path, root) for root in repositories.values()):
                self._add_if_small(path, is_used=True)
        for home, repository in repositories.items():
            for path, is_named in self._neighbours(home, repository, command):
                self._add_if_small(path, is_used=is_named)
        return self._project

    def _add_whole(self, folder: str) -> None:
        found = Project()
        try:
            self._add(folder, found, [MAX_AGENT_FILES, MAX_PROJECT_BYTES])
        except _TooLarge:
            largest = _largest_part(found, folder)
            raise InputError(
                f"{folder} holds over {MAX_AGENT_FILES:,} files or "
                f"{MAX_PROJECT_BYTES // MEGABYTE:,} MB, much of it in {largest}, and each trial "
                f"would get a copy. Share what the agent only reads with --link {largest}, or let "
                "all trials work in the folder itself with --cwd ., or run from a smaller folder."
            ) from None
        self._project.add(found)
        self._trees.append(folder)

    def _add_if_small(self, path: str, *, is_used: bool = False) -> None:
        if self._is_covered(path) or self._is_hidden(path):
            return
        holds_others = any(is_inside(other, path) for other in (*self._trees, *self._hidden))
        files = self._project.files
        found, room = Project(), list(self._room)
        if is_used := is_used and not holds_dependencies(Path(path)):
            room = [MAX_AGENT_FILES - len(files), MAX_PROJECT_BYTES - sum(files.values())]
        try:
            if any(is_inside(tree, path) for tree in self._trees):
                raise _TooLarge
            self._add(path, found, room)
            self._room = self._room if is_used else (room[0], room[1])
        except _TooLarge:
            if holds_others and not os.path.islink(path):
                self._project.folders.append(path)
                for name in _names(path):
                    self._add_if_small(os.path.join(path, name), is_used=is_used)
                return
            found = Project(links={path: os.path.realpath(path)})
        self._project.add(found)
        self._trees.append(path)

    def _add(self, path: str, found: Project, room: list[int]) -> None:
        """Add a file or a tree. `room` is the files and the bytes that may still be added."""
        if os.path.islink(path):
            if not self._is_hidden(destination := os.path.realpath(path)):
                found.links[path] = destination
        elif any(fnmatch.fnmatch(path, pattern) for pattern in self._linked):
            found.links[path] = path
        elif os.path.isfile(path):
            if os.access(path, os.R_OK) and not is_our_result(Path(path)):
                found.files[path] = size = os.path.getsize(path)
                room[:] = room[0] - 1, room[1] - size
        elif found.folders and holds_dependencies(Path(path)):
            found.links[path] = path
        elif os.path.isdir(path):
            found.folders.append(path)
            for name in _names(path):
                if not self._is_hidden(inner := os.path.join(path, name)):
                    self._add(inner, found, room)
        if min(room) < 0:
            raise _TooLarge

    def _is_covered(self, path: str) -> bool:
        return any(path == tree or path.startswith(f"{tree}/") for tree in self._trees)

    def _is_hidden(self, path: str) -> bool:
        name = os.path.basename(path)
        if path in self._hidden or name in (".git", *CACHES) or name.startswith(SCRATCH_PREFIX):
            return True
        return os.path.isdir(path) and holds_runs(Path(path))

    def _neighbours(
        self, here: str, repository: str | None, command: str
    ) -> Iterator[tuple[str, bool]]:
        """Yield the rest of the repository, or without one what the agent's code names nearby.

        With each path comes whether the code names it.
        """
        words: set[str] | None = None
        for level, parent in enumerate(map(str, Path(here).parents)):
            is_in_repository = repository is not None and is_inside(parent, repository)
            if not is_in_repository and (repository or level == _LEVELS_UP or parent == "/"):
                return
            if words is None:
                words = _words_of_upward_paths(self._project.files, command)
            for name in _names(parent):
                path = os.path.join(parent, name)
                is_named = name.partition(".")[0] in words
                is_wanted = is_in_repository or is_named or is_env_file(name)
                if is_wanted and not is_inside(here, path):
                    yield path, is_named


def code_texts(files: Iterable[str]) -> Iterator[str]:
    """Yield the text of each file of code, but none so large that it must be generated."""
    for file in files:
        if (
            file.endswith(CODE_SUFFIXES)
            and os.path.isfile(file)
            and os.path.getsize(file) < MEGABYTE
        ):
            yield Path(file).read_text(encoding="utf-8", errors="replace")


def _words_of_upward_paths(files: Iterable[str], command: str) -> set[str]:
    """Return the words of the code that may build a path out of its own folder."""
    upward = re.compile(r"\.\.[/'\"]|\bparents?\b|\bdirname\b|\bpardir\b")
    texts = filter(upward.search, [command, *code_texts(files)])
    return {word for text in texts for word in re.findall(r"[\w-]+", text)}


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _largest_part(project: Project, folder: str) -> str:
    shares: dict[str, float] = {}
    for file, size in project.files.items():
        top = os.path.join(folder, os.path.relpath(file, folder).partition("/")[0])
        shares[top] = shares.get(top, 0) + 1 / MAX_AGENT_FILES + size / MAX_PROJECT_BYTES
    return os.path.relpath(max(shares, key=shares.__getitem__))
