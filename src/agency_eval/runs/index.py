"""What a run directory of layout B, C or D says of its inputs and their trials.

The paths that a run stores are never followed, and nor is a link that leads out of it.
"""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from agency_eval.agents.outages import Outage
from agency_eval.core import json_text
from agency_eval.core.documents import convert, read_json_lines
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside, read_json
from agency_eval.core.limits import MAX_TRIALS
from agency_eval.core.messages import warn
from agency_eval.records import fields
from agency_eval.runs import layout
from agency_eval.runs.trial import TrialKey
from agency_eval.suites.attachments import kept_in
from agency_eval.suites.inputs import Input, current_id

T = TypeVar("T")
ANNOTATIONS = "annotations.jsonl"


class IndexEntry(msgspec.Struct):
    """What a run's indexes say of one trial."""

    folder: str | None = None
    """Set only where it is not the usual one within its input's."""
    failure: str | None = None
    was_reported: bool = False


class StoredInput(msgspec.Struct):
    input: Input
    folder: str | None
    trials: dict[int, IndexEntry] = {}


class _Row(msgspec.Struct, rename="camel"):
    input_id: str
    status: str
    error_message: str | None = None
    no_response: bool = False
    trial: int = 1

    @property
    def failure(self) -> str | None:
        if self.status == "success" or self.no_response:
            return None
        return self.error_message or "failed"


class _Summary(msgspec.Struct, rename="camel"):
    inputs: list[_Row]
    later_trials: list[_Row] = []


class _Listed(msgspec.Struct):
    id: str


class _Config(msgspec.Struct, rename="camel"):
    inputs: list[_Listed]
    trials: Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)] | None = None
    provenance: dict[str, Any] = {}
    run_id: Any = None
    agent_label: Any = None
    pairing: layout.Pairing | None = None
    reused: list[Any] = []


class _StoredInput(Input, kw_only=True):
    args: Any = None
    input: Any = None


class _WholeConfig(msgspec.Struct):
    inputs: list[_StoredInput]


class RunIndex:
    """A run's inputs, and where their trials are. It reads no trial."""

    def __init__(self, path: StrPath) -> None:
        self.path = os.fspath(path)
        self.name = os.path.basename(os.path.abspath(path))
        self.inputs: dict[str, StoredInput] = {}
        self.provenance: dict[str, Any] = {}
        self.run_id = self.label = None
        self.pairing: layout.Pairing | None = None
        self.left_out: set[str] = set()
        """The inputs that `compare` stopped before, which are no part of the run."""
        self.outages: dict[TrialKey, tuple[Outage, ...]] = {}
        self.has_reused_trials = self._extracts = False
        if self._file(self.path, "tasks") and not self._file(self.path, layout.INPUTS):
            raise InputError(
                f"{path}: a run in layout A (Agency 0.4, with tasks/) is not supported. "
                "Run the suite again."
            )
        if self._file(self.path, layout.INPUTS) and not any(
            self._file(self.path, f"{layout.INPUTS}/{folder}{ANNOTATIONS}") for folder in ("", "1/")
        ):
            self._read_inputs()
        else:
            self._read_annotated()
        if not self.inputs:
            raise InputError(f"{path}: not a run directory. Name one that `agency eval run` made.")

    def _read_inputs(self) -> None:
        summary = self._index(layout.SUMMARY, _Summary) or _Summary([])
        config = self._index(layout.CONFIG, _Config) or _Config([])
        self.provenance, self.pairing = config.provenance, config.pairing
        self.run_id, self.label = config.run_id, config.agent_label
        self.has_reused_trials = bool(config.reused)
        for met in self._index(layout.OUTAGES, list[layout.TrialOutages]) or ():
            self.outages[met.input_id, met.trial] = met.outages
        rows = summary.inputs + summary.later_trials
        if config.pairing:
            self.left_out = set(config.pairing.left_out)
            rows = [row for row in rows if row.trial <= config.pairing.trials]
        self._list_inputs(config, rows)
        for row in rows:
            self.inputs[row.input_id].trials[row.trial] = IndexEntry(None, row.failure, True)
        self._update_ids()
        for input_id in self.left_out:
            self.inputs.pop(input_id, None)

    def _list_inputs(self, config: _Config, rows: list[_Row]) -> None:
        """Add each input that the config, the summary or a folder names, with its trials."""
        found = {stored.input.id: stored for stored in self._input_folders()}
        planned = [item.id for item in config.inputs]
        if set(planned) - found.keys() and (whole := self._index(layout.CONFIG, _WholeConfig)):
            for item in whole.inputs:  # One that never started still has its goal and checks.
                found.setdefault(item.id, StoredInput(_current(item, self.path), None))
        numbers = range(1, (config.trials or 1) + 1)
        for input_id in dict.fromkeys((*planned, *(row.input_id for row in rows), *found)):
            stored = found.get(input_id) or StoredInput(Input(id=input_id), None)
            stored.trials = {number: IndexEntry() for number in numbers}
            stored.input.attachments = kept_in(stored.input.attachments, Path(self.path))
            self.inputs[input_id] = stored

    def _update_ids(self) -> None:
        """Give each input the id that it would get today, so that it pairs with newer runs."""
        for stored in list(self.inputs.values()):
            if (new_id := current_id(stored.input)) not in self.inputs:
                self.inputs[new_id] = self.inputs.pop(stored.input.id)
                stored.input.id = new_id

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
        """Read Agency 0.22's layout: a folder for each input, or within that for each trial."""
        self._extracts = True
        is_single = self._file(self.path, ANNOTATIONS)
        for parent in [self.path] if is_single else self._folders(self.path):
            has_trials = not self._file(parent, ANNOTATIONS)
            for folder in self._folders(parent) if has_trials else [parent]:
                name = os.path.basename(folder) if has_trials else "1"
                if name.isdecimal() and (path := self._file(folder, ANNOTATIONS)):
                    for place, line in read_json_lines(path):
                        if fields.member(line, "kind") == "run":
                            self._add_annotated(folder, int(name), place, line)

    def _add_annotated(self, folder: str, number: int, place: str, line: dict[str, Any]) -> None:
        test = _current(convert(line.get("test"), _StoredInput, place), place)
        flags, ended = line.get("flags"), line.get("ended")
        self.provenance["parallel"] = [fields.member(flags, "parallel")]
        planned = min(int(fields.number(fields.member(flags, "trials")) or 1), MAX_TRIALS)
        stored = self.inputs.setdefault(test.id, StoredInput(test, None))
        if folder != self.path and not stored.trials:
            stored.trials = {n: IndexEntry() for n in range(1, planned + 1)}
        failure = None if ended == "ok" else str(line.get("error") or ended)
        stored.trials[number] = IndexEntry(folder, failure, was_reported=True)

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

    def _file(self, folder: str, name: str) -> str | None:
        """Return the path of `name`, if it is there and, like `folder`, is within the run."""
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
    """Take the task from the names that older and newer versions of Agency have for it."""
    if stored.task is None:
        stored.task = stored.args if stored.input is None else stored.input
    try:
        json_text.check_nesting([stored.task, stored.expected])
    except ValueError as error:
        raise InputError(f"{place}: the task is {error}. Flatten it.") from None
    return stored
