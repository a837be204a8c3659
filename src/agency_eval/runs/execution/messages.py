"""What the processes of a run say to each other."""

from pathlib import Path
from typing import Any

import msgspec

from agency_eval.agents.kinds import AnyAgent
from agency_eval.runs import layout
from agency_eval.suites.inputs import Input


class HostSetup(msgspec.Struct):
    """The first message to a host."""

    agent: AnyAgent
    scratch: str
    snapshot: str | None
    """The project to copy for each slot, or None if trials work in a folder of the user's."""
    workdir: str
    secrets: set[str]


class Ready(msgspec.Struct):
    """The host's answer."""

    error: str | None = None
    sources: list[str] = []
    restart_as: AnyAgent | None = None


class TrialSpec(msgspec.Struct, kw_only=True):
    """One trial to run, with absolute paths."""

    input_folder: str
    input: Input
    number: int
    timeout: float
    workdir: str
    """The folder of the user's that it works in, or in a copy of."""
    files: str | None
    """The input's own files, a copy of which it works in instead."""

    @property
    def folder(self) -> Path:
        return Path(self.input_folder, layout.trial_folder(self.number))


class AskingUser(msgspec.Struct, tag=True):
    """A slot's request for a simulated user's next message."""

    messages: list[dict[str, Any]]


class Problem(msgspec.Struct, tag=True):
    """Why a slot could not finish its trial."""

    message: str
    stops_run: bool
