"""What a world is: the files, folders and variables that one trial sees."""

import contextlib
import os
import stat
from collections.abc import Iterable
from typing import Protocol

from agency_eval.worlds.git import HOOK_VARIABLES
from agency_eval.worlds.paths import (
    clear_way,
    copy_file,
    copy_tree,
    empty_folder,
    entries_of,
    is_within,
    walk,
)
from agency_eval.worlds.version import Version

FILES = "/files"
"""Where an input's own files are, within their layer."""


class Area(Protocol):
    """A part of a world whose changes are watched: the project, or an input's files."""

    @property
    def now(self) -> str:
        """A layer through which its files are read and written from outside."""

    @property
    def before(self) -> str:
        """A layer that has its files as the trial was given them."""

    def written(self) -> set[str]:
        """Return the path of each file that may have been added, changed or removed."""


class IndexedCopy:
    """An area that is a copy, and that finds what was written by each file's size and times."""

    def __init__(self, before: str, now: str, tops: list[str]) -> None:
        self.before, self.now, self._tops = before, now, tops
        self.index = self.read_index()

    def written(self) -> set[str]:
        differing = self.read_index().items() ^ self.index.items()
        return {path for path, signature in differing if not stat.S_ISDIR(signature[0])}

    def read_index(self) -> dict[str, tuple[int, ...]]:
        """Return each path with its mode, and with whatever else changes when it is written."""
        index: dict[str, tuple[int, ...]] = {}
        for top in self._tops:
            for name, entry in walk(self.now + top):
                with contextlib.suppress(OSError):
                    index[top + name] = signature_of(entry.stat(follow_symlinks=False))
        return index


def signature_of(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class World:
    """The real files, as `--cwd` asks for. The two ways of isolating build on this.

    One object serves trial after trial, and `reset` makes it as new for each.
    """

    def __init__(self, version: Version, folder: str) -> None:
        self.version, self.folder = version, folder
        self.logs = f"{folder}/logs"
        """A folder for our own files, which has this path both inside and outside."""
        self.workdir = version.start_folder
        """The folder that the trial works in, as its processes see it."""
        self.project: Area | None = None
        self.files: Area | None = None
        """The input's own files, if it has any."""
        self._real_workdir = version.start_folder
        self._input = f"{folder}/input"
        for each in (folder, self.logs, self._input):
            os.mkdir(each)

    def reset(self, workdir: str, files: str | None = None) -> None:
        """Start afresh, to work in the real path `workdir`, or in a copy of the layer `files`."""
        empty_folder(self.logs)
        empty_folder(self._input)
        self._renew()
        self._real_workdir, self.workdir, self.files = workdir, self.locate(workdir), None
        if files is not None:
            copy_tree(files + FILES, self._input + FILES)
            self.workdir = self._input_inside() + FILES
            self.files = IndexedCopy(files, self._input, [FILES])

    @property
    def work(self) -> tuple[Area, str]:
        """The area that the trial works in, and the path of its working folder there."""
        if self.files:
            return self.files, FILES
        assert self.project, "the real files are not watched"
        return self.project, self._real_workdir

    def make_room(self, area: Area, path: str) -> str:
        """Remove what is at a path, and return where to write in its place from outside."""
        for link in self.version.links if area is self.project else ():
            if is_within(path, link) or is_within(link, path):
                raise PermissionError(f"{link} is the real one, by --link, and would be changed")
        return clear_way(area.now, path)

    def lay(self, folder: str, names: Iterable[str], *, follow_links: bool) -> None:
        """Copy files of a folder into the working folder, in place of what is there."""
        area, workdir = self.work
        for name in names:
            source = f"{folder}/{name}"
            target = self.make_room(area, f"{workdir}/{name}")
            copy_file(os.path.realpath(source) if follow_links else source, target)

    def locate(self, path: str) -> str:
        """Return the path at which the trial has a real file or folder."""
        return path

    def relocate(self, text: str) -> str:
        """Do the same for each path of the project that a text holds."""
        return text

    def enter(self) -> None:
        """Move a newly forked process into the world for good."""
        for name in HOOK_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(self.version.variables)

    def visit(self) -> contextlib.AbstractContextManager[None]:
        """See the world's files for a while, at the paths that `locate` gives."""
        return contextlib.nullcontext()

    def keep(self) -> Version:
        """Return a version that starts from all that was written here. This world is then over."""
        return self.version

    def escape(self, printed: str) -> str | None:
        """Return a real file that the trial tried to use and was refused, if there is one."""
        return None

    def written_elsewhere(self) -> dict[str, int]:
        """Return the size of each file that was written outside the project."""
        return {}

    def close(self) -> None:
        """Let go of what the last trial held."""

    def _renew(self) -> None:
        """Undo what the last trial did outside its input's files."""

    def _input_inside(self) -> str:
        return self._input


def is_empty(folder: str) -> bool:
    return not entries_of(folder)
