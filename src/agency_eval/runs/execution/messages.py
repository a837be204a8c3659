"""What the processes of a run say to each other."""

from pathlib import Path
from typing import Any

import msgspec

from agency_eval.agents.kinds import AnyAgent
from agency_eval.checks.python import Kind
from agency_eval.gateway.tickets import Ticket
from agency_eval.runs import layout
from agency_eval.runs.trial import Trial
from agency_eval.suites.inputs import Input
from agency_eval.worlds.version import Version


class HostSetup(msgspec.Struct):
    """The first message to a host."""

    agent: AnyAgent
    version: Version
    workdir: str
    serve: str | None
    secrets: set[str]
    service_variables: dict[str, str] = {}


class Ready(msgspec.Struct):
    """The host's answer."""

    error: str | None = None
    sources: list[str] = []
    agent: AnyAgent | None = None
    """The agent for any further host."""
    is_fit: bool = True
    """False if this host can't fork trials, so that a new one must be started."""


class HiddenTests(msgspec.Struct):
    folder: str
    digest: str


class TrialSpec(msgspec.Struct, kw_only=True):
    """One trial to run, with absolute paths."""

    input_folder: str
    input: Input
    number: int
    timeout: float
    workdir: str
    """The real path of the folder that it works in."""
    files: str | None = None
    """A layer with the input's own files, a copy of which it works in instead."""
    replaced_data: dict[str, str] = {}
    """The project's files that are to be links to the input's, each with the name of that one."""
    variables: dict[str, str] = {}
    """Set last for the agent's processes and the input's set-up, on whichever machine they run."""
    hidden_tests: dict[str, HiddenTests] = {}
    """The `files` of each command check, by the name that it gives them."""
    functions: list[tuple[Kind, str]] = []
    """The Python checks and metrics that must be called in its world."""
    ticket: Ticket | None = None
    """Set if its model calls pass through the gateway."""

    @property
    def folder(self) -> Path:
        return Path(self.input_folder, layout.trial_folder(self.number))


class AskingUser(msgspec.Struct, tag=True):
    """A slot's request for a simulated user's next message."""

    messages: list[dict[str, Any]]


class Finished(msgspec.Struct, tag=True):
    """A slot's trial."""

    trial: Trial
    new_keys: set[str]
    """Keys that the slot has learnt of since its last trial, which checks may need."""


class Problem(msgspec.Struct, tag=True):
    """Why a slot could not finish its trial."""

    message: str
    stops_run: bool
