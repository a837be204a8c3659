"""The copied way: a copy of the project at another path, with the real one fenced off."""

import contextlib
import json
import os
import re
import shutil
import stat
import sys
from pathlib import Path

import msgspec

from agency_eval.core.folders import holds_dependencies, remove_tree
from agency_eval.worlds import mirrors
from agency_eval.worlds.fence import Fence
from agency_eval.worlds.home import home_folder, home_folders, rotating_logins
from agency_eval.worlds.paths import (
    clear_way,
    copy_file,
    copy_tree,
    empty_folder,
    is_real_folder,
    is_within_any,
    lineage,
    outermost,
    place_of,
    walk,
)
from agency_eval.worlds.refusals import OpenWatcher
from agency_eval.worlds.scratch import scratch_homes
from agency_eval.worlds.startup import sitecustomize
from agency_eval.worlds.version import Version
from agency_eval.worlds.world import IndexedCopy, World

_REFUSAL = re.compile(r"Permission denied|EACCES|EPERM|Operation not permitted", re.I)
_NAMES_PATHS = re.compile(r"/(bin/[^/]+|site-packages/[^/]+\.(pth|py|egg-link)|direct_url\.json)$")


def furnish(version: Version, source: str = "", *, copies_dependencies: bool = False) -> None:
    """Add what the project's own files need around them, on the machine where trials run.

    Args:
        version: Its layer is added to.
        source: The layer to take them from, if not the real files.
        copies_dependencies: Whether they must be whole and writable, as a set-up needs.
    """
    (layer,) = version.layers
    for path in version.links:
        os.symlink(path, clear_way(layer, path))
    for path in version.dependencies:
        if os.path.lexists(layer + path) or is_within_any(path, version.links):
            continue
        if os.path.isdir(source + path) and copies_dependencies:
            copy_tree(source + path, clear_way(layer, path))
        elif os.path.isdir(source + path):
            mirrors.mirror_dependencies(source + path, clear_way(layer, path))
    left_out = {*version.roots, *version.hidden, *scratch_homes(), os.path.dirname(version.folder)}
    for home in outermost(home_folders()):
        if not is_within_any(home, version.roots):
            mirrors.mirror_home(home, source, layer, left_out)
    for root in version.roots:
        mirrors.mirror_neighbours(root, layer, left_out)


