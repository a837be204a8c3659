"""The working directory as a trial left it, put together again from what its run kept.

Checks are made in the trial's own world as it ends. This is for those that come later.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from agency_eval.checks.check import Command, MissingData
from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside
from agency_eval.records.record import Change


class KeptFiles(msgspec.Struct):
    """What a run kept of one trial's working directory."""

    workdir: Path | None
    """None for an agent at a URL, of which only the results of checks are kept."""
    results_file: Path
    changes: Mapping[str, Change]
    project_folder: str | None
    """The folder of today's project that `changes` apply to. None if `workdir` holds every file."""

    def read(self, name: str) -> bytes | None:
        name, folder = os.path.normpath(name), self._kept()
        is_kept = name in self.changes or os.path.lexists(folder / name)
        if self.project_folder and not is_kept:
            folder = Path(self.project_folder)
        path = folder / name
        return path.read_bytes() if path.is_file() and is_inside(path, folder) else None

    @contextlib.contextmanager
    def folder(self) -> Iterator[Path]:
        from agency_eval.worlds.rebuilding import rebuilt_folder

        with contextlib.ExitStack() as stack:
            with _as_missing_data():
                rebuilt = rebuilt_folder(str(self._kept()), self.project_folder, self._deleted())
                folder = stack.enter_context(rebuilt)
            yield Path(folder)

    def run(self, command: Command) -> str | None:
        from agency_eval.worlds.launcher import NOT_FOUND
        from agency_eval.worlds.rebuilding import run_in_rebuilt_world

        with _as_missing_data():
            finished = run_in_rebuilt_world(
                str(self._kept()),
                self.project_folder,
                self._deleted(),
                command=command.run,
                hidden_tests=command.files,
                timeout=command.timeout_sec,
            )
        if finished.exit_code == NOT_FOUND:
            raise MissingData(finished.problem)
        return finished.problem

    def _kept(self) -> Path:
        if self.workdir is None:
            raise MissingData("its working directory was not kept")
        return self.workdir.absolute()

    def _deleted(self) -> list[str]:
        """List the deleted files. A run may come from anywhere, so none may lead elsewhere."""
        names = (name for name, change in self.changes.items() if change == "deleted")
        return [name for name in names if {"", ".", ".."}.isdisjoint(name.split("/"))]


@contextlib.contextmanager
def _as_missing_data() -> Iterator[None]:
    try:
        yield
    except (OSError, InputError) as error:
        raise MissingData(f"its files can't be put together again: {error}") from None
