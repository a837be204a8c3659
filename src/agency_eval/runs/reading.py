"""Reading a run directory of layout B, C or D, whole or partial, wherever it has been moved.

The paths that a run stores are never followed, and nor is a link that leads out of it.
"""

import os
import stat
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

import msgspec

from agency_eval.core import json_text
from agency_eval.core.documents import convert, read_json_lines
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside, read_bytes, read_json
from agency_eval.core.messages import warn
from agency_eval.records.builder import build_record
from agency_eval.records.loading import load_record
from agency_eval.records.record import StatelogEvalRecord
from agency_eval.records.response import failure_message
from agency_eval.runs import layout
from agency_eval.runs.inputs import Input

T = TypeVar("T")
Status = Literal["ok", "failed", "missing"]
_ANNOTATIONS = "annotations.jsonl"


class _Row(msgspec.Struct, rename="camel"):
    input_id: str
    status: str
    error_message: str | None = None


class _Summary(msgspec.Struct):
    inputs: list[_Row]


class _Listed(msgspec.Struct):
    id: str


class _Config(msgspec.Struct):
    inputs: list[_Listed]


class _StoredInput(Input, kw_only=True):
    args: Any = None
    input: Any = None


class _WholeConfig(msgspec.Struct):
    inputs: list[_StoredInput]


class Attempt(msgspec.Struct):
    """What became of one input. `error` is the agent's if it failed, and ours if it is missing."""

    status: Status
    record: StatelogEvalRecord | None = None
    error: str | None = None
    path: str | None = None
    statelog: str | None = None


class StoredInput(msgspec.Struct):
    input: Input
    folder: str | None
    failure: str | None = None
    was_reported: bool = False


class Run:
    """Holds the inputs. Records are read one at a time, by `attempt`."""

    def __init__(self, path: StrPath) -> None:
        self.path = os.fspath(path)
        self.name = os.path.basename(os.path.abspath(path))
        self.inputs: dict[str, StoredInput] = {}
        self._extracts = False
        if self._file(self.path, "tasks") and not self._file(self.path, layout.INPUTS):
            raise InputError(
                f"{path}: a run in layout A (Agency 0.4, with tasks/) is not supported. "
                "Run the suite again."
            )
        if self._file(self.path, layout.INPUTS) and not self._file(
            self.path, f"{layout.INPUTS}/{_ANNOTATIONS}"
        ):
            self._read_inputs()
        else:
            self._read_annotated()
        if not self.inputs:
            raise InputError(f"{path}: not a run directory. Name one that `agency eval run` made.")

    def attempt(self, input_id: str) -> Attempt:
        stored = self.inputs.get(input_id)
        if stored is None:
            return Attempt("missing", error="it is not in this run")
        statelog = self._agent_file(stored, layout.STATELOG)
        path = statelog if self._extracts else self._agent_file(stored, layout.RECORD)
        record, problem = (
            None,
            "its record is lost" if stored.was_reported else "it was never finished",
        )
        try:
            record = (
                None if path is None else (build_record if self._extracts else load_record)(path)
            )
        except InputError as error:
            problem = str(error)
        failure = stored.failure
        if (failure is not None or not stored.was_reported) and (
            note := self._agent_file(stored, layout.ERROR)
        ):
            failure = read_bytes(note).decode(errors="replace")
        if failure is None and record:
            failure = failure_message(record)
        if failure is not None:
            return Attempt("failed", record, failure, path, statelog)
        return (
            Attempt("ok", record, None, path, statelog)
            if record
            else Attempt("missing", error=problem)
        )

    def _read_inputs(self) -> None:
        summary = self._index(layout.SUMMARY, _Summary)
        config = self._index(layout.CONFIG, _Config)
        rows = {row.input_id: row for row in summary.inputs} if summary else {}
        found = {stored.input.id: stored for stored in self._input_folders()}
        planned = [item.id for item in config.inputs] if config else []
        if set(planned) - found.keys() and (whole := self._index(layout.CONFIG, _WholeConfig)):
            for item in whole.inputs:  # One that never started still has its goal and checks.
                found.setdefault(item.id, StoredInput(_current(item, self.path), None))
        for input_id in dict.fromkeys((*planned, *rows, *found)):
            stored = found.get(input_id) or StoredInput(Input(id=input_id), None)
            if row := rows.get(input_id):
                stored.was_reported = True
                stored.failure = None if row.status == "success" else row.error_message or "failed"
            self.inputs[input_id] = stored

    def _input_folders(self) -> Iterator[StoredInput]:
        for folder in self._folders(os.path.join(self.path, layout.INPUTS)):
            # Without its input.json, a folder's goal is unknown and its id can't be trusted.
            if path := self._file(folder, layout.INPUT):
                try:
                    yield StoredInput(
                        _current(read_json(path, _StoredInput, "an input"), path), folder
                    )
                except InputError as error:
                    warn(str(error))

    def _read_annotated(self) -> None:
        self._extracts = True
        is_single = self._file(self.path, _ANNOTATIONS)
        for folder in [self.path] if is_single else self._folders(self.path):
            if path := self._file(folder, _ANNOTATIONS):
                for place, line in read_json_lines(path):
                    if isinstance(line, dict) and line.get("kind") == "run":
                        test = _current(convert(line.get("test"), _StoredInput, place), place)
                        ended = line.get("ended")
                        failure = None if ended == "ok" else str(line.get("error") or ended)
                        self.inputs[test.id] = StoredInput(test, folder, failure, was_reported=True)
            elif any(
                name.isdigit() and self._file(folder, f"{name}/{_ANNOTATIONS}")
                for name in os.listdir(folder)
            ):
                raise InputError(
                    f"{self.path}: a run in layout D with trials (Agency 0.22) is not supported. "
                    "Run the suite with one trial."
                )

    def _index(self, name: str, kind: type[T]) -> T | None:
        path = self._file(self.path, name)
        return read_json(path, kind, f"a run's {name}") if path else None

    def _folders(self, parent: str) -> list[str]:
        try:
            with os.scandir(parent) as entries:
                return sorted(
                    entry.path
                    for entry in entries
                    if entry.name != ".staging"
                    and entry.is_dir()
                    and (not entry.is_symlink() or is_inside(entry.path, self.path))
                )
        except OSError as error:
            raise InputError(f"{parent}: {error.strerror}. Name a run directory.") from None

    def _agent_file(self, stored: StoredInput, name: str) -> str | None:
        if stored.folder is None:
            return None
        # Layouts B and D have no agent/ folder.
        return self._file(stored.folder, name) or self._file(stored.folder, os.path.basename(name))

    def _file(self, folder: str, name: str) -> str | None:
        """The path of `name`, if it is there and is within the run. `folder` is known to be."""
        path = folder
        for part in name.split("/"):
            path = f"{path.rstrip('/')}/{part}"
            try:
                mode = os.lstat(path).st_mode
            except OSError:
                return None
            if stat.S_ISLNK(mode):
                if not (
                    is_inside(path, self.path) and (os.path.isfile(path) or os.path.isdir(path))
                ):
                    return None
            elif not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # Reading a pipe would hang.
                return None
        return path


def _current(stored: _StoredInput, place: str) -> Input:
    """Older and newer versions of Agency have other names for the task."""
    if stored.task is None:
        stored.task = stored.args if stored.input is None else stored.input
    try:
        json_text.check_nesting([stored.task, stored.expected])
    except ValueError as error:
        raise InputError(f"{place}: the task is {error}. Flatten it.") from None
    return stored
