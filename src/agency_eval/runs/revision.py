"""The project as of a git revision: a copy of today's, with every difference undone.

Git is only read, so the user's tree, index, branches and worktrees stay as they are.
"""

import filecmp
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside
from agency_eval.core.folders import (
    CACHES,
    file_digest,
    git,
    holds_dependencies,
    holds_runs,
    is_our_result,
    remove_tree,
    run_git,
)
from agency_eval.core.limits import MAX_AGENT_FILES, MEGABYTE
from agency_eval.core.secrets import is_env_file

_SUBMODULE, _ABSENT = "160000", "000000"
_DEPENDENCY_FILE = re.compile(
    r"(requirements|constraints).*\.(txt|in)|pyproject\.toml|setup\.(py|cfg)|Pipfile|.*\.lock"
    r"|environment\.ya?ml|package(-lock)?\.json|pnpm-lock\.yaml|go\.(mod|sum)|Cargo\.toml|Gemfile"
)


class Revision:
    """A commit of the repository that holds `folder`. Raises InputError if there is none.

    Args:
        name: Any name that git has for it.
        folder: The agent's folder.
        hidden: What trials must not see, such as the suite, which is always today's.
    """

    def __init__(self, name: str, folder: str, hidden: list[Path]) -> None:
        self.name, self._hidden = name, hidden
        while not os.path.isdir(folder):  # It may exist only in the revision.
            folder = os.path.dirname(folder)
        if (root := git(folder, "rev-parse", "--show-toplevel")) is None:
            raise InputError(
                f"--baseline {name}: {folder} is in no git repository. Commit the old version, "
                "or name it with --baseline-agent or --baseline-param."
            )
        self.root, self.commit = root, _commit(root, name)
        self.differences: set[str] = set()
        """Once it is applied, today's files that the revision lacks or has otherwise."""
        self.untracked: list[str] = []
        """Those among them that git neither tracks nor ignores."""

    def apply(self, snapshot: Path) -> None:
        """Turn a copy of today's project into the revision's. Ignored files stay."""
        self._undo_changes(self.root, self.commit, snapshot)
        self._relink_workspaces(snapshot)

    def checkouts(self) -> list[str]:
        """List the folder of each of the repository's worktrees."""
        listing = git(self.root, "worktree", "list", "--porcelain") or ""
        return [self.root, *map(os.path.realpath, re.findall("^worktree (.*)", listing, re.M))]

    def changed_dependencies(self) -> list[str]:
        """List the files of dependencies that differ."""
        names = (os.path.relpath(path, self.root) for path in sorted(self.differences))
        return [name for name in names if _DEPENDENCY_FILE.fullmatch(os.path.basename(name))]

    def _undo_changes(self, root: str, commit: str, snapshot: Path) -> None:
        wanted = []
        for name, old_mode, old_id in _changes(root, commit):
            path = os.path.join(root, name)
            if old_mode == _SUBMODULE:
                self._undo_changes(path, _submodule_commit(path, old_id), snapshot)
            elif old_mode == _ABSENT:
                self._replace(path, None, snapshot)
            else:
                wanted.append(name)
        wanted = list(dict.fromkeys([*wanted, *_assumed_unchanged(root, commit)]))
        restored = set(wanted)
        for name in _untracked(root):
            if name not in restored and self._replace(os.path.join(root, name), None, snapshot):
                self.untracked.append(os.path.relpath(os.path.join(root, name)))
        with tempfile.TemporaryDirectory(dir=snapshot.parent) as folder:
            _check_out(root, commit, wanted, folder)
            for name in wanted:
                self._replace(os.path.join(root, name), Path(folder, "files", name), snapshot)

    def _replace(self, path: str, old: Path | None, snapshot: Path) -> bool:
        """Put the revision's file, or none, in place of today's, and say whether they differ."""
        if any(is_inside(path, hidden) for hidden in self._hidden) or _are_equal(path, old):
            return False
        copy = _own_path(snapshot, path)
        remove_tree(copy)
        if old is not None:
            old.rename(copy)
        self.differences.add(path)
        # An empty folder would still import, as a namespace package.
        for folder in () if old else copy.parents:
            if set(os.listdir(folder)) - set(CACHES) or is_inside(
                os.curdir, _real(folder, snapshot)
            ):
                break
            remove_tree(folder)
        return True

    def _relink_workspaces(self, snapshot: Path) -> None:
        """Point node_modules' links to the repository's own packages at the revision's."""
        for folder in (Path.cwd(), *Path.cwd().parents):
            modules = folder / "node_modules"
            links = (
                [*modules.glob("*"), *modules.glob("@*/*")] if is_inside(folder, self.root) else []
            )
            for link in filter(Path.is_symlink, links):
                target = os.path.realpath(link)
                if any(path.startswith(f"{target}/") for path in self.differences):
                    remove_tree(copy := _own_path(snapshot, str(link)))
                    copy.symlink_to(os.path.relpath(target, link.parent))


def _commit(root: str, name: str) -> str:
    def resolved(name: str) -> str | None:
        return git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")

    if commit := resolved(name):
        return commit
    if resolved(f"origin/{name}"):
        advice = f"Did you mean origin/{name}?"
    elif git(root, "rev-parse", "--is-shallow-repository") == "true":
        advice = (
            "The clone is shallow. Fetch the branch or commit with `git fetch --depth=1 origin "
            "NAME` and pass --baseline FETCH_HEAD, or run `git fetch --unshallow`."
        )
    else:
        advice = "Check the name, or fetch it."
    raise InputError(f"--baseline {name}: {root} has no such revision. {advice}")


