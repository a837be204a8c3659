"""The working directory and the variables of a trial's process."""

import contextlib
import functools
import os
from typing import Any

from agency_eval.agents.protocol import Surroundings, located
from agency_eval.core import json_text
from agency_eval.traces.scope import STATELOG_VARIABLE, TRACE_ID_VARIABLE

_AGENCY_CONFIG = "AGENCY_CONFIG_OVERRIDES"
# A git hook sets these, and they would lead an agent's git to the user's repository.
_GIT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def enter(surroundings: Surroundings) -> None:
    """Point this process's variables at the trial's copy of the project, and away from git's."""
    os.environ[TRACE_ID_VARIABLE] = surroundings.trial_id
    if surroundings.project_copy is None:
        return
    for name in _GIT_VARIABLES:
        os.environ.pop(name, None)
    os.environ["GIT_CEILING_DIRECTORIES"] = os.path.dirname(surroundings.project_copy)
    if paths := os.environ.get("PYTHONPATH"):
        folders = with_copies(tuple(paths.split(os.pathsep)), surroundings.project_copy)
        os.environ["PYTHONPATH"] = os.pathsep.join(folders)


@functools.cache
def with_copies(folders: tuple[str, ...], project_copy: str | None) -> list[str]:
    """Put the trial's copy of each folder of a search path before the folder itself."""
    absolute = map(os.path.abspath, folders)
    return list(dict.fromkeys(p for path in absolute for p in (located(path, project_copy), path)))


def change_folder(folder: str) -> None:
    os.chdir(folder)
    os.environ["PWD"] = folder
    os.environ.pop("OLDPWD", None)


def point_at_statelog(path: str) -> None:
    """Tell this library and Agency's runtime, in this process's children, where to record."""
    os.environ[STATELOG_VARIABLE] = path
    overrides = {}
    with contextlib.suppress(ValueError):
        overrides = json_text.decode_as(os.environ.get(_AGENCY_CONFIG, "{}"), dict[str, Any])
    # An empty host keeps Agency from also sending the events to its service.
    overrides |= {"observability": True, "log": {"logFile": path, "host": ""}}
    os.environ[_AGENCY_CONFIG] = json_text.encode(overrides).decode()
