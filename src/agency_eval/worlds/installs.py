"""Refusing a revision whose code would come from somewhere else than the project's own folder."""

import glob
import importlib.metadata
import os
import shutil
import sys
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.worlds import git
from agency_eval.worlds.paths import is_within
from agency_eval.worlds.revision import Revision


class _Folder(msgspec.Struct):
    editable: bool = False


class _Origin(msgspec.Struct):
    """What an installer records, in direct_url.json, of a package that came from a folder."""

    url: str = ""
    dir_info: _Folder = msgspec.field(default_factory=_Folder)


def require_own_code(revision: Revision, program: str, folder: str, *, has_setup: bool) -> None:
    """Stop if both sides would import one copy of code that differs between them.

    Args:
        revision: The baseline.
        program: What runs the agent, whose environment is looked at too.
        folder: The agent's folder, in which a module hides an installed one.
        has_setup: Whether a set-up runs for each version, and so may install it.
    """
    search_paths = (os.environ.get(name, "") for name in ("PYTHONPATH", "PATH", "NODE_PATH"))
    searched = [os.path.realpath(each) for path in search_paths for each in path.split(os.pathsep)]
    changed = [path for path in revision.differences if path.endswith(".py")]
    for installed, source, is_editable in _installed_from_folders(program, revision.root):
        if is_editable:
            searched.append(source)
        elif is_within(source, revision.root) and not has_setup:
            _refuse_copy(installed, changed, folder)
    for other in git.worktrees(revision.root):
        twins = [other + path.removeprefix(revision.root) for path in revision.differences]
        for place in (each for each in searched if is_within(each, other)):
            is_ours = is_within(place, revision.root) and is_within(revision.root, other)
            if not (is_ours or has_setup) and any(is_within(twin, place) for twin in twins):
                raise InputError(
                    f"both sides would load code from {place}, which is in another worktree. Point "
                    "PYTHONPATH or PATH at this one, or install it with `pip install -e .`."
                )


def _refuse_copy(
    installed: importlib.metadata.Distribution, changed: list[str], folder: str
) -> None:
    for file in installed.files or ():
        is_shadowed = os.path.exists(os.path.join(folder, file.parts[0]))
        if not is_shadowed and any(path.endswith(f"/{file}") for path in changed):
            raise InputError(
                f"{installed.name} is installed as a copy, so both sides would import the same "
                f"{file}. Install it with `pip install -e`, or for each version with --setup."
            )


def _installed_from_folders(
    program: str, root: str
) -> Iterator[tuple[importlib.metadata.Distribution, str, bool]]:
    """Yield each package that came from a folder, with that folder and whether it is editable."""
    programs = list(filter(None, map(shutil.which, ("python", program))))
    programs += [os.path.realpath(found) for found in programs]  # As pipx and uv link their tools.
    prefixes = [os.path.dirname(os.path.dirname(found)) for found in programs]
    prefixes += [f"{top}/{name}" for top in (os.getcwd(), root) for name in (".venv", "venv")]
    sites = {folder for folder in sys.path if folder.endswith("-packages")}
    for prefix in prefixes:
        sites.update(glob.glob(f"{glob.escape(prefix)}/lib/*/site-packages"))
    for installed in importlib.metadata.distributions(path=sorted(sites)):
        try:
            origin = msgspec.json.decode(
                installed.read_text("direct_url.json") or "{}", type=_Origin
            )
        except msgspec.DecodeError:
            continue
        if (url := urlsplit(origin.url)).scheme == "file":
            yield installed, os.path.realpath(unquote(url.path)), origin.dir_info.editable
