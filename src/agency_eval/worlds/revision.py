"""A git revision, as the ways in which it differs from today's files."""

import os
import re
import stat
from collections.abc import Collection, Iterable

from agency_eval.core.errors import InputError
from agency_eval.core.folders import CACHES, CODE_SUFFIXES
from agency_eval.worlds import git
from agency_eval.worlds.checkout import Checkout
from agency_eval.worlds.paths import is_within, is_within_any, lineage, outermost
from agency_eval.worlds.project import Project

_BUILD_FOLDERS = frozenset({"dist", "build", "target", ".next", ".nuxt", ".output", ".svelte-kit"})
_PROGRAM_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_DEPENDENCY_FILE = re.compile(
    r"(requirements|constraints).*\.(txt|in)|pyproject\.toml|setup\.(py|cfg)|Pipfile|.*\.lock"
    r"|environment\.ya?ml|package(-lock)?\.json|pnpm-lock\.yaml|go\.(mod|sum)|Cargo\.toml|Gemfile"
)


class Revision:
    """A commit of one of the project's repositories. Raises InputError if it can't be had.

    Args:
        name: Any name that git has for it.
        root: The repository.
        project: Today's files.
        harness: The paths that stay as they are today.
    """

    def __init__(self, name: str, root: str, project: Project, harness: Collection[str]) -> None:
        self.name, self.root = name, root
        self.commit = git.find_commit(root, name)
        self._project = project
        self._checkout = project.checkouts.get(root) or Checkout(root)
        self._commits: dict[str, str] = {}
        """The commit of the repository, and of each submodule."""
        self.ids: dict[str, str] = {}
        """The mode and content of each of its files."""
        self._read(root, self.commit)

        def is_versioned(path: str) -> bool:
            return not (is_within_any(path, harness) or is_within_any(path, project.hidden))

        today, checkout = project.ids, self._checkout
        changed = {path for path, id in self.ids.items() if today.get(path) != id}
        self.restored = sorted(filter(is_versioned, changed - checkout.left_out))
        """The files that it has otherwise than today, or that are gone today."""
        self.versioned_today = checkout.tracked.keys() | checkout.untracked
        """All of today's files that git doesn't ignore, even those of the suite."""
        added = (today.keys() - self.ids.keys()) & self.versioned_today
        self.removed = sorted(filter(is_versioned, added))
        """Today's files that it lacks."""
        self.built = built_code(project, root, harness) - self.ids.keys()
        """What was built from today's sources, and so is kept from it."""

    @property
    def differences(self) -> list[str]:
        return self.restored + self.removed

    def untracked(self) -> list[str]:
        """List the files that it lacks because git doesn't track them, from the current folder."""
        return [os.path.relpath(path) for path in self.removed if path in self._checkout.untracked]

    def changed_dependencies(self) -> list[str]:
        """List the files of dependencies that differ, from the top of the repository."""
        changed = (p for p in self.differences if _DEPENDENCY_FILE.fullmatch(os.path.basename(p)))
        return sorted(os.path.relpath(path, self.root) for path in changed)

    def absent(self) -> list[str]:
        """List today's files and folders that it must not have."""
        absent = {*self.removed, *self.built}
        kept = {folder for path in self.restored for folder in lineage(os.path.dirname(path))}
        kept.update(lineage(os.getcwd()), lineage(self.root))
        # An empty folder would still import, as a namespace package.
        parents = {folder for path in self.removed for folder in lineage(os.path.dirname(path))}
        for folder in sorted(parents - kept, reverse=True):
            names = self._project.listings.get(folder, ())
            if all(name in CACHES or f"{folder}/{name}" in absent for name in names):
                absent.add(folder)
        # Python trusts its bytecode if the source has the same size and second.
        sources = (path for path in self.differences if path.endswith(".py"))
        absent.update(f"{os.path.dirname(path)}/__pycache__" for path in sources)
        return outermost(filter(os.path.lexists, absent))

    def write(self, paths: Iterable[str], layer: str) -> None:
        """Write these of its files into a layer."""
        names: dict[str, list[str]] = {}
        for path in paths:
            root = next(
                folder for folder in lineage(os.path.dirname(path)) if folder in self._commits
            )
            names.setdefault(root, []).append(path[len(root) + 1 :])
        for root, own in names.items():
            os.makedirs(layer + root, exist_ok=True)
            git.check_out(root, self._commits[root], own, layer + root, f"{layer}.index")

    def _read(self, root: str, commit: str) -> None:
        self._commits[root] = commit
        for entry in git.list_with_git(root, "ls-tree", "-r", commit):
            details, _, name = entry.partition("\t")
            if details[:6] != git.SUBMODULE:
                self.ids[f"{root}/{name}"] = details.replace(" blob ", " ")
            else:
                self._read_submodule(f"{root}/{name}", details.split()[-1])

    def _read_submodule(self, folder: str, commit: str) -> None:
        if git.is_repository(folder) and git.ask_git(folder, "cat-file", "-e", commit) is not None:
            self._read(folder, commit)
        elif self._project.listings.get(folder) != []:  # An empty one is not in use today either.
            raise InputError(
                f"{folder}: the baseline has this submodule at {commit[:12]}, which is not here. "
                f"Run `git submodule update --init` and, within it, `git fetch origin {commit}`."
            )


def built_code(project: Project, root: str, harness: Collection[str]) -> set[str]:
    """Find the code that git ignores, outside dependencies, and the folders that builds fill."""
    if (checkout := project.checkouts.get(root)) is None:
        return set()
    kept = {*harness, *project.other_repositories}
    build_folders = {
        folder
        for folder in project.listings
        if os.path.basename(folder) in _BUILD_FOLDERS and not checkout.tracks_any_in(folder)
    }
    build_folders -= {folder for path in (*kept, *checkout.untracked) for folder in lineage(path)}
    code = [path for path, status in project.shared.items() if _is_code(path, status)]
    found = (path for path in outermost([*build_folders, *code]) if is_within(path, root))
    return {path for path in found if not is_within_any(path, kept)}


def _is_code(path: str, status: os.stat_result) -> bool:
    if path.endswith(CODE_SUFFIXES):
        return True
    if not (stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IXUSR):
        return False
    try:
        with open(path, "rb") as file:  # On some file systems, every file is executable.
            return file.read(4).startswith(_PROGRAM_STARTS)
    except OSError:
        return False
