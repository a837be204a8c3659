"""Reading a run directory of layout B, C or D, whole or partial, wherever it has been moved.

The paths that a run stores are never followed, and nor is a link that leads out of it.
"""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from agency_eval.core import json_text
from agency_eval.core.documents import convert, read_json_lines
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside, read_bytes, read_json
from agency_eval.core.folders import all_files, folder_digest
from agency_eval.core.limits import MAX_TRIALS
from agency_eval.core.messages import warn
from agency_eval.records import fields
from agency_eval.records.builder import build_record
from agency_eval.records.loading import is_statelog, load_record
from agency_eval.records.transcript import Transcript, read_transcript
from agency_eval.runs import layout
from agency_eval.runs.left_files import KeptFiles
from agency_eval.suites.inputs import Input, current_id

T = TypeVar("T")
NO_RESPONSE = "it gave no response\nReturn the answer, or pass it to statelog.eval_output()."
_ANNOTATIONS = "annotations.jsonl"


class Trial(msgspec.Struct):
    """One try of one input. `error` is the agent's if it failed, and ours if it is missing."""

    status: Literal["ok", "failed", "missing"]
    transcript: Transcript | None = None
    error: str | None = None
    path: str | None = None
    number: int = 1
    workdir: str | None = None
    """Where the files that it left are, if it ran in a folder of its own."""
    project_folder: str | None = None
    """Set if it worked in a copy of this folder, so that `workdir` has only what it changed."""

    def left_files(self, snapshot: Path | None = None) -> KeptFiles | None:
        """Return the files that it left, or None if they were not kept."""
        if not (self.workdir and self.transcript and self.path and os.path.isdir(self.workdir)):
            return None
        changes = self.transcript.record.changed_files
        results = Path(self.path).with_name(layout.COMMANDS)
        project = None if changes is msgspec.UNSET else self.project_folder
        return KeptFiles(Path(self.workdir), results, changes or {}, project, snapshot)

    def lacks_response(self, item: Input) -> bool:
        """Say whether it finished without a response that it owed, and so counts as failed."""
        if self.status != "ok" or not self.transcript or self.transcript.record.eval_outputs:
            return False
        return item.needs_response and not self._has_changed_files(item)

    def _has_changed_files(self, item: Input) -> bool:
        if self.transcript and self.transcript.record.changed_files is not msgspec.UNSET:
            return bool(self.transcript.record.changed_files)
        # Release 0.1 kept the whole folder, and no list of changes.
        if self.workdir is None or not os.path.isdir(self.workdir):
            return False
        if item.files_digest:
            return folder_digest(Path(self.workdir)) != item.files_digest
        return any(all_files(Path(self.workdir)))


class StoredTrial(msgspec.Struct):
    """What a run's indexes say of one trial."""

    folder: str | None = None
    """Set only where it is not the usual one within its input's."""
    failure: str | None = None
    was_reported: bool = False


class StoredInput(msgspec.Struct):
    input: Input
    folder: str | None
    trials: dict[int, StoredTrial] = {}


class _Row(msgspec.Struct, rename="camel"):
    input_id: str
    status: str
    error_message: str | None = None
    no_response: bool = False
    trial: int = 1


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


def find_run(path: StrPath, runs_dir: StrPath | None = None) -> StrPath:
    """Return the run of this id, unless `path` names a file or a folder itself."""
    by_id = os.path.join(runs_dir or layout.RUNS, path)
    is_an_id = os.path.basename(path) == os.fspath(path) and os.path.isdir(by_id)
    # A folder of the project's, such as "bot", may have the same name as a run.
    marks = (layout.INPUTS, _ANNOTATIONS, f"*/{_ANNOTATIONS}", f"*/*/{_ANNOTATIONS}")
    is_other_folder = (
        is_an_id and os.path.isdir(path) and not any(any(Path(path).glob(m)) for m in marks)
    )
    return by_id if is_an_id and (is_other_folder or not os.path.exists(path)) else path


def project_folder_of(item: Input) -> str | None:
    """Return the project's folder that an input works in, or None if it has files of its own."""
    if item.files_digest:
        return None
    # A run may come from anywhere, so a folder that it names must be one of this project's.
    is_ours = isinstance(item.files, str) and is_inside(item.files, os.curdir)
    return os.path.realpath(item.files) if is_ours else os.getcwd()


def trial_in_file(path: StrPath) -> Trial:
    """Read a record, or a statelog that stands in for one, as a trial."""
    transcript = read_transcript(path)
    for warning in transcript.record.warnings if is_statelog(path) else ():
        warn(f"{path}: {warning}")
    failure = transcript.failure
    return Trial("ok" if failure is None else "failed", transcript, failure, os.fspath(path))