def _submodule_commit(folder: str, commit: str) -> str:
    if not os.path.exists(f"{folder}/.git") or git(folder, "cat-file", "-e", commit) is None:
        raise InputError(
            f"{folder}: the baseline has this submodule at {commit[:12]}, which is not here. Run "
            f"`git submodule update --init` and, within it, `git fetch origin {commit}`."
        )
    return commit


def _changes(root: str, commit: str) -> Iterator[tuple[str, str, str]]:
    """Yield each tracked path that may differ from the commit, with its mode and id there."""
    # Not `git diff`, which would refresh the user's index.
    parts = run_git(root, "diff-index", "--raw", "-z", "--ignore-submodules=none", commit).split(
        "\0"
    )
    for entry, name in zip(parts[::2], parts[1::2], strict=False):
        old_mode, _, old_id, *_ = entry.removeprefix(":").split()
        yield name, old_mode, old_id


def _assumed_unchanged(root: str, commit: str) -> Iterator[str]:
    """Yield the commit's files whose edits git has been told to overlook."""
    for entry in run_git(root, "ls-files", "-z", "-v").split("\0"):
        mark, name = entry[:1], entry[2:]
        is_overlooked = (mark.islower() or mark == "S") and os.path.isfile(f"{root}/{name}")
        if is_overlooked and git(root, "cat-file", "-e", f"{commit}:{name}") is not None:
            yield name


def uncommitted(root: str, hidden: list[Path]) -> dict[str, str]:
    """Digest each file in which a tree differs from its commit, but for the suite and clutter."""
    listing = run_git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
    changed = (entry[3:] for entry in listing.split("\0") if entry)
    paths = {name: Path(root, name) for name in (*changed, *_untracked(root))}
    return {
        name: file_digest(path) if os.access(path, os.R_OK) and path.is_file() else "not a file"
        for name, path in sorted(paths.items())
        if not any(is_inside(path, each) for each in hidden)
    }


def _untracked(root: str) -> Iterator[str]:
    """Yield the untracked files that are a part of today's version, and not of its setting."""
    is_setting = functools.cache(lambda folder: holds_dependencies(Path(root, folder)))
    for name in filter(
        None, run_git(root, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    ):
        path = Path(name)
        is_clutter = not set(CACHES).isdisjoint(path.parts) or path.suffix == ".log"
        if is_clutter or is_env_file(path.name) or name.endswith("/"):
            continue
        if not (any(map(is_setting, [path, *path.parents[:-1]])) or is_our_result(root / path)):
            yield name


def _check_out(root: str, commit: str, names: list[str], folder: str) -> None:
    """Write these files of a commit below `folder/files`, by way of an index of our own."""
    if names:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        run_git(
            root,
            "read-tree",
            "--no-recurse-submodules",
            "--no-sparse-checkout",
            commit,
            variables=index,
        )
        options = ("-z", "--stdin", f"--prefix={folder}/files/")
        run_git(root, "checkout-index", *options, variables=index, given="\0".join(names))


def _are_equal(path: str, old: Path | None) -> bool:
    if old is None or not os.path.lexists(path):
        return old is None and not os.path.lexists(path)
    if old.is_symlink() or os.path.islink(path):
        return old.is_symlink() and os.path.islink(path) and os.readlink(old) == os.readlink(path)
    is_runnable = {os.access(file, os.X_OK) for file in (path, old)}
    return len(is_runnable) == 1 and filecmp.cmp(path, old, shallow=False)


def _real(copy: Path, snapshot: Path) -> Path:
    return Path("/", copy.relative_to(snapshot))


def _own_path(snapshot: Path, path: str) -> Path:
    """Return a path's place in the snapshot, with no link above it that leads to the user's files.

    A folder that was linked for its size becomes a real one.
    """
    copy = Path(f"{snapshot}{path}")
    for folder in reversed([above for above in copy.parents if snapshot in above.parents]):
        real = _real(folder, snapshot)
        is_linked = folder.is_symlink() and os.readlink(folder) == str(real)
        if folder.is_symlink() or not folder.is_dir():
            remove_tree(folder)
            folder.mkdir()
        if is_linked:
            _copy_small_files(real, folder, [0 if holds_dependencies(real) else MAX_AGENT_FILES])
    return copy


def _copy_small_files(source: Path, target: Path, room: list[int]) -> None:
    """Copy a folder while `room` lasts, and link the rest. Past a link, `..` is today's."""
    for child in sorted(source.iterdir(), key=Path.is_dir):
        if child.name in (".git", *CACHES) or holds_runs(child):
            continue
        room[0] -= 1
        if room[0] < 0 or child.is_symlink() or holds_dependencies(child):
            (target / child.name).symlink_to(child)
        elif child.is_dir():
            (target / child.name).mkdir()
            _copy_small_files(child, target / child.name, room)
        elif child.is_file() and child.stat().st_size < MEGABYTE:
            shutil.copy2(child, target)
        else:
            (target / child.name).symlink_to(child)
