"""What the processes of a run say to each other."""

from pathlib import Path

import msgspec

from agency_eval.runs import layout
from agency_eval.suites.inputs import Input


class TrialSpec(msgspec.Struct):
    """One trial to run, with absolute paths."""

    input_folder: str
    input: Input
    number: int
    files: str | None
    timeout: float
    shared_cwd: str | None = None

    @property
    def folder(self) -> Path:
        return Path(self.input_folder, layout.trial_folder(self.number))


class Ready(msgspec.Struct):
    """The host's first message."""

    error: str | None = None
    started_threads: bool = False