class Run:
    """A run directory. It holds the inputs, and reads a transcript only when asked to."""

    def __init__(self, path: StrPath) -> None:
        self.path = os.fspath(path)
        self.name = os.path.basename(os.path.abspath(path))
        self.inputs: dict[str, StoredInput] = {}
        self.provenance: dict[str, Any] = {}
        self.run_id = self.label = None
        self.pairing: layout.Pairing | None = None
        self.left_out: set[str] = set()
        """The inputs that `compare` stopped before, which are no part of the run."""
        self.has_reused_trials = self._extracts = False
        if self._file(self.path, "tasks") and not self._file(self.path, layout.INPUTS):
            raise InputError(
                f"{path}: a run in layout A (Agency 0.4, with tasks/) is not supported. "
                "Run the suite again."
            )
        if self._file(self.path, layout.INPUTS) and not any(
            self._file(self.path, f"{layout.INPUTS}/{folder}{_ANNOTATIONS}")
            for folder in ("", "1/")
        ):
            self._read_inputs()
        else:
            self._read_annotated()
        if not self.inputs:
            raise InputError(f"{path}: not a run directory. Name one that `agency eval run` made.")

    def trials(self, input_id: str) -> list[Trial]:
        """Read every trial that the input was to have. One that is lost is there, as missing."""
        if (stored := self.inputs.get(input_id)) is None:
            return [Trial("missing", error="it is not in this run")]
        return [self.trial(input_id, number) for number in sorted(stored.trials)]

    def trial(self, input_id: str, number: int) -> Trial:
        """Read one trial, with its transcript."""
        stored = self.inputs.get(input_id)
        unplanned = StoredTrial() if self.pairing else None
        entry = stored.trials.get(number, unplanned) if stored else None
        if stored is None or entry is None:
            return Trial("missing", error="it is not in this run", number=number)
        return self._trial(stored, entry, number)

    def extra_trials(self, input_id: str) -> set[int]:
        """Return the numbers of the finished trials that were run to confirm or clear an input."""
        stored = self.inputs.get(input_id)
        folder = stored and stored.folder and self.pairing and self._file(stored.folder, "trials")
        names = os.listdir(folder) if isinstance(folder, str) else ()
        later = {int(name) for name in names if name.isdecimal()} - set(
            stored.trials if stored else ()
        )
        return {number for number in later if self.trial(input_id, number).status != "missing"}

    def reopen(self, item: Input, folder_name: str) -> None:
        """Take in an input whose trials may have finished since the run was opened."""
        stored = self.inputs[item.id]
        stored.input, stored.folder = item, os.path.join(self.path, layout.INPUTS, folder_name)

    def _trial(self, stored: StoredInput, entry: StoredTrial, number: int) -> Trial:
        # Layout B keeps an input's only trial in the input's own folder.
        folder = entry.folder or (
            stored.folder
            and (
                self._file(stored.folder, layout.trial_folder(number))
                or (stored.folder if number == 1 else None)
            )
        )
        trial = Trial("missing", number=number)
        trial.error = "its record is lost" if entry.was_reported else "it was never finished"
        failure = entry.failure
        if folder:
            self._read_transcript(folder, trial)
            if (failure is not None or not entry.was_reported) and (
                note := self._file(folder, layout.ERROR)
            ):
                failure = read_bytes(note).decode(errors="replace")
        if failure is None and trial.transcript:
            failure = trial.transcript.failure
        if failure is not None or trial.transcript:
            trial.status, trial.error = "ok" if failure is None else "failed", failure
        asked = self.provenance.get("invocation")  # Agency, with none, adds its agent's files.
        if stored.folder and asked is not None and not fields.member(asked, "cwd"):
            trial.workdir = self._file(stored.folder, layout.workdir(number))
            trial.project_folder = project_folder_of(stored.input)
        return trial

    def _read_transcript(self, folder: str, trial: Trial) -> None:
        statelog = self._file(folder, layout.STATELOG)
        if path := statelog if self._extracts else self._file(folder, layout.RECORD):
            try:
                record = build_record(path) if self._extracts else load_record(path)
                trial.transcript, trial.path = Transcript(record, statelog), path
            except InputError as error:
                trial.error = str(error)

    def _read_inputs(self) -> None:
        summary = self._index(layout.SUMMARY, _Summary) or _Summary([])
        config = self._index(layout.CONFIG, _Config) or _Config([])
        self.provenance, self.run_id, self.label = (
            config.provenance,
            config.run_id,
            config.agent_label,
        )
        self.pairing, self.has_reused_trials = config.pairing, bool(config.reused)
        rows = summary.inputs + summary.later_trials
        if config.pairing:
            self.left_out = set(config.pairing.left_out)
            rows = [row for row in rows if row.trial <= config.pairing.trials]
        found = {stored.input.id: stored for stored in self._input_folders()}
        planned = [item.id for item in config.inputs]
        if set(planned) - found.keys() and (whole := self._index(layout.CONFIG, _WholeConfig)):
            for item in whole.inputs:  # One that never started still has its goal and checks.
                found.setdefault(item.id, StoredInput(_current(item, self.path), None))
        numbers = range(1, (config.trials or 1) + 1)
        for input_id in dict.fromkeys((*planned, *(row.input_id for row in rows), *found)):
            stored = found.get(input_id) or StoredInput(Input(id=input_id), None)
            stored.trials = {number: StoredTrial() for number in numbers}
            self.inputs[input_id] = stored
        for row in rows:
            has_failed = row.status != "success" and not row.no_response
            failure = row.error_message or "failed" if has_failed else None
            self.inputs[row.input_id].trials[row.trial] = StoredTrial(None, failure, True)
        for stored in list(self.inputs.values()):
            if (new_id := current_id(stored.input)) not in self.inputs:
                self.inputs[new_id] = self.inputs.pop(stored.input.id)
                stored.input.id = new_id
        for input_id in self.left_out:
            self.inputs.pop(input_id, None)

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
        is_single = self._file(self.path, _ANNOTATIONS)
        for parent in [self.path] if is_single else self._folders(self.path):
            has_trials = not self._file(parent, _ANNOTATIONS)
            for folder in self._folders(parent) if has_trials else [parent]:
                name = os.path.basename(folder) if has_trials else "1"
                if name.isdecimal() and (path := self._file(folder, _ANNOTATIONS)):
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
            stored.trials = {n: StoredTrial() for n in range(1, planned + 1)}
        failure = None if ended == "ok" else str(line.get("error") or ended)
        stored.trials[number] = StoredTrial(folder, failure, was_reported=True)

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
