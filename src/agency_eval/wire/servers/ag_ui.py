"""AG-UI, the event protocol of CopilotKit, Pydantic AI, Mastra and others."""

from typing import Any

from msgspec import UNSET

from agency_eval.core.media import Media
from agency_eval.records.fields import member, number, text
from agency_eval.wire.calls import Fault, ModelReply, Usage, count, objects
from agency_eval.wire.messages import Returned, read_messages
from agency_eval.wire.servers.exchange import (
    AgentReply,
    Asked,
    add_result,
    final_text,
    since_asked,
    spread_usage,
)
from agency_eval.wire.servers.pieces import Pieces
from agency_eval.wire.streams import StreamEvent

_OWN_TYPES = ("RUN_STARTED", "RUN_FINISHED", "RUN_ERROR", "TEXT_MESSAGE_CONTENT")


def write_request(asked: Asked) -> dict[str, Any]:
    messages = [
        {"id": asked.message_id(position), **message}
        for position, message in enumerate(asked.messages_with("text", _file_part))
    ]
    own = {"threadId": asked.conversation, "runId": asked.turn_id}
    empty: dict[str, Any] = {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
    return {**own, **empty, **asked.params, "messages": messages}


def _file_part(media: Media) -> dict[str, Any]:
    source = {"type": "data", "value": media.base64, "mimeType": media.media_type}
    return {"type": "document" if media.kind in ("pdf", "file") else media.kind, "source": source}


def is_reply(event: StreamEvent) -> bool:
    return member(event.data, "type") in _OWN_TYPES


def read_reply(events: list[StreamEvent], asked: str) -> AgentReply:
    reply, content = AgentReply(), _Content()
    ending: dict[str, Any] = {}
    for data in objects([event.data for event in events]):
        kind = text(data.get("type")) or ""
        content.add(kind, data)
        if kind == "MESSAGES_SNAPSHOT":
            content.replace(_steps(since_asked(list(objects(data.get("messages"))), asked)))
        elif kind in ("RUN_FINISHED", "RUN_ERROR"):
            ending = data
            reply.fault = reply.fault or _fault(data)
    reply.steps = content.steps()
    reply.answer = final_text(reply.steps)
    if reply.answer is UNSET and ending.get("result") is not None:
        reply.answer = ending["result"]
    reply.is_whole = bool(ending)
    totals = [u for u in objects(ending.get("usage")) if number(u.get("inputTokens")) is not None]
    spread_usage(reply.steps, [(text(total.get("model")), _usage(total)) for total in totals])
    return reply


class _Content:
    """The streamed messages and calls. A chunk may leave out the id that the last one had."""

    def __init__(self) -> None:
        self._pieces = Pieces()
        self._earlier: list[ModelReply] = []
        self._message_id: str | None = None
        self._call_id = ""
        self._is_assistants = True

    def steps(self) -> list[ModelReply]:
        return [*self._earlier, *self._pieces.joined()]

    def replace(self, snapshot: list[ModelReply]) -> None:
        """Take a snapshot in place of all so far, but lose no call that only the stream had."""
        if not snapshot:
            return
        listed = {call.id for step in snapshot for call in step.tool_calls}
        unlisted = [s for s in self.steps() if any(c.id not in listed for c in s.tool_calls)]
        self._earlier, self._pieces = [*unlisted, *snapshot], Pieces()

    def add(self, kind: str, data: dict[str, Any]) -> None:
        delta = text(data.get("delta")) or ""
        if kind.startswith("TEXT_MESSAGE_"):
            self._add_text(data, delta)
        elif kind.startswith(("REASONING_MESSAGE_", "THINKING_TEXT_MESSAGE_")):
            self._pieces.step.thinking.append(delta)
        elif kind in ("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_CHUNK"):
            self._call_id = text(data.get("toolCallId")) or self._call_id
            self._pieces.call(self._call_id, text(data.get("toolCallName"))).arguments.append(delta)
        elif kind == "TOOL_CALL_RESULT":
            result = Returned(text(data.get("toolCallId")), None, data.get("content"))
            add_result(self._earlier, result)
            self._pieces.add_result(result)
            self._pieces.end_step()

    def _add_text(self, data: dict[str, Any], delta: str) -> None:
        message_id = text(data.get("messageId")) or self._message_id
        is_new = message_id != self._message_id
        self._message_id = message_id
        if is_new or "role" in data:
            self._is_assistants = data.get("role") in (None, "assistant")
        if not self._is_assistants:
            return
        if data.get("subagentRunId"):  # It speaks to the agent, and not to the user.
            self._pieces.step.thinking.append(delta)
            return
        if is_new and self._pieces.step.calls:  # Not every server sends its tools' results.
            self._pieces.end_step()
        elif is_new and any(self._pieces.step.texts):
            self._pieces.step.texts.append("\n\n")
        self._pieces.step.texts.append(delta)


def _steps(messages: list[dict[str, Any]]) -> list[ModelReply]:
    steps: list[ModelReply] = []
    for message in messages:
        entries = read_messages([message | {"tool_calls": message.get("toolCalls")}], warns=False)
        if message.get("role") == "assistant":
            steps.append(ModelReply(entries=entries))
        for entry in entries:
            if isinstance(entry, Returned):
                add_result(steps, entry)
    return steps


def _fault(ending: dict[str, Any]) -> Fault | None:
    if ending.get("type") == "RUN_ERROR":
        return Fault(text(ending.get("message")) or "no cause given", str(ending.get("code") or ""))
    if member(ending.get("outcome"), "type") == "cancelled":
        return Fault("the run was cancelled")
    return None


def _usage(usage: dict[str, Any]) -> Usage:
    return Usage(
        input_tokens=count(usage, "inputTokens"),
        output_tokens=count(usage, "outputTokens"),
        cached_input_tokens=count(usage, "cachedInputTokens"),
        cache_creation_input_tokens=count(usage, "cacheWriteInputTokens"),
        thinking_tokens=count(usage, "reasoningTokens"),
    )
