"""The git repositories that trials get. None holds the suite, or a commit that came later."""

import os
import shutil
from collections.abc import Iterable

from agency_eval.worlds.git import ask_git, run_git

# The same files always make the same commit, whoever runs this and whenever.
_FIXED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "agency-eval",
    "GIT_AUTHOR_EMAIL": "agency-eval@localhost",
    "GIT_AUTHOR_DATE": "2000-01-01T00:00:00Z",
    "GIT_COMMITTER_NAME": "agency-eval",
    "GIT_COMMITTER_EMAIL": "agency-eval@localhost",
    "GIT_COMMITTER_DATE": "2000-01-01T00:00:00Z",
}
# Every file then goes into one pack, which is quick to write and to copy.
_ONE_PACK = ("-c", "core.bigFileThreshold=1", "-c", "core.compression=0")
# A copy keeps a file's size and time, so with this git need not read the file again.
_COPYABLE_INDEX = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"


def commit_files(folder: str, names: Iterable[str] | None = None) -> None:
    """Make a folder a repository with one fixed commit: of `names`, or all that isn't ignored."""
    if not shutil.which("git"):
        return
    _start(folder, "main")
    if names is None:
        no_keys = (":(exclude,glob)**/.env*", ":(exclude,glob)**/*.env")
        run_git(folder, *_ONE_PACK, "add", "--all", "--", *no_keys, variables=_FIXED)
    else:
        adding = ("update-index", "--add", "--remove", "-z", "--stdin")
        run_git(folder, *_ONE_PACK, *adding, variables=_FIXED, given="\0".join(names))
    committing = ("-c", "maintenance.auto=false", "commit", "--quiet", "--allow-empty")
    run_git(folder, *committing, "--message=Initial commit", variables=_FIXED)


def copy_history(source: str, folder: str) -> bool:
    """Give a folder the history of another up to its HEAD. False means that it has none."""
    if not ask_git(source, "rev-parse", "--verify", "HEAD"):
        return False
    _start(folder, ask_git(source, "symbolic-ref", "--short", "HEAD") or "main")
    # Git then also brings the tags of those commits, and no others.
    fetching = ("fetch", "--quiet", "--update-shallow", "--no-recurse-submodules", "--keep")
    run_git(folder, "-c", "maintenance.auto=false", *fetching, source, "HEAD:refs/fetched")
    run_git(folder, "reset", "--quiet", "refs/fetched", "--", variables=_FIXED)
    run_git(folder, "update-ref", "-d", "refs/fetched")
    os.remove(f"{folder}/.git/FETCH_HEAD")  # It names the source.
    return True


def _start(folder: str, branch: str) -> None:
    run_git(folder, "-c", f"init.defaultBranch={branch}", "init", "--quiet", "--template=")
    with open(f"{folder}/.git/config", "a", encoding="utf-8") as config:
        config.write(_COPYABLE_INDEX)
