"""One result, as any source gives it."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.clock import EPOCH
from agency_eval.records.record import Reported
from agency_eval.records.transcript import Transcript, transcript_of_events
from agency_eval.traces.events import Event
from agency_eval.traces.scope import TOP_THREAD
from agency_eval.traces.writer import event_line

NO_TIME = EPOCH

EventParts = tuple[str | None, str | None, dict[str, Any]]
"""An event's span id, its parent's, and its data."""


class Imported(msgspec.Struct, kw_only=True):
    place: str
    system: str | None = None
    """Which agent gave it, where a source has several."""
    id: Any = None
    trial: Any = None
    """Any label that tells the tries of one input apart."""
    tags: list[str] = []
    task: Any = None
    turns: list[str] = []
    """What the user said after the task."""
    is_open_ended: bool = False
    """Whether its id alone names its input, as the agent may be told other words in each trial."""
    goal: Any = None
    expected: Any = UNSET
    output: Any = UNSET
    error: str | None = None
    is_missing: bool = False
    """Whether it was planned and shows nothing of the agent, as when it was cancelled."""
    events: list[EventParts] = []
    shows_calls: bool | None = None
    """Whether `events` has every call that was made. None means that it does if it has any."""
    cost_usd: float | None = None
    tokens: float | None = None
    duration_ms: float | None = None
    scores: dict[str, bool | float] = {}
    partly_passed: set[str] = set()
    """The scores that are verdicts with partial credit, and so both a fail and a number."""
    metadata: dict[str, Any] = {}
    started: datetime = NO_TIME
    ended: datetime = NO_TIME

    def lines(self) -> list[EventParts]:
        opening = [{"type": "agentStart"}, {"type": "threadCreated", "threadId": TOP_THREAD}]
        closing: list[dict[str, Any]] = [{"type": "agentEnd"}]
        reported = Reported(self.cost_usd, self.tokens, self.scores)
        if reported != Reported() or self.duration_ms is not None or self.shows_calls is not None:
            ending = {"type": "trialEnd", "timeTaken": self.duration_ms, "reported": reported}
            if self.shows_calls is not None or (self.started == NO_TIME and not self.events):
                ending["callsHidden"] = not self.shows_calls
            closing.append(ending)
        if self.task is not None:
            opening.append(
                {"type": "evalValueRecorded", "value": self.task, "threadId": TOP_THREAD}
            )
        if self.output is not UNSET:
            closing.insert(
                0, {"type": "evalOutputRecorded", "value": self.output, "threadId": TOP_THREAD}
            )
        return [
            *((None, None, {**data, "timestamp": self.started}) for data in opening),
            *(
                (span, parent, {"timestamp": self.started, **data})
                for span, parent, data in self.events
            ),
            *((None, None, {**data, "timestamp": self.ended}) for data in closing),
        ]

    def transcript(self) -> Transcript:
        """Make the transcript, without writing a file."""
        lines = (event_line("chat", *line) for line in self.lines())
        return transcript_of_events([json_text.decode_as(line, Event) for line in lines])


def turn_event(role: str, text: str, *, given: bool = False) -> EventParts:
    """Make the event for one message of a conversation."""
    return None, None, {"type": "turn", "role": role, "value": text, "given": given}
