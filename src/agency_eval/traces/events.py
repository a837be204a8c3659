"""The events of a statelog: their shape as they are read, and the one for an error."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Raw

from agency_eval.core.secrets import without_secrets

NULL = Raw(b"null")
UNCAUGHT = "uncaughtError"
"""The type of an error that ended its trace."""
CALL_DETAILS = "promptDetails"
"""The type of an event that adds to the `promptCompletion` of the same span."""
RETRIEVAL = "retrieval"
FROM_GATEWAY = "gateway"
"""The `source` of an event that the gateway saw, and that the agent did not record itself."""


class EventData(msgspec.Struct, rename="camel", gc=False):
    """The fields that any reader needs, from every type of event.

    Fields that can be large stay `Raw` until `json_text.decode` is called on them. The rest are
    `Any`, since an event type that we don't know may use the same name for something else.
    """

    type: str
    timestamp: Annotated[datetime, msgspec.Meta(tz=True)]
    thread_id: Any = None
    time_taken: Any = None
    source: Any = None
    # evalValueRecorded, evalOutputRecorded, agentEnd
    value: Raw = NULL
    result: Raw = NULL
    # threadCreated
    thread_type: Any = None
    parent_thread_id: Any = None
    label: Any = None
    session: Any = None
    hidden: Any = None
    # promptCompletion
    model: Any = None
    messages: Raw = NULL
    completion: Raw = NULL
    tools: Raw = NULL
    usage: Any = None
    cost: Any = msgspec.UNSET
    # toolCallStart, toolCall
    tool_name: Any = None
    args: Raw = NULL
    output: Raw = NULL
    same_as: Any = None
    # retrieval
    query: Any = None
    documents: Raw = NULL
    # interruptThrown, handlerDecision, interruptResolved
    interrupt_id: Any = None
    interrupt: Raw = NULL
    outcome: Any = None
    resolved_by: Any = None
    # turn
    role: Any = None
    given: Any = None
    # trialEnd
    changed_files: Raw = NULL
    calls_hidden: Any = None
    unmarked_functions: Any = None
    user: Any = None
    reported: Any = None
    gateway: Any = None
    # error
    error_type: Any = None
    message: Any = None


class Event(msgspec.Struct, gc=False):
    trace_id: str
    data: EventData
    format_version: int = 1
    span_id: str | None = None
    parent_span_id: str | None = None


RAW_FIELDS = (
    "value",
    "result",
    "messages",
    "completion",
    "tools",
    "args",
    "output",
    "interrupt",
    "documents",
    "changedFiles",
)


def error_event(problem: BaseException | str, error_type: str) -> dict[str, Any]:
    """Make the data of an `error` event, with any key removed from its message."""
    message = problem if isinstance(problem, str) else f"{type(problem).__name__}: {problem}"
    return {"type": "error", "errorType": error_type, "message": without_secrets(message)}
