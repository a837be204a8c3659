"""Recognising a trial that failed, or went wrong, through its world and not through the agent."""

import os
import re
import shutil
from pathlib import Path

from agency_eval.core.errors import UnfinishedError
from agency_eval.core.limits import MEGABYTE
from agency_eval.worlds.service import service_problem
from agency_eval.worlds.world import World

_NO_ROOM = re.compile(r"No space left|ENOSPC|quota exceeded|File too large|File size limit")
_NOT_FOUND = re.compile(
    r"no such file|not found|no module named|can(not|'t|’t) (find|open|import|load)|ENOENT", re.I
)
_NO_MODULE = re.compile(r"no module named|cannot (find module|import name)", re.I)
_PATH = re.compile(r"[\w./-]*[./][\w./-]*\w|[\w-]+(?=: (?:command )?not found)")
_READ_ONLY = re.compile(r"Read-only file system|EROFS|readonly database|Permission denied|EACCES")


def world_fault(world: World, complaints: str, output: str = "") -> str | None:
    """Say why a process could not act as it would by hand, if its errors or its output show that.

    A result that such a fault has shaped says nothing of the version, so the job must stop.
    """
    if path := world.escape(f"{complaints}\n{output}"):
        return (
            f"a trial used the real {path}, which a copied world is fenced off from. Have the "
            "agent find its files from its own folder or the current one, share the file with "
            "--link, or run where worlds can be mounted."
        )
    if problem := service_problem(world):
        return f"the service of --serve {problem}"
    if path := _missed(world.version.built, complaints):
        name = os.path.relpath(path, world.version.start_folder)
        return (
            f"the baseline needs {name}, which git ignores, and which was built from today's "
            f"sources. Pass the command that builds it as --setup, or else --harness {name}."
        )
    return None


def advice_for(world: World, printed: str) -> str | None:
    """Return the next step for a failure that the world may explain."""
    version = world.version
    new = [path for path in version.differences if os.path.lexists(version.todays + path)]
    if path := _missed(new, printed):
        name = os.path.relpath(path, version.start_folder)
        return f"If the baseline is to have today's {name}, pass --harness {name}."
    if version.isolation != "none" and _READ_ONLY.search(printed):
        return "To let a trial write outside its world, pass --link PATH."
    return None


def require_room(complaint: str | None, *folders: str | Path) -> None:
    """Leave a trial unfinished if a full disk may have shaped it, whatever the agent said."""
    import resource

    free, folder = min((shutil.disk_usage(folder).free, str(folder)) for folder in folders)
    is_limited = resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY
    is_tight = is_limited or free < 1024 * MEGABYTE
    if free < 16 * 1024 or (complaint and is_tight and _NO_ROOM.search(complaint)):
        raise UnfinishedError(f"{folder}: the disk is full, or a file is over its limit.")


def _missed(paths: list[str], printed: str) -> str | None:
    """Return the one of these paths that a program said it could not find."""
    if not paths:
        return None
    lines = list(filter(_NOT_FOUND.search, printed.splitlines()))
    in_paths = {part for line in lines for word in _PATH.findall(line) for part in word.split("/")}
    modules = (line for line in lines if _NO_MODULE.search(line))
    in_imports = {word for line in modules for word in re.findall(r"[\w-]+", line)}
    for path in paths if lines else ():
        name = os.path.basename(path)
        if name in in_paths or name.partition(".")[0] in in_imports:
            return path
    return None
