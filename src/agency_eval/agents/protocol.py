"""What an agent is: something to open for a trial, send messages to, and close."""

import re
import sys
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import msgspec
from msgspec import UNSET

from agency_eval.agents.outages import Outage
from agency_eval.core import json_text
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.suites.inputs import Input
from agency_eval.worlds.launcher import Launcher

PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w.-]*)\}")


class AgentFailed(Exception):
    """The trial failed. The first line of the message is why.

    It is the agent's own fault, unless `outage` is given.
    """

    def __init__(self, message: str, outage: Outage | None = None) -> None:
        super().__init__(message)
        self.outage = outage


class AgentTimedOut(AgentFailed):
    """The agent took too long over a turn."""


class TrialUnfinished(UnfinishedError):
    """The trial can't go on, through no fault of the agent's. Other trials may."""


class Surroundings(msgspec.Struct, kw_only=True):
    """Where one trial runs. An agent that needs no process gets no launcher."""

    trial_id: str
    timeout: float
    """The seconds that the agent has for each turn."""
    launcher: Launcher | None = None
    """Starts processes in the trial's world."""


class NextTurn(msgspec.Struct):
    """What the agent is to reply to."""

    latest: Any
    """The task, or in a conversation the latest message."""
    messages: list[dict[str, Any]]
    is_conversation: bool
    statelog: str
    """Where the agent may record what it does in this turn."""
    file_names: dict[str, str] = {}
    """The name of each of the input's attachments, by its digest."""


class Response(msgspec.Struct):
    """What came back from one turn, besides anything that the agent recorded itself."""

    value: Any = UNSET
    """The reply, unless the agent's own trace has one."""
    lost: str | None = None
    """Why there is no `value`, which fails the trial unless its own trace has a reply."""
    events: list[dict[str, Any]] = []
    waited: float = 0
    """Seconds that were spent waiting to be let in, and are not the agent's."""
    shows_calls: bool = True
    """False if tool calls may have been made that no trace could show."""
    has_marked_tools: bool = False
    unmarked_functions: list[str] = []
    """The agent's own functions that may be tools, and whose calls are not recorded."""


class OpenAgent(Protocol):
    """An agent for the length of one trial."""

    def send(self, turn: NextTurn) -> Response:
        """Have the agent take one turn. Raises AgentFailed or TrialUnfinished."""

    def close(self) -> None:
        """End all that the agent still has running."""


class Agent(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind"):
    """The description of an agent, which can be sent to another process or machine."""

    needs_process: ClassVar[bool] = True
    label: str
    """What runs and messages call it. It holds no key."""
    params: dict[str, Any] = {}
    folder: str | None = None
    """Holds the agent's own files, if it has any here."""
    start_folder: str = ""
    """Where the user ran the command, and so what relative paths mean."""
    input_params: tuple[tuple[str, ...], ...] = ((),)
    """Each set of names that some input adds to `params`."""

    def entry_file(self) -> str | None:
        """Return the real path of the file that it starts from, if that is known."""
        return None

    def program(self) -> str:
        """Return the program that runs it."""
        return sys.executable

    def is_forked(self) -> bool:
        """Say whether its trials are forks of one Python, whose hash seed they then have."""
        return False

    def is_slow_to_prepare(self) -> bool:
        """Say whether the user has asked for it to be got ready only once, and so with one seed."""
        return False

    def unshared(self) -> "Agent":
        """Return the agent for a world in which each trial must start a program of its own."""
        return self

    def check_input(self, item: Input) -> None:
        """Raise InputError if this input can't be given to the agent."""

    def prepare(self, surroundings: Surroundings) -> "Prepared":
        """Get ready, once, in the process that trials start from. Raises InputError."""
        raise NotImplementedError

    def open(self, surroundings: Surroundings) -> OpenAgent:
        """Start the agent for one trial. Raises AgentFailed."""
        raise NotImplementedError


class Prepared(msgspec.Struct):
    """What getting an agent ready showed."""

    sources: list[str] = []
    """Files of the user's own that it loaded, wherever they are."""
    agent: Agent | None = None
    """The agent for any further process to get ready, which needs to find out less."""
    is_fit: bool = True
    """False if trials can't be started from this process, so that a new one must be."""


def filled(template: str, values: Mapping[str, Any]) -> str:
    """Replace each known placeholder by its value's text, which is not searched for more."""

    def text(found: re.Match[str]) -> str:
        return json_text.value_text(values[found[1]]) if found[1] in values else found[0]

    return PLACEHOLDER.sub(text, template)


def require_used(params: Mapping[str, Any], template: str, flag: str) -> None:
    """Refuse a parameter that the template has no place for, as it would change nothing."""
    for name in params:
        if name in ("task", "messages", "conversation"):
            raise InputError(f"--param {name}: {{{name}}} has a meaning of its own. Rename it.")
        if name not in PLACEHOLDER.findall(template):
            raise InputError(f"--param {name}: {flag} has no {{{name}}}. Add it there, or drop it.")


def timed_out(seconds: float) -> AgentTimedOut:
    return AgentTimedOut(
        f"timed out after {seconds:g} s\nRaise --timeout, or the input's `timeoutSec`."
    )
