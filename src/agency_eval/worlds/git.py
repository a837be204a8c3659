"""Reading the user's git repository. Its tree, index, branches and worktrees are never changed."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping

from agency_eval.core.errors import InputError
from agency_eval.core.messages import one_line
from agency_eval.worlds.paths import lineage

SUBMODULE = "160000"
# A git hook sets these. They would lead git to the hook's repository from any folder.
HOOK_VARIABLES = frozenset(
    {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"}
    | {"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"}
)
_SETTINGS = ("core.splitIndex=false", "core.hooksPath=/dev/null", "core.fsmonitor=false")


def run_git(
    folder: str, *arguments: str, variables: Mapping[str, str] | None = None, given: str = ""
) -> str:
    """Return what git prints, without running any hook. Raises InputError if it fails."""
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    inherited = {name: value for name, value in os.environ.items() if name not in HOOK_VARIABLES}
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *settings, *arguments],
            cwd=folder,
            env=inherited | dict(variables or {}),
            input=os.fsencode(given),
            capture_output=True,
        )
    except OSError as error:
        raise InputError(f"{folder}: git can't be run: {error.strerror}. Install it.") from None
    if done.returncode:
        said = one_line(done.stderr.decode(errors="replace"), 500).rstrip(".")
        raise InputError(f"{folder}: git can't read the repository: {said}. Fix that first.")
    return os.fsdecode(done.stdout)


def ask_git(folder: str, *arguments: str) -> str | None:
    """Return git's answer without its last line end, or None if it fails."""
    try:
        return run_git(folder, *arguments).rstrip("\n")
    except InputError:
        return None


def list_with_git(folder: str, command: str, *arguments: str) -> list[str]:
    """Return the entries that one of git's listing commands prints."""
    return run_git(folder, command, "-z", *arguments).split("\0")[:-1]


def repository_of(folder: str) -> str | None:
    """Return the top folder of the repository that holds a folder, if one does."""
    return next(filter(is_repository, lineage(os.path.realpath(folder))), None)


def is_repository(folder: str) -> bool:
    return os.path.isfile(f"{folder}/.git") or os.path.isfile(f"{folder}/.git/HEAD")


def worktrees(root: str) -> list[str]:
    """List the folder of each of a repository's other checkouts."""
    listing = ask_git(root, "worktree", "list", "--porcelain") or ""
    folders = map(os.path.realpath, re.findall("^worktree (.*)", listing, re.M))
    return [folder for folder in folders if folder != root]


def find_commit(root: str, name: str) -> str:
    """Return the commit that `--baseline` names. Raises InputError if there is none."""

    def resolved(name: str) -> str | None:
        return ask_git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")

    if commit := resolved(name):
        return commit
    is_shallow = run_git(root, "rev-parse", "--is-shallow-repository").strip() == "true"
    if resolved(f"origin/{name}"):
        advice = f"Did you mean origin/{name}?"
    elif is_shallow:
        advice = (
            "The clone is shallow. Fetch the branch or commit with `git fetch --depth=1 origin "
            "NAME` and pass --baseline FETCH_HEAD, or run `git fetch --unshallow`."
        )
    else:
        advice = "Check the name, or fetch it."
    raise InputError(f"--baseline {name}: {root} has no such revision. {advice}")


def check_out(root: str, commit: str, names: Iterable[str], target: str, index: str) -> None:
    """Write files of a commit below `target`, by way of an index file of our own."""
    variables = {"GIT_INDEX_FILE": index}
    options = ("--no-recurse-submodules", "--no-sparse-checkout")
    run_git(root, "read-tree", *options, commit, variables=variables)
    options_out = ("--force", "-z", "--stdin", f"--prefix={target}/")
    run_git(root, "checkout-index", *options_out, variables=variables, given="\0".join(names))
    os.remove(index)
