"""Finding the project: the git repository, or without one the current folder."""

import os

from agency_eval.core.errors import InputError
from agency_eval.worlds import git
from agency_eval.worlds.home import home_folder
from agency_eval.worlds.paths import is_within
from agency_eval.worlds.scratch import scratch_homes


def project_top() -> str:
    """Return the top folder of the project that the command was run in."""
    here = os.getcwd()
    if here == "/":
        raise InputError("the current folder is /, which is no project. Run from the agent's own.")
    repository = git.repository_of(here)
    return here if repository is None or _holds_far_more(repository) else repository


def top_of_outside_folder(folder: str) -> str | None:
    """Return the project of a folder outside the current one, or None if it is in none."""
    candidates = filter(None, (git.repository_of(folder), folder))
    return next((top for top in candidates if not _holds_far_more(top)), None)


def repository_for_revision(name: str, agent_folder: str) -> str:
    """Return the repository that `--baseline` is a revision of."""
    if (root := git.repository_of(agent_folder) or git.repository_of(os.getcwd())) is None:
        raise InputError(
            f"--baseline {name}: {agent_folder} is in no git repository. Commit the old version, "
            "or name it with --baseline-agent or --baseline-param."
        )
    return root


def _holds_far_more(folder: str) -> bool:
    """Say whether a folder holds a home or temporary folder, as a repository of dotfiles does."""
    return any(is_within(place, folder) for place in (home_folder(), *scratch_homes()))
