"""The working directory and the variables of a trial's process."""

import contextlib
import functools
import os
from collections.abc import MutableMapping
from typing import Any

from agency_eval.agents.editable import editable_folders
from agency_eval.agents.protocol import Surroundings, located
from agency_eval.core import json_text
from agency_eval.traces.scope import STATELOG_VARIABLE, TRACE_ID_VARIABLE

_AGENCY_CONFIG = "AGENCY_CONFIG_OVERRIDES"
# A git hook sets these, and they would lead an agent's git to the user's repository.
_GIT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def enter(surroundings: Surroundings, program: str | None = None) -> None:
    """Give this process the trial's id, and the variables for its copy of the project."""
    os.environ[TRACE_ID_VARIABLE] = surroundings.trial_id
    if surroundings.project_copy is not None:
        _point_at_copy(os.environ, surroundings.project_copy, program)


def variables_within(project_copy: str) -> dict[str, str]:
    """Return the variables for a program that is to run in a copy of the project."""
    variables = dict(os.environ)
    _point_at_copy(variables, project_copy, None)
    return variables


def _point_at_copy(
    variables: MutableMapping[str, str], project_copy: str, program: str | None
) -> None:
    for name in _GIT_VARIABLES:
        variables.pop(name, None)
    variables["GIT_CEILING_DIRECTORIES"] = os.path.dirname(project_copy)
    given = tuple(filter(None, variables.get("PYTHONPATH", "").split(os.pathsep)))
    # An editable install leads Python to the project itself, unless its copy comes first.
    installed = with_copies(editable_folders(program), project_copy)
    copies = (folder for folder in installed if folder.startswith(project_copy))
    if folders := [*with_copies(given, project_copy), *copies]:
        variables["PYTHONPATH"] = os.pathsep.join(folders)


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
