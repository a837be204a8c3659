"""A version's files, once they are laid out: all that a process needs in order to make a world."""

from typing import Literal

import msgspec

Isolation = Literal["mount", "copy", "none"]


class Cover(msgspec.Struct):
    """A folder that a mounted world shows copy-on-write."""

    path: str
    lower: str
    """The real folder, or a stand-in for one that has mounts under it and so can't be a layer."""
    has_layers: bool = True
    """False if the layers lie within it, which the kernel doesn't allow."""


class Version(msgspec.Struct, kw_only=True):
    """It can be sent to another process. Every path is absolute."""

    isolation: Isolation
    folder: str
    """Its scratch folder, in which its worlds are made too."""
    start_folder: str
    """Where the user ran the command."""
    roots: list[str] = []
    """The project's top folders."""
    layers: list[str] = []
    """Its files, the uppermost first. The copied way has one layer, which holds them all."""
    hidden: list[str] = []
    links: list[str] = []
    """What is real, shared and writable."""
    dependencies: list[str] = []
    differences: list[str] = []
    """The paths at which it differs from today. `todays` has those that exist today."""
    built: list[str] = []
    """What it was not given, because that was built from today's sources."""
    variables: dict[str, str] = {}
    """Variables for each of its processes."""

    covers: list[Cover] = []
    listings: dict[str, list[str]] = {}
    """For the mounted way, the names that its folders had when the job started."""
    is_fenced: bool = True
    """For the copied way, whether the system can keep a process out of the real files."""

    @property
    def todays(self) -> str:
        """The layer that holds today's files where the version has others."""
        return f"{self.folder}/today"
