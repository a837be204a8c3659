"""Making a world of a version, in whichever way that version is isolated."""

from agency_eval.worlds import linux
from agency_eval.worlds.version import Version
from agency_eval.worlds.world import World


def prepare_process(version: Version) -> None:
    """Let this process and its children make worlds. Call it before any thread is started."""
    if version.isolation == "mount":
        linux.gain_right_to_mount()


def open_world(version: Version, name: str) -> World:
    """Make a world in a folder of this name. It must be reset before it is used."""
    folder = f"{version.folder}/{name}"
    if version.isolation == "mount":
        from agency_eval.worlds.mounted import MountedWorld

        return MountedWorld(version, folder)
    if version.isolation == "copy":
        from agency_eval.worlds.copied import CopiedWorld

        return CopiedWorld(version, folder)
    return World(version, folder)
