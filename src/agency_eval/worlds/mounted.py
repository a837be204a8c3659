"""The mounted way: the project at its real path, copy-on-write."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator

import msgspec

from agency_eval.core.folders import remove_tree
from agency_eval.worlds import linux
from agency_eval.worlds.mounts import OPAQUE, Mounts, white_out
from agency_eval.worlds.paths import (
    clear_way,
    entries_of,
    files_under,
    is_reached_directly,
    is_real_folder,
    is_within,
    is_within_any,
    walk,
)
from agency_eval.worlds.version import Version
from agency_eval.worlds.world import World, is_empty

_SECONDS_FOR_EACH_FOLDER = 0.0005


class MountedWorld(World):
    """The process that makes one must have called `linux.gain_right_to_mount`."""

    def __init__(self, version: Version, folder: str) -> None:
        super().__init__(version, folder)
        self._own_layer = f"{folder}/layer"
        """It keeps Python's bytecode from trial to trial, and hides the user's newest files."""
        os.mkdir(self._own_layer)
        self._mounts: Mounts | None = None
        self._listed_at = dict.fromkeys(version.listings, 0)
        self._next_listing = 0.0
        self.project = _Project(self)

    @property
    def mounts(self) -> Mounts:
        assert self._mounts, "the world has not been reset"
        return self._mounts

    def enter(self) -> None:
        self.mounts.join()
        self.mounts.close()
        linux.give_up_rights()
        super().enter()

    @contextlib.contextmanager
    def visit(self) -> Iterator[None]:
        with linux.coming_back():
            self.mounts.join()
            yield

    def keep(self) -> Version:
        kept, uppers = f"{self.folder}/kept", self.mounts.uppers
        self.close()
        os.mkdir(kept)
        for cover in self.version.covers:
            if cover.has_layers and cover.path in uppers and not is_empty(uppers[cover.path]):
                os.rename(uppers[cover.path], clear_way(kept, cover.path))
        layers = [kept, self._own_layer, *self.version.layers]
        return msgspec.structs.replace(self.version, layers=layers)

    def written_elsewhere(self) -> dict[str, int]:
        roots = self.version.roots
        return {
            path: entry.stat(follow_symlinks=False).st_size
            for path, entry in self.writes()
            if entry.is_file(follow_symlinks=False) and not is_within_any(path, roots)
        }

    def writes(self) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Yield each path that was written, with what stands for it in the uppermost layer."""
        for covered, upper in self.mounts.uppers.items():
            yield from ((covered + name, entry) for name, entry in walk(upper))

    def close(self) -> None:
        if self._mounts:
            self._mounts.close()
            self._mounts = None

    def _renew(self) -> None:
        new_files, started = [], time.monotonic()
        if started >= self._next_listing:
            new_files = list(self._made_by_the_user())
            # With many folders and instant trials, looking before each would slow them.
            self._next_listing = started + _SECONDS_FOR_EACH_FOLDER * len(self._listed_at)
        if self._mounts and not new_files and self._is_unwritten():
            return
        bytecode = list(self._lasting_bytecode()) if self._mounts else []
        self.close()
        for path, file in bytecode:
            os.rename(file, clear_way(self._own_layer, path))
        for path in new_files:
            white_out(clear_way(self._own_layer, path))
        remove_tree(writes := f"{self.folder}/writes")
        shared = {self.logs: self.logs, self._input_inside(): self._input}
        self._mounts = Mounts(self.version, writes, [self._own_layer, *self.version.layers], shared)

    def _input_inside(self) -> str:
        return f"{os.path.dirname(self.version.folder)}/input"  # The same for every version.

    def _is_unwritten(self) -> bool:
        return all(map(is_empty, [*self.mounts.uppers.values(), f"{self.mounts.layer}/dev/shm"]))

    def _made_by_the_user(self) -> Iterator[str]:
        """Yield what has appeared in the real project since this was last asked."""
        for folder, listed_at in self._listed_at.items():
            with contextlib.suppress(OSError):
                if (changed_at := os.stat(folder).st_mtime_ns) == listed_at:
                    continue
                self._listed_at[folder] = changed_at
                layers = [self._own_layer, *self.version.layers]
                for name in set(os.listdir(folder)).difference(self.version.listings[folder]):
                    if not any(os.path.lexists(f"{layer}{folder}/{name}") for layer in layers):
                        yield f"{folder}/{name}"

    def _lasting_bytecode(self) -> Iterator[tuple[str, str]]:
        """Yield what Python compiled from files that the trial left alone, with where it is."""
        for path, entry in self.writes():
            if entry.name != "__pycache__":
                continue
            for compiled in entries_of(entry.path):
                source = f"/{compiled.name.partition('.')[0]}.py"
                exists = os.path.isfile(self.mounts.layer + os.path.dirname(path) + source)
                is_written = os.path.lexists(os.path.dirname(entry.path) + source)
                is_bytecode = compiled.name.endswith(".pyc") and compiled.is_file()
                if is_bytecode and exists and not is_written:
                    yield f"{path}/{compiled.name}", compiled.path


class _Project:
    """The project as an area. The uppermost layer says what was written, so size costs nothing."""

    def __init__(self, world: MountedWorld) -> None:
        self._world = world

    @property
    def now(self) -> str:
        return self._world.mounts.layer

    @functools.cached_property
    def before(self) -> str:
        version = self._world.version
        return Mounts(version, f"{self._world.folder}/unwritten", version.layers, {}).layer

    def written(self) -> set[str]:
        roots, written = self._world.version.roots, set[str]()
        for path, entry in self._world.writes():
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder and OPAQUE not in os.listxattr(entry.path):
                continue
            # It stands in place of all that was there.
            inside = [path] if is_within_any(path, roots) else []
            for top in inside or [root for root in roots if is_within(root, path)]:
                written.add(top)
                if is_real_folder(self.before + top) and is_reached_directly(self.before, top):
                    written.update(top + name for name in files_under(self.before + top))
        return written
