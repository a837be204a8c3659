"""The working directory as a trial left it, put together again from what its run kept."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from agency_eval.checks.check import MissingData
from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside
from agency_eval.core.folders import lay_over, remove_tree
from agency_eval.records.record import Change


class KeptFiles(msgspec.Struct):
    """What a run kept of one trial's working directory."""

    workdir: Path
    command_results: Path
    changes: Mapping[str, Change]
    project_folder: str | None
    """The folder that `changes` apply to. None if `workdir` holds every file."""
    snapshot: Path | None = None
    """The project as the run saw it. Without one, today's project stands in."""

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if the trial left no such file."""
        name, folder = os.path.normpath(name), self.workdir
        if self.project_folder and name not in self.changes:
            folder = Path(f"{self.snapshot or ''}{self.project_folder}")
        path = folder / name
        return path.read_bytes() if path.is_file() and is_inside(path, folder) else None

    @contextlib.contextmanager
    def copy(self) -> Iterator[tuple[Path, dict[str, str]]]:
        """Yield a temporary copy, and the variables for a program that is to run in it."""
        from agency_eval.agents.environment import variables_within
        from agency_eval.runs.scratch import scratch_folder

        with scratch_folder() as scratch:
            root = folder = scratch / "project"
            try:
                if self.project_folder:
                    folder = self._copy_project(root)
                folder.mkdir(parents=True, exist_ok=True)
                lay_over(self.workdir, folder, follow_links=False)
            except (OSError, InputError) as error:
                raise MissingData(f"its files can't be copied: {error}") from None
            yield folder, variables_within(str(root))

    def _copy_project(self, root: Path) -> Path:
        from agency_eval.runs.project import Survey

        assert self.project_folder
        if self.snapshot:
            shutil.copytree(self.snapshot, root, symlinks=True)
        else:
            Survey([], []).project([self.project_folder], None, "").copy_to(root)
        folder = Path(f"{root}{self.project_folder}")
        for path in (folder / name for name in self.changes):
            if is_inside(path.parent, folder) and path.name != os.pardir:
                remove_tree(path)
        return folder
