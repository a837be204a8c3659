"""Laying out a version's files when its job starts, so that no later edit reaches a trial."""

import contextlib
import operator
import os
import shutil
import stat
from typing import TypeVar

from agency_eval.core.errors import InputError
from agency_eval.core.limits import MEGABYTE
from agency_eval.core.messages import notice
from agency_eval.worlds import git, repositories
from agency_eval.worlds.covers import plan_covers
from agency_eval.worlds.databases import SIDE_FILES
from agency_eval.worlds.fence import can_fence
from agency_eval.worlds.home import home_folders, rotating_logins
from agency_eval.worlds.mounts import OPAQUE, white_out
from agency_eval.worlds.paths import copy_file, is_real_folder, is_within, is_within_any, lineage
from agency_eval.worlds.source import Source
from agency_eval.worlds.version import Isolation, Version

T = TypeVar("T")

MOST_PINNED, _MOST_BYTES_PINNED = 3000, 100 * MEGABYTE
"""A mounted version copies all its files up to these limits. It reads any others where they are."""
_PINNED_OF_MORE = 300
_FACTS = operator.attrgetter("st_mode", "st_size", "st_mtime_ns")
_SLOW_TO_COPY = 1024 * MEGABYTE


class Layout:
    """Writes a version's layer into a scratch folder. `version` describes the result."""

    def __init__(self, source: Source, isolation: Isolation, scratch: str) -> None:
        project, revision = source.project, source.revision
        self._source, self._layer = source, f"{scratch}/layer"
        self._absent = set(revision.absent() if revision else ())
        self._restored = revision.restored if revision else []
        self._unpinned: dict[str, os.stat_result] = {}
        self._folders: set[str] = set()
        os.mkdir(self._layer)
        self.version = Version(
            isolation=isolation,
            folder=scratch,
            start_folder=os.getcwd(),
            roots=project.roots,
            layers=[self._layer],
            hidden=sorted({*project.hidden, *self._shared_histories()}),
            links=list(source.links),
            dependencies=project.dependencies,
            differences=revision.differences if revision else [],
            built=sorted(revision.built) if revision else [],
            is_fenced=can_fence(),
        )
        if isolation == "mount":
            self._lay_for_mounting()
        elif isolation == "copy":
            self._lay_for_copying()
        for path in filter(project.own.__contains__, self.version.differences):
            os.makedirs(self.version.todays + os.path.dirname(path), exist_ok=True)
            copy_file(path, self.version.todays + path)

    def edited(self) -> list[str]:
        """List the version's files that were not copied, and that have since been edited."""
        edited = []
        for path, status in self._unpinned.items():
            try:
                now = os.lstat(path)
                if _FACTS(now) != _FACTS(status):
                    edited.append(path)
            except OSError:
                edited.append(path)
        return edited

    def _lay_for_mounting(self) -> None:
        project, version = self._source.project, self.version
        self._unpinned = dict(self._kept(project.own))
        pinned = self._newest(self._unpinned)
        for path in pinned:
            del self._unpinned[path]
        for folder in (*project.roots, *home_folders()):
            self._make_folder(folder)
        self._copy([*pinned, *self._newest(self._ignored()), *self._of_other_owners()])
        self._restore()
        for root in self._commit(pinned):
            os.setxattr(f"{self._layer}{root}/.git", OPAQUE, b"y")
        for path in sorted({*self._absent, *project.hidden}):
            if is_within_any(path, project.roots):
                self._hide(path)
        version.covers = plan_covers(project.roots, project.hidden, version.folder)
        version.links += rotating_logins()
        watched = self._folders & project.listings.keys()
        version.listings = {folder: project.listings[folder] for folder in watched}

    def _lay_for_copying(self) -> None:
        project = self._source.project
        files = self._kept(project.own | project.shared)
        self._require_room(files)
        for folder in self._kept(project.listings):
            self._make_folder(folder)
        self._copy(list(files))
        self._restore()
        self._commit(self._newest(self._kept(project.own)))

    def _kept(self, paths: dict[str, T]) -> dict[str, T]:
        """Leave out the paths at which the version doesn't have what is there today."""
        others = {*self._absent, *self._restored, *self._source.links}
        if not others:
            return paths
        folders = self._source.project.listings
        gone = {folder for folder in folders if is_within_any(folder, others)}
        kept = dict(paths)
        for path in others.union(*(self._paths_in(folder) for folder in gone)):
            kept.pop(path, None)
        return kept

    def _paths_in(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in self._source.project.listings[folder]]

    def _newest(self, files: dict[str, os.stat_result]) -> set[str]:
        """Choose the files that the user is most likely to edit while the job runs."""
        most = MOST_PINNED if len(files) <= MOST_PINNED else min(MOST_PINNED, _PINNED_OF_MORE)
        chosen, room = set[str](), _MOST_BYTES_PINNED
        for path in filter(files.__contains__, self._source.project.newest):
            if len(chosen) == most:
                break
            if files[path].st_size <= room // 10:
                chosen.add(path)
                room -= files[path].st_size
        return chosen

    def _ignored(self) -> dict[str, os.stat_result]:
        """Return the ignored files, less any database that is in use and must stay in one piece."""
        files = self._kept(self._source.project.shared)
        side_files = [path for path in files if path.endswith((*SIDE_FILES, "-journal"))]
        in_use = {*side_files, *(path.rpartition("-")[0] for path in side_files)}
        return {path: status for path, status in files.items() if path not in in_use}

    def _of_other_owners(self) -> list[str]:
        """Pick out what this user may write, but a namespace can't copy up for lack of its ids."""
        ids = os.geteuid(), os.getegid()
        if ids[0] == 0:
            return []
        files = self._source.project.own | self._source.project.shared
        foreign = {path: each for path, each in files.items() if (each.st_uid, each.st_gid) != ids}
        for folder in self._kept(self._source.project.listings):
            status = os.stat(folder)
            if (status.st_uid, status.st_gid) != ids and os.access(folder, os.W_OK):
                self._make_folder(folder)
        return [path for path in self._kept(foreign) if os.access(path, os.W_OK)]

    def _copy(self, paths: list[str]) -> None:
        for path in dict.fromkeys(paths):
            self._make_folder(os.path.dirname(path))
            with contextlib.suppress(PermissionError, FileNotFoundError):
                copy_file(path, self._layer + path)

    def _make_folder(self, folder: str) -> None:
        if folder not in self._folders and folder != "/":
            self._make_folder(os.path.dirname(folder))
            os.makedirs(self._layer + folder, exist_ok=True)
            with contextlib.suppress(OSError):
                os.chmod(self._layer + folder, os.stat(folder).st_mode | stat.S_IRWXU)
            self._folders.add(folder)

    def _restore(self) -> None:
        if self._source.revision:
            self._source.revision.write(self._restored, self._layer)
        # Python tells a file from today's, which checks are given, by its size and its second.
        for path in self._restored:
            todays = self._source.project.own.get(path)
            if todays and abs(os.lstat(self._layer + path).st_mtime - todays.st_mtime) < 1:
                earlier = todays.st_mtime - 2
                os.utime(self._layer + path, (earlier, earlier), follow_symlinks=False)

    def _commit(self, pinned: set[str]) -> list[str]:
        """Put a new repository in place of each real one, and list their folders."""
        roots = list(filter(git.is_repository, self._source.project.tops))
        for root in roots:
            paths = sorted(path for path in (*pinned, *self._restored) if is_within(path, root))
            repositories.commit_files(self._layer + root, (path[len(root) + 1 :] for path in paths))
        return [root for root in roots if os.path.isdir(f"{self._layer}{root}/.git")]

    def _hide(self, path: str) -> None:
        """Hide a real path, unless the layer has something there, or a file in its way."""
        # In a folder that only the layer has, a whiteout would itself be listed.
        while not os.path.lexists(os.path.dirname(path)):
            path = os.path.dirname(path)
        in_layer = [self._layer + each for each in lineage(path)]
        nearest = next(filter(os.path.lexists, in_layer))
        if nearest != in_layer[0] and is_real_folder(nearest):
            self._make_folder(os.path.dirname(path))
            white_out(self._layer + path)
        elif nearest == in_layer[0] and is_real_folder(nearest) and os.path.lexists(path):
            os.setxattr(nearest, OPAQUE, b"y")
            self._folders -= {folder for folder in self._folders if is_within(folder, path)}

    def _shared_histories(self) -> list[str]:
        """List the folders in which the project's worktrees and submodules keep their history."""
        linked = (top for top in self._source.project.tops if os.path.isfile(f"{top}/.git"))
        found = ((top, git.ask_git(top, "rev-parse", "--git-common-dir")) for top in linked)
        return [os.path.realpath(os.path.join(top, folder)) for top, folder in found if folder]

    def _require_room(self, files: dict[str, os.stat_result]) -> None:
        size = sum(status.st_size for status in files.values())
        if size < _SLOW_TO_COPY:
            return
        largest = os.path.relpath(max(files, key=lambda path: files[path].st_size))
        problem = f"each world gets a copy of {size // MEGABYTE:,} MB, with files such as {largest}"
        advice = "Share what the agent only reads with --link."
        if 2 * size > shutil.disk_usage(self._layer).free:
            raise InputError(f"{problem}, and the disk has no room for that. {advice}")
        notice(f"This may be slow, as {problem}. {advice}")
