"""What a trial needs in order to use the gateway, and what it learns at the end."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.errors import UnfinishedError
from agency_eval.records.record import GatewayTotals

REPORT_PATH = "/report/"


class Sharing(msgspec.Struct, frozen=True):
    """With which trials one shares its replies."""

    key: str
    """The same for every version's trial of one input and number."""
    others: Sequence[Path] = ()
    """The files in which those that have finished keep their replies."""
    own: Path | None = None
    """That of an earlier run of this trial, whose replies it is not given again."""
    copy: Path | None = None
    """A further place to keep its own replies."""


class Report(msgspec.Struct, kw_only=True):
    """All that the gateway saw of one trial."""

    events: list[dict[str, Any]] = []
    totals: GatewayTotals = msgspec.field(default_factory=GatewayTotals)
    keys: set[str] = set()
    """Those in the requests' headers, which must be removed from all that is stored."""
    last_fault: str | None = None
    """The latest fault of a provider's."""
    outage: str | None = None
    """The latest such fault that no retry made good."""
    gave_up: bool = False
    """Whether no call at all succeeded after it."""
    disturbed: str | None = None
    """How the gateway itself changed the trial's course, so that it must be run again."""
    refusal: str | None = None
    """Why a call was refused for the budget's sake."""


class Ticket(msgspec.Struct, frozen=True):
    """One trial's way through the gateway."""

    variables: dict[str, str]
    """For the agent. They hold the trial's secret."""
    port: int
    token: str
    """Asks for the report. The agent is not given it."""

    def hand_in(self) -> Report:
        """End the trial's connections, and return what they carried."""
        import socket

        try:
            with socket.create_connection(("127.0.0.1", self.port)) as connection:
                connection.sendall(f"GET {REPORT_PATH}{self.token} HTTP/1.0\r\n\r\n".encode())
                with connection.makefile("rb") as reply:
                    return json_text.decode_as(reply.read().partition(b"\r\n\r\n")[2], Report)
        except (OSError, ValueError):
            raise UnfinishedError("the run was stopped.") from None
