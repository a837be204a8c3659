"""Choosing how trials are isolated, by trying whether this machine can mount a world."""

import functools
import os
import sys

from agency_eval.core.errors import InputError
from agency_eval.worlds.covers import plan_covers
from agency_eval.worlds.fence import can_fence
from agency_eval.worlds.home import home_folders
from agency_eval.worlds.mounts import OPAQUE, white_out
from agency_eval.worlds.once import Errand, Task
from agency_eval.worlds.scratch import scratch_folder, scratch_homes
from agency_eval.worlds.version import Isolation, Version

_ALLOW_MOUNTS = (
    "On Ubuntu 24.04, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, and in "
    "Docker allow user namespaces"
)


def choose_isolation(asked: str | None, roots: list[str]) -> Isolation:
    """Return the way that `--isolation` asks for, or the best one that works here."""
    if asked not in (None, "mount", "copy"):
        raise InputError(f"--isolation {asked}: use mount or copy.")
    if asked == "copy":
        return "copy"
    problem = _why_not_mounted(tuple(roots), tuple(home_folders()), tuple(scratch_homes()))
    if problem is None:
        return "mount"
    if asked == "mount":
        raise InputError(
            f"--isolation mount: this machine can't mount a world ({problem}). {_ALLOW_MOUNTS}. "
            "Or pass --isolation copy."
        )
    if not can_fence():
        raise InputError(
            f"this machine can neither mount a world ({problem}) nor fence off the real files, so "
            f"an absolute path would reach them. {_ALLOW_MOUNTS}. Or pass --isolation copy to go "
            "on without a fence."
        )
    return "copy"


def describe_isolation(isolation: Isolation) -> str | None:
    """Name the way in use, for the output."""
    if isolation == "mount":
        return "Trials run in mounted worlds."
    if isolation == "copy" and can_fence():
        return "Trials run in copied worlds."
    if isolation == "copy":
        return "Trials run in copied worlds with no fence, so they can reach the real files."
    return None


@functools.cache
def _why_not_mounted(roots: tuple[str, ...], homes: tuple[str, ...], _: object) -> str | None:
    if sys.platform != "linux":
        return "only Linux can"
    with scratch_folder(outside=(*roots, *homes)) as scratch:
        try:
            os.mkdir(layer := f"{scratch}/layer")
            os.setxattr(layer, OPAQUE, b"y")
            white_out(f"{layer}/hidden")
            covers = plan_covers(list(roots), (), scratch)
        except OSError as error:
            return f"{os.path.dirname(scratch)} can't hold a layer: {error.strerror}"
        version = Version(
            isolation="mount", folder=scratch, start_folder="/", roots=list(roots), covers=covers
        )
        return Errand(Task(version=version, name="probe", workdir="/")).wait().error
