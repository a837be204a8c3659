"""A2A, versions 1.0 and 0.3, over JSON-RPC or plain HTTP."""

from typing import Any

from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.records.fields import member, text
from agency_eval.wire.calls import Fault, ModelReply, fault_in, objects
from agency_eval.wire.messages import Returned, read_call
from agency_eval.wire.servers.exchange import AgentReply, Asked, add_result
from agency_eval.wire.streams import StreamEvent

HEADERS = {"A2A-Version": "1.0"}
# 0.3 gives an object a `kind`, and 1.0 puts it in a field of that name.
_KINDS = {
    "task": "task",
    "message": "message",
    "status-update": "statusUpdate",
    "artifact-update": "artifactUpdate",
}
_FAILED = ("failed", "rejected", "canceled", "cancelled", "auth-required")
_Part = dict[str, Any]


def write_request(asked: Asked) -> dict[str, Any]:
    files = ({"raw": file.base64, "mediaType": file.media_type} for file in asked.files)
    return _request(asked, "SendMessage", "ROLE_USER", [{"text": asked.latest}, *files])


def write_old_request(asked: Asked) -> dict[str, Any]:
    """Write the request of version 0.3."""
    parts: list[_Part] = [{"kind": "text", "text": asked.latest}]
    for file in asked.files:
        parts.append({"kind": "file", "file": {"bytes": file.base64, "mimeType": file.media_type}})
    request = _request(asked, "message/send", "user", parts)
    request["params"]["message"]["kind"] = "message"
    request["params"]["configuration"] = {"blocking": True}
    return request


def _request(asked: Asked, method: str, role: str, parts: list[_Part]) -> dict[str, Any]:
    message = {"messageId": asked.turn_id, "contextId": asked.conversation, "role": role}
    if asked.open_task:
        message["taskId"] = asked.open_task
    params: dict[str, Any] = {"message": {**message, "parts": parts}}
    if asked.params:
        params["metadata"] = asked.params
    return {"jsonrpc": "2.0", "id": asked.turn_id, "method": method, "params": params}


def is_reply(event: StreamEvent) -> bool:
    kind, body = _unwrapped(event.data)
    if kind == "message":
        return "messageId" in body and "parts" in body
    return member(body.get("status"), "state") is not None or "artifact" in body


def _unwrapped(data: Any) -> tuple[str | None, dict[str, Any]]:
    """Return what an event holds, with its kind as version 0.3 names it."""
    result = member(data, "result") if member(data, "jsonrpc") else data
    for kind, field in _KINDS.items():
        if member(result, "kind") == kind:
            return kind, result
        if isinstance(member(result, field), dict):
            return kind, result[field]
    return None, {}


def read_reply(events: list[StreamEvent], asked: str) -> AgentReply:
    task, fault = _Task(), None
    for event in events:
        fault = fault or fault_in(event)
        task.add(*_unwrapped(event.data))
    said = _content(task.status_parts)
    if task.state in _FAILED:
        fault = fault or Fault(text(said) or f"the task's state is {task.state}")
    results = [_content(parts) for parts in task.artifacts.values()]
    results = [result for result in results if result is not UNSET]
    if said is not UNSET and (task.state == "input-required" or not results):
        results.append(said)
    steps = _steps(task.all_parts())
    return AgentReply(
        answer=_joined(results or [task.last_said()]),
        steps=steps,
        fault=fault,
        is_whole=task.state in ("completed", "input-required", *_FAILED),
        shows_calls=bool(steps),
        open_task=task.id if task.state == "input-required" else None,
    )


class _Task:
    """A task as the events so far have left it. A lone message stands for a completed one."""

    def __init__(self) -> None:
        self.id: str | None = None
        self.state: str | None = None
        self.status_parts: list[_Part] = []
        self.artifacts: dict[str | None, list[_Part]] = {}
        self._messages: dict[object, list[_Part]] = {}

    def add(self, kind: str | None, body: dict[str, Any]) -> None:
        self.id = text(body.get("id" if kind == "task" else "taskId")) or self.id
        if kind == "message":
            self.state = self.state or "completed"
            self.status_parts = self._add_message(body)
        for message in objects(body.get("history")):
            self._add_message(message)
        for artifact in objects(body.get("artifacts") or body.get("artifact")):
            parts = self.artifacts.setdefault(text(artifact.get("artifactId")), [])
            if not body.get("append"):
                parts.clear()
            parts += objects(artifact.get("parts"))
        if state := text(member(body.get("status"), "state")):
            self.state = state.lower().removeprefix("task_state_").replace("_", "-")
            self.status_parts = self._add_message(body["status"].get("message"))

    def all_parts(self) -> list[_Part]:
        lists = [*self._messages.values(), *self.artifacts.values()]
        return [part for parts in lists for part in parts]

    def last_said(self) -> Any:
        contents = map(_content, reversed(self._messages.values()))
        return next((content for content in contents if content is not UNSET), UNSET)

    def _add_message(self, message: Any) -> list[_Part]:
        if member(message, "role") in ("user", "ROLE_USER"):
            self._messages.clear()  # What came before it was of an earlier turn.
            return []
        parts = list(objects(member(message, "parts")))
        self._messages[text(member(message, "messageId")) or object()] = parts
        return parts


def _adk_mark(part: _Part, name: str) -> Any:
    """Return how ADK marks a part. A2A itself has no thinking and no tool calls."""
    return member(part.get("metadata"), f"adk_{name}")


def _content(parts: list[_Part]) -> Any:
    """Return the text of some parts, followed by any data, or UNSET if they have neither."""
    shown = [p for p in parts if not (_adk_mark(p, "thought") or _adk_mark(p, "type"))]
    said = "".join(text(part.get("text")) or "" for part in shown)
    data = [part["data"] for part in shown if "data" in part]
    return _joined([said, *data] if said else data)


def _joined(values: list[Any]) -> Any:
    if len(values) > 1:
        return "\n\n".join(map(json_text.as_text, values))
    return values[0] if values else UNSET


def _steps(parts: list[_Part]) -> list[ModelReply]:
    steps: list[ModelReply] = []
    for part in parts:
        kind, data = _adk_mark(part, "type"), part.get("data")
        if kind == "function_call":
            steps.append(ModelReply(entries=[read_call(data)]))
        elif kind == "function_response":
            call = read_call(data)
            add_result(steps, Returned(call.id, call.name, member(data, "response")))
    return steps
