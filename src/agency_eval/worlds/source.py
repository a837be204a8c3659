"""Where a version's files come from: today's project, or a revision of it."""

import glob
import os
import re
from collections.abc import Iterable

from agency_eval.core.errors import InputError
from agency_eval.worlds.content import content_ids
from agency_eval.worlds.databases import keeps_write_ahead_log
from agency_eval.worlds.paths import (
    clear_way,
    copy_file,
    files_under,
    is_real_folder,
    is_within,
    is_within_any,
    outermost,
)
from agency_eval.worlds.project import Project
from agency_eval.worlds.revision import Revision

LINK_VARIABLE = "AGENCY_EVAL_LINK"
# What coding agents read from the folder that they work in.
_INSTRUCTIONS = re.compile(
    r"/((AGENTS|AGENTS\.override|CLAUDE|GEMINI)\.md|\.mcp\.json|\.cursorrules"
    r"|\.github/copilot-instructions\.md)$|/\.(claude|codex|agents|gemini|cursor|opencode)(?=/)"
    r"|(?=/SKILL\.md$)"
)


class Source:
    """One version's files, before they are laid out.

    Args:
        project: Today's files.
        revision: The commit to take the version from, if it is not today's.
        links: The real paths that trials share.
    """

    def __init__(self, project: Project, revision: Revision | None, links: list[str]) -> None:
        self.project, self.revision, self.links = project, revision, links
        for path in revision.differences if revision else ():
            if is_within_any(path, links):
                raise InputError(
                    f"{os.path.relpath(path)} differs between the versions, and --link would give "
                    "today's to both. Link less, or add it to --harness."
                )

    def ids(self) -> dict[str, str]:
        """Return the mode and content of each of the version's own files."""
        ids = dict(self.project.ids)
        if self.revision:
            ids |= {path: self.revision.ids[path] for path in self.revision.restored}
            for path in self.revision.removed:
                del ids[path]
        return ids

    def ids_under(self, top: str) -> dict[str, str]:
        """Do the same for one file or folder, even within the suite, and with ignored files."""
        return content_ids({path: os.lstat(path) for path in self._todays(top)}) | self._olds(top)

    def write(self, top: str, layer: str) -> None:
        """Write the version's own form of a file or folder into a layer, with what it links to."""
        if os.path.lexists(layer + top):
            return
        todays, olds = self._todays(top), self._olds(top)
        for path in todays:
            copy_file(path, clear_way(layer, path))
        if self.revision:
            self.revision.write(olds, layer)
        for link in (path for path in (*todays, *olds) if os.path.islink(layer + path)):
            target = os.path.join(os.path.dirname(link), os.readlink(layer + link))
            if is_within_any(target := os.path.normpath(target), self.project.roots):
                self.write(target, layer)
                target = layer + target
            os.symlink(target, clear_way(layer, link))

    def changed_instructions(self, ignored: Iterable[str]) -> list[str]:
        """List the well-known files and folders of coding agents in which the revision differs."""
        if self.revision is None:
            return []
        paths = self.revision.ids.keys() | self.revision.versioned_today
        tops = {path[: found.end()] for path in paths if (found := _INSTRUCTIONS.search(path))}
        today, left_out = Source(self.project, None, []), set(ignored)
        changed = []
        for top in outermost(tops):
            if is_within_any(top, left_out):
                continue
            # One such file is often a link to another.
            places = {top, os.path.realpath(top)}
            differing: set[tuple[str, str]] = set()
            for place in places:
                differing |= self.ids_under(place).items() ^ today.ids_under(place).items()
            if any(not is_within_any(path, left_out) for path, _ in differing):
                changed.append(top)
        return changed

    def _todays(self, top: str) -> list[str]:
        """List the files under a path that the version has as they are today."""
        names = files_under(top) if is_real_folder(top) else [""] * os.path.lexists(top)
        paths = [top + name for name in names]
        if self.revision is None:
            return paths
        versioned = self.revision.versioned_today
        return [path for path in paths if path not in versioned and path not in self.revision.ids]

    def _olds(self, top: str) -> dict[str, str]:
        ids = self.revision.ids if self.revision else {}
        return {
            path: id for path, id in ids.items() if path.startswith(top) and is_within(path, top)
        }


def find_paths(flag: str, patterns: Iterable[str]) -> list[str]:
    """Return the real paths that a flag names. Raises InputError for one that is not there."""
    paths = []
    for pattern in map(os.path.expanduser, patterns):
        found = [pattern] if os.path.lexists(pattern) else []
        found = found or glob.glob(pattern, recursive=True, include_hidden=True)
        if not found:
            raise InputError(
                f"{flag} {pattern}: no such file or folder. Check the path, or make it."
            )
        paths += found
    return paths


def find_links(patterns: Iterable[str]) -> list[str]:
    """Return the real paths that `--link` names, and those that this machine's variable does."""
    of_machine = filter(None, os.environ.get(LINK_VARIABLE, "").split(os.pathsep))
    paths = find_paths("--link", patterns) + find_paths(f"${LINK_VARIABLE}:", of_machine)
    links = outermost(map(os.path.realpath, paths))
    for link in links:
        if is_within(os.getcwd(), link):
            raise InputError(
                f"--link {os.path.relpath(link)} holds the current folder. Link a part of it, or "
                "let trials work in the real files with --cwd."
            )
        if keeps_write_ahead_log(link):
            raise InputError(
                f"--link {os.path.relpath(link)}: SQLite keeps this database's latest writes in a "
                "file beside it, which would be lost. Put it in a folder, and link that."
            )
    return links
