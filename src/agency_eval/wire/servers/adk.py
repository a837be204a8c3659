"""The API server of Google's Agent Development Kit, at /run and /run_sse."""

from typing import Any
from urllib.parse import quote

from agency_eval.records.fields import member, text
from agency_eval.wire import gemini
from agency_eval.wire.calls import Fault, ModelReply, fault_in, objects
from agency_eval.wire.messages import Returned
from agency_eval.wire.servers.exchange import AgentReply, Asked, add_result, final_text
from agency_eval.wire.streams import StreamEvent

APP_PARAM = "appName"


def write_request(asked: Asked) -> dict[str, Any]:
    files = ({"inlineData": {"mimeType": f.media_type, "data": f.base64}} for f in asked.files)
    message = {"role": "user", "parts": [{"text": asked.latest}, *files]}
    # Each trial is another user, or they would share the state that is kept for a user.
    own = {"userId": asked.conversation, "sessionId": asked.conversation}
    return {**own, **asked.params, "newMessage": message}


def session_request(request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the relative path and the body that create the session which a request names."""
    app, user = (quote(str(request[field]), safe="") for field in (APP_PARAM, "userId"))
    return f"apps/{app}/users/{user}/sessions", {"sessionId": request["sessionId"]}


def is_reply(event: StreamEvent) -> bool:
    first = next(objects(event.data), {})
    return "author" in first and ("invocationId" in first or "invocation_id" in first)


def read_reply(events: list[StreamEvent], asked: str) -> AgentReply:
    reply = AgentReply()
    steps: list[ModelReply] = []
    for event in events:
        for data in objects(event.data):  # From /run, they are one list.
            step = _step(data)
            if step.entries or step.usage:
                reply.is_whole = _is_final(data, step)
            if step.entries:  # A later agent or a callback may make up for a model's error.
                reply.fault = None
            reply.fault = reply.fault or _fault(data)
            if not data.get("partial"):  # A whole event follows the partial ones, and repeats them.
                _add_step(steps, step)
    reply.is_whole = reply.is_whole or any(isinstance(event.data, list) for event in events)
    reply.answer = final_text(steps)
    # An agent or a callback may write an event itself, which is no call of a model.
    reply.steps = [step for step in steps if step.model or step.usage or step.tool_calls]
    return reply


def _step(data: dict[str, Any]) -> ModelReply:
    """Read an event, which holds the fields of one of Gemini's replies."""
    as_geminis = data | {"candidates": [{"content": data.get("content")}]}
    return gemini.read_reply([StreamEvent(as_geminis)])


def _add_step(steps: list[ModelReply], step: ModelReply) -> None:
    results = [entry for entry in step.entries if isinstance(entry, Returned)]
    step.entries = [entry for entry in step.entries if not isinstance(entry, Returned)]
    steps.append(step)
    for result in results:
        add_result(steps, result)


def _is_final(data: dict[str, Any], step: ModelReply) -> bool:
    """Say whether a run can end with this event, as nothing else marks the end of a stream."""
    actions = data.get("actions")
    if any(member(actions, action) for action in ("skipSummarization", "escalate")):
        return True
    if data.get("longRunningToolIds"):
        return True
    has_results = any(isinstance(entry, Returned) for entry in step.entries)
    return not (data.get("partial") or step.tool_calls or has_results)


def _fault(data: dict[str, Any]) -> Fault | None:
    code = text(data.get("errorCode"))
    if code and code != "STOP":
        return Fault(text(data.get("errorMessage")) or code, code)
    return fault_in(StreamEvent(data))
