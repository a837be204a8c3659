"""An input's `files` as a version's trials get them: a git repository, with the agent's files."""

import os
import tempfile
import threading

from agency_eval.core.folders import CODE_SUFFIXES, not_copyable, remove_tree
from agency_eval.core.secrets import is_env_file
from agency_eval.worlds import git, repositories
from agency_eval.worlds.paths import (
    clear_way,
    copy_file,
    entries_of,
    files_under,
    is_within,
    is_within_any,
    place_of,
)
from agency_eval.worlds.source import Source
from agency_eval.worlds.world import FILES


class InputFiles:
    """Prepares each folder once, when it is first asked for. Any thread may ask.

    Args:
        source: The version.
        agent_files: What `--agent-files` names, from the current folder.
        folders: The `files` of every input of the suite.
        scratch: The version's scratch folder.
    """

    def __init__(
        self, source: Source, agent_files: list[str], folders: list[str], scratch: str
    ) -> None:
        self._source, self._scratch = source, scratch
        self._own = f"{scratch}/agent-files"
        self._places = {folder: agent_places(agent_files, folder, folders) for folder in folders}
        self._layers: dict[str, str] = {}
        self._locks = {folder: threading.Lock() for folder in folders}
        os.mkdir(self._own)
        for path in {path for places in self._places.values() for path, _ in places}:
            source.write(path, self._own)

    def layer(self, folder: str) -> str:
        """Return a layer that holds the folder as trials get it."""
        with self._locks[folder]:
            if folder not in self._layers:
                self._layers[folder] = self._prepare(folder)
            return self._layers[folder]

    def replaced_data(self, folder: str, homes: list[str]) -> dict[str, str]:
        """Find the ignored data of the project for which the input has a file of the same name.

        An agent that finds its data beside its code must get the input's. `homes` are the folders
        that it may look from. Each real path is returned with the name of the input's file.
        """
        source = self._source
        names = [name[1:] for name in files_under(self.layer(folder) + FILES)]
        pairs = ((f"{home}/{name}", name) for home in homes for name in names)
        return {
            path: name
            for path, name in pairs
            if path in source.project.shared
            and not (name.endswith(CODE_SUFFIXES) or is_env_file(os.path.basename(name)))
            and not is_within_any(path, source.links)
        }

    def _prepare(self, folder: str) -> str:
        layer = tempfile.mkdtemp(prefix="files-", dir=self._scratch)
        _copy_resolved(folder, layer + FILES, folder)
        places = self._places[folder]
        for _, name in places:
            remove_tree(f"{layer}{FILES}/{name}")
        for path, name in places:
            if os.path.isdir(own := self._own + path):
                _copy_resolved(own, clear_way(layer, f"{FILES}/{name}"), own)
            elif os.path.isfile(own):
                copy_file(os.path.realpath(own), clear_way(layer, f"{FILES}/{name}"))
        if not (git.is_repository(folder) and repositories.copy_history(folder, layer + FILES)):
            repositories.commit_files(layer + FILES)
        return layer


def agent_places(agent_files: list[str], folder: str, folders: list[str]) -> list[tuple[str, str]]:
    """List where the agent's files for one input come from, each with its name in `files`.

    A later one replaces an earlier one, so the input's own is used only if the project has none.
    """
    places = []
    for given in agent_files:
        path = place_of(given)
        if is_within(path, folder):
            places.append((path, os.path.relpath(path, folder)))
        elif not is_within_any(path, folders):
            name = os.path.relpath(path)
            name = os.path.basename(path) if name.startswith(os.pardir) else name
            places += [(f"{folder}/{name}", name), (path, name)]
    return places


def _copy_resolved(source: str, target: str, top: str) -> None:
    """Copy a folder. A link that leads out of `top` is replaced by what it leads to."""
    os.mkdir(target)
    entries = entries_of(source)
    skipped = {".git", *not_copyable(source, [entry.name for entry in entries])}
    for entry in (entry for entry in entries if entry.name not in skipped):
        inner, real = f"{target}/{entry.name}", os.path.realpath(entry.path)
        if entry.is_symlink() and is_within(real, top) and is_within(place_of(entry.path), top):
            os.symlink(os.path.relpath(real, os.path.realpath(source)), inner)
        elif entry.is_dir():
            _copy_resolved(entry.path, inner, top)
        else:
            copy_file(real, inner)
