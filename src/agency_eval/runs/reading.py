"""Finding a run, whole or partial, wherever it has been moved, and reading its trials."""

import os
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside, read_bytes
from agency_eval.core.messages import warn
from agency_eval.records import fields
from agency_eval.records.builder import build_record
from agency_eval.records.loading import is_statelog, load_record
from agency_eval.records.transcript import Transcript, read_transcript
from agency_eval.runs import layout
from agency_eval.runs.index import ANNOTATIONS, IndexEntry, RunIndex, StoredInput
from agency_eval.runs.trial import Trial
from agency_eval.suites.inputs import Input


def find_run(path: StrPath, runs_dir: StrPath | None = None) -> StrPath:
    """Return the run of this id, unless `path` names a file or a folder itself."""
    by_id = os.path.join(runs_dir or layout.RUNS, path)
    is_an_id = os.path.basename(path) == os.fspath(path) and os.path.isdir(by_id)
    # A folder of the project's, such as "bot", may have the same name as a run.
    marks = (layout.INPUTS, ANNOTATIONS, f"*/{ANNOTATIONS}", f"*/*/{ANNOTATIONS}")
    is_other_folder = (
        is_an_id and os.path.isdir(path) and not any(any(Path(path).glob(m)) for m in marks)
    )
    return by_id if is_an_id and (is_other_folder or not os.path.exists(path)) else path


def find_suite(path: StrPath, *runs_dirs: StrPath) -> str:
    """Return the path of the suite that `--inputs` names, which may be the id of a run."""
    runs = () if os.path.exists(path) else (find_run(path, each) for each in (*runs_dirs, None))
    return os.fspath(next(filter(os.path.exists, runs), path))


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


class Run(RunIndex):
    """A run directory. It holds the inputs, and reads a transcript only when asked to."""

    def trials(self, input_id: str) -> list[Trial]:
        """Read every trial that the input was to have. One that is lost is there, as missing."""
        if (stored := self.inputs.get(input_id)) is None:
            return [Trial("missing", error="it is not in this run")]
        return [self.trial(input_id, number) for number in sorted(stored.trials)]

    def trial(self, input_id: str, number: int) -> Trial:
        """Read one trial, with its transcript."""
        stored = self.inputs.get(input_id)
        unplanned = IndexEntry() if self.pairing else None
        entry = stored.trials.get(number, unplanned) if stored else None
        if stored is None or entry is None:
            return Trial("missing", error="it is not in this run", number=number)
        return self._trial(stored, entry, number)

    def follow_ups(self, input_id: str) -> set[int]:
        """Return the numbers of an input's finished follow-up trials."""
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

    def _trial(self, stored: StoredInput, entry: IndexEntry, number: int) -> Trial:
        trial = Trial("missing", number=number)
        trial.error = "its record is lost" if entry.was_reported else "it was never finished"
        if outages := self.outages.get((stored.input.id, number)):
            trial.outages, trial.error = outages, f"an outage: {outages[-1].error}"
        failure = entry.failure
        if folder := entry.folder or self._usual_folder(stored, number):
            self._read_transcript(folder, trial)
            failure = self._failure(folder, entry, trial.transcript)
        if failure is not None:
            trial.status, trial.error = "failed", failure
        elif trial.transcript:
            trial.status, trial.error = "ok", None
        asked = self.provenance.get("invocation")  # Agency, with none, adds its agent's files.
        if stored.folder and asked is not None and not fields.member(asked, "cwd"):
            trial.workdir = self._file(stored.folder, layout.workdir(number))
            trial.project_folder = project_folder_of(stored.input)
            if trial.transcript:
                trial.transcript.workdir = trial.workdir
        return trial

    def _usual_folder(self, stored: StoredInput, number: int) -> str | None:
        if stored.folder is None:
            return None
        # Layout B keeps an input's only trial in the input's own folder.
        of_layout_b = stored.folder if number == 1 else None
        return self._file(stored.folder, layout.trial_folder(number)) or of_layout_b

    def _failure(self, folder: str, entry: IndexEntry, transcript: Transcript | None) -> str | None:
        """Return why a trial failed, or None if nothing says that it did."""
        is_known_success = entry.was_reported and entry.failure is None
        if not is_known_success and (note := self._file(folder, layout.ERROR)):
            return read_bytes(note).decode(errors="replace")
        if entry.failure is None and transcript:
            return transcript.failure
        return entry.failure

    def _read_transcript(self, folder: str, trial: Trial) -> None:
        statelog = self._file(folder, layout.STATELOG)
        if path := statelog if self._extracts else self._file(folder, layout.RECORD):
            try:
                record = build_record(path) if self._extracts else load_record(path)
                trial.transcript, trial.path = Transcript(record, statelog), path
            except InputError as error:
                trial.error = str(error)
