"""One result, as any source gives it."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.core.clock import EPOCH
from agency_eval.traces.scope import TOP_THREAD

NO_TIME = EPOCH

EventParts = tuple[str | None, str | None, dict[str, Any]]
"""An event's span id, its parent's, and its data."""


class Imported(msgspec.Struct, kw_only=True):
    place: str
    id: Any = None
    trial: Any = None
    """Any label that tells the tries of one input apart."""
    tags: list[str] = []
    task: Any = None
    goal: Any = None
    expected: Any = UNSET
    output: Any = UNSET
    error: str | None = None
    events: list[EventParts] = []
    started: datetime = NO_TIME
    ended: datetime = NO_TIME

    def lines(self) -> list[EventParts]:
        opening = [{"type": "agentStart"}, {"type": "threadCreated", "threadId": TOP_THREAD}]
        closing: list[dict[str, Any]] = [{"type": "agentEnd"}]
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
