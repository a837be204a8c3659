"""Bedrock's Converse, and the binary frames in which Bedrock streams every model."""

import base64
import binascii
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from agency_eval.core import json_text
from agency_eval.records.fields import member, number, text
from agency_eval.wire.calls import (
    ModelReply,
    ModelRequest,
    Usage,
    assistants_entries,
    count,
    fault_in,
    objects,
    system_message,
)
from agency_eval.wire.streams import StreamEvent

FRAMES = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")  # The lengths of the frame and of its headers, and a checksum.
_CHECKSUM_BYTES = 4
_TEXT_HEADER = 7


def read_frames(body: bytes) -> Iterator[StreamEvent]:
    """Yield the event in each whole frame."""
    start = 0
    while start + _PRELUDE.size <= len(body):
        size, headers_size, _ = _PRELUDE.unpack_from(body, start)
        if size < _PRELUDE.size + headers_size + _CHECKSUM_BYTES or start + size > len(body):
            return
        payload_start = start + _PRELUDE.size + headers_size
        headers = _headers(body[start + _PRELUDE.size : payload_start])
        data = _json(body[payload_start : start + size - _CHECKSUM_BYTES])
        start += size
        if kind := headers.get(":exception-type") or headers.get(":error-code"):
            yield StreamEvent({"type": kind, "message": member(data, "message")}, "error")
        elif wrapped := text(member(data, "bytes")):  # An event in the model's own format.
            try:
                yield StreamEvent(_json(base64.b64decode(wrapped.encode(errors="replace"))))
            except binascii.Error:
                return
        else:
            yield StreamEvent(data, headers.get(":event-type"))


def _json(data: bytes) -> Any:
    return json_text.parsed(data.decode(errors="replace"))


def _headers(data: bytes) -> dict[str, str]:
    """Read a frame's headers. Bedrock sends only those whose value is text."""
    headers = {}
    while data:
        name, data = data[1 : 1 + data[0]], data[1 + data[0] :]
        if not data or data[0] != _TEXT_HEADER:
            break
        end = 3 + int.from_bytes(data[1:3])
        headers[name.decode(errors="replace")] = data[3:end].decode(errors="replace")
        data = data[end:]
    return headers


def read_request(body: dict[str, Any], model: str) -> ModelRequest:
    tools = list(objects(member(body.get("toolConfig"), "tools")))
    return ModelRequest(
        model=model,
        messages=[*system_message(body.get("system")), *objects(body.get("messages"))],
        tools=list(objects([tool.get("toolSpec") for tool in tools])),
        changes_state=any("systemTool" in tool for tool in tools),
    )


def is_reply(event: StreamEvent) -> bool:
    has_message = member(member(event.data, "output"), "message") is not None
    return event.name == "messageStart" or (has_message and "stopReason" in event.data)


def read_reply(events: Iterable[StreamEvent]) -> ModelReply:
    reply = ModelReply()
    content: list[dict[str, Any]] = []
    starts: dict[int, dict[str, Any]] = {}
    pieces: dict[int, list[str]] = defaultdict(list)
    thinking: list[Any] = []
    for event in events:
        reply.fault = reply.fault or fault_in(event)
        data = next(objects(event.data), {})
        content += objects(member(member(data.get("output"), "message"), "content"))
        index, delta = count(data, "contentBlockIndex"), data.get("delta")
        for start in objects(member(data.get("start"), "toolUse")):
            starts[index] = start
            pieces[index].append("")
        if piece := text(member(delta, "text") or member(member(delta, "toolUse"), "input")):
            pieces[index].append(piece)
        thinking.append(member(member(delta, "reasoningContent"), "text"))
        reply.finish_reason = text(data.get("stopReason")) or reply.finish_reason
        reply.usage = _usage(data.get("usage")) or reply.usage
    for index, texts in pieces.items():
        joined = "".join(texts)
        if index in starts:
            content.append({"toolUse": starts[index] | {"input": joined or "{}"}})
        else:
            content.append({"text": joined})
    for part in content:
        thinking.append(member(member(part.get("reasoningContent"), "reasoningText"), "text"))
    reply.entries = assistants_entries(content)
    reply.thinking = "".join(filter(None, map(text, thinking)))
    reply.is_whole = reply.finish_reason is not None
    return reply


def _usage(usage: Any) -> Usage | None:
    if number(member(usage, "inputTokens")) is None:
        return None
    read, written = count(usage, "cacheReadInputTokens"), count(usage, "cacheWriteInputTokens")
    return Usage(
        input_tokens=count(usage, "inputTokens") + read + written,
        output_tokens=count(usage, "outputTokens"),
        cached_input_tokens=read,
        cache_creation_input_tokens=written,
    )