class CopiedWorld(World):
    def __init__(self, version: Version, folder: str) -> None:
        super().__init__(version, folder)
        (self._source,) = version.layers
        self._layer, self._tmp = f"{folder}/project", f"{folder}/tmp"
        self._refused = f"{self.logs}/refused"
        self._moved = outermost([*version.roots, *home_folders()])
        self._logins = rotating_logins()
        # A set-up ran in a world of its own, and may have written that world's paths.
        roots = "|".join(map(re.escape, version.roots))
        earlier = rf"{re.escape(version.folder)}/[\w-]+/project"
        self._project_path = re.compile(rf"(?<![\w.~-])(?:{earlier})?({roots})(?![\w.-])")
        os.mkdir(self._tmp)
        is_watched = version.is_fenced and sys.platform == "linux"
        self._watcher = OpenWatcher(self._note_if_refused) if is_watched else None
        # The hidden files are refused too, but an agent is meant to do without those.
        self._not_missed = {*version.dependencies, *version.links, *version.hidden}
        self._write_startup()
        self._copy()

    def locate(self, path: str) -> str:
        real = os.path.realpath(path) if os.path.isdir(path) else place_of(path)
        return self._layer + real if is_within_any(real, self.version.roots) else path

    def relocate(self, text: str) -> str:
        return self._project_path.sub(lambda found: self._layer + found[1], text)

    def enter(self) -> None:
        super().enter()
        os.environ.update(self._variables())
        version = self.version
        if version.is_fenced:
            closed = [*version.roots, *version.hidden, *scratch_homes()]
            closed.append(os.path.dirname(version.folder))
            readable = [*version.dependencies, f"{version.folder}/set-up"]
            writable = [self.folder, "/dev", "/proc", *version.links, *self._logins]
            Fence(closed, readable, writable).raise_around_this_process()
        if self._watcher:
            self._watcher.watch_this_process()

    def keep(self) -> Version:
        layer, dependencies = f"{self.version.folder}/kept", []
        self._return_logins()

        def is_dependency(entry: os.DirEntry[str]) -> bool:
            if entry.is_dir(follow_symlinks=False) and holds_dependencies(Path(entry.path)):
                dependencies.append(entry.path.removeprefix(self._layer))
                return True
            return False

        for root in self.version.roots:
            copy_tree(self._layer + root, layer + root, is_dependency)
        version = msgspec.structs.replace(self.version, layers=[layer], dependencies=dependencies)
        furnish(version, self._layer)
        return version

    def escape(self, printed: str) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            return os.fsdecode(Path(self._refused).read_bytes())
        roots = "|".join(map(re.escape, self.version.roots))
        for line in filter(_REFUSAL.search, printed.splitlines()):
            found = re.search(rf"(?<![\w.~-])({roots})/[^\s'\"`:,)]*", line)
            if found and not is_within_any(found[0], self.version.hidden):
                return found[0]
        return None

    def written_elsewhere(self) -> dict[str, int]:
        index, roots = self._whole.read_index(), self.version.roots
        written = {
            path: signature[1]
            for path, signature in index.items() - self._whole.index.items()
            if stat.S_ISREG(signature[0]) and not is_within_any(path, roots)
        }
        for name, entry in walk(self._tmp):
            if entry.is_file(follow_symlinks=False):
                written[f"$TMPDIR{name}"] = entry.stat().st_size
        return written

    def close(self) -> None:
        self._return_logins()

    def _note_if_refused(self, path: str) -> None:
        if is_within_any(path, self.version.roots) and not is_within_any(path, self._not_missed):
            Path(self._refused).write_bytes(os.fsencode(path))

    def _renew(self) -> None:
        self._return_logins()
        empty_folder(self._tmp)
        try:
            self._undo_writes()
        except OSError:  # The trial left something that can't be read or removed in place.
            self._copy()

    def _copy(self) -> None:
        remove_tree(self._layer)
        copy_tree(self._source, self._layer, copy=self._copy_file)
        self._link_logins()
        self._whole = IndexedCopy(self._source, self._layer, [""])
        self.project = _Project(self._whole, self.version.roots)

    def _undo_writes(self) -> None:
        before, now = self._whole.index, self._whole.read_index()
        written = {path for path, _ in now.items() ^ before.items()}
        # Left in place, Python's bytecode spares each trial the compiling.
        tops = [path for path in outermost(written) if "/__pycache__" not in path]
        # All go before any comes back, as two names may differ only in their letter case.
        for path in tops:
            remove_tree(self._layer + path)
        for path in tops:
            if path in before and is_real_folder(self._source + path):
                copy_tree(self._source + path, self._layer + path, copy=self._copy_file)
            elif path in before and os.path.lexists(self._source + path):
                self._copy_file(self._source + path, self._layer + path)
        if tops:
            self._link_logins()
            self._whole.index = self._whole.read_index()

    def _copy_file(self, source: str, target: str) -> None:
        """Copy a file, and point the paths in a link or a virtual environment at this world."""
        path = source.removeprefix(self._source)
        if os.path.islink(source):
            leads_to = os.readlink(source)
            is_ours = leads_to.endswith(path)  # A mirror's, or one that --link asked for.
            os.symlink(leads_to if is_ours else self.relocate(leads_to), target)
            return
        copy_file(source, target)
        if _NAMES_PATHS.search(path) and is_within_any(path, self.version.dependencies):
            content = Path(target).read_bytes()
            if b"\0" not in content:
                text = os.fsdecode(content)
                if (moved := self.relocate(text)) != text:
                    Path(target).write_bytes(os.fsencode(moved))

    def _link_logins(self) -> None:
        for path in self._logins:
            if is_real_folder(os.path.dirname(self._layer + path)):
                os.symlink(path, clear_way(self._layer, path))

    def _return_logins(self) -> None:
        """Give the user a login that was renewed by replacing its link."""
        for path in self._logins:
            own = self._layer + path
            if os.path.realpath(own) == own and os.path.isfile(own):
                shutil.copyfile(own, path)
                os.symlink(path, clear_way(self._layer, path))

    def _variables(self) -> dict[str, str]:
        variables = {name: self.relocate(value) for name, value in os.environ.items()}
        variables = {name: value for name, value in variables.items() if value != os.environ[name]}
        homes = home_folders()
        for name, value in os.environ.items():
            if value.startswith("/") and os.path.realpath(value) in homes:
                variables[name] = self._layer + os.path.realpath(value)
        for name in os.environ.keys() & {"PATH", "PYTHONPATH", "NODE_PATH"}:
            folders = os.environ[name].split(os.pathsep)
            located = (self.locate(each) if each.startswith("/") else each for each in folders)
            variables[name] = os.pathsep.join(located)
        search_path = (f"{self.folder}/startup", variables.get("PYTHONPATH"))
        return variables | {
            "HOME": self._layer + home_folder(),
            "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
            "GIT_CEILING_DIRECTORIES": self.folder,
            **dict.fromkeys(("TMPDIR", "TMP", "TEMP", "CLAUDE_CODE_TMPDIR"), self._tmp),
        }

    def _write_startup(self) -> None:
        version, folder = self.version, f"{self.folder}/startup"
        os.mkdir(folder)
        shutil.copyfile(sitecustomize.__file__, f"{folder}/sitecustomize.py")
        settings = {
            "layer": self._layer,
            "roots": version.roots,
            "readable": [*version.dependencies, *version.links],
            "hidden": version.hidden,
            "refused": self._refused,
        }
        Path(folder, sitecustomize.SETTINGS).write_text(json.dumps(settings), encoding="ascii")


class _Project:
    """The project as an area: the part of the whole copy that lies within its folders."""

    def __init__(self, whole: IndexedCopy, roots: list[str]) -> None:
        self._whole, self._roots = whole, set(roots)
        self.now, self.before = whole.now, whole.before

    def written(self) -> set[str]:
        written = self._whole.written()
        return {path for path in written if not self._roots.isdisjoint(lineage(path))}
