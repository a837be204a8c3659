"""The UI message stream of Vercel's AI SDK, and the data stream of its version 4."""

import re
from collections.abc import Iterator
from typing import Any

from agency_eval.core import json_text
from agency_eval.core.media import Media
from agency_eval.records.fields import member, message_text, number, text
from agency_eval.wire.calls import Fault, Usage, count, objects
from agency_eval.wire.messages import Returned
from agency_eval.wire.parts import files_in
from agency_eval.wire.servers.exchange import AgentReply, Asked, final_text, spread_usage
from agency_eval.wire.servers.pieces import Pieces
from agency_eval.wire.streams import DONE, StreamEvent

_OWN_TYPES = ("start-step", "text-start", "tool-input-start", "tool-input-available")
_DATA_STREAM_START = re.compile(r'f:\{"messageId"|[03g]:"|[9b]:\{"toolCallId"|[28]:\[')
# Each line of a data stream starts with a code. Its value is a field of the part, or all of them.
_DATA_STREAM_PARTS = {
    "0": ("text-delta", "delta"),
    "g": ("reasoning-delta", "delta"),
    "3": ("error", "errorText"),
    "9": ("tool-input-available", None),
    "a": ("tool-output-available", None),
    "e": ("finish-step", None),
    "d": ("finish", None),
}


def write_request(asked: Asked) -> dict[str, Any]:
    messages = [
        {
            "id": asked.message_id(position),
            "role": message["role"],
            "parts": [
                {"type": "text", "text": message_text(message.get("content"))},
                *map(_file_part, files_in(message.get("content"))),
            ],
        }
        for position, message in enumerate(asked.messages)
    ]
    own = {"id": asked.conversation, "trigger": "submit-message"}
    return {**own, **asked.params, "messages": messages}


def _file_part(media: Media) -> dict[str, Any]:
    return {"type": "file", "mediaType": media.media_type, "url": media.data_url}


def is_reply(event: StreamEvent) -> bool:
    if isinstance(event.data, str):
        return "\n" in event.data and _DATA_STREAM_START.match(event.data) is not None
    kind = member(event.data, "type")
    is_delta = kind == "text-delta" and "id" in event.data and "delta" in event.data
    return kind in _OWN_TYPES or is_delta or (kind == "error" and "errorText" in event.data)


def read_reply(events: list[StreamEvent], asked: str) -> AgentReply:
    reply, pieces = AgentReply(), Pieces()
    metadata: dict[str, Any] = {}
    for part in _parts(events):
        _add_content(pieces, part)
        metadata |= next(objects(part.get("messageMetadata")), {})
        reply.fault = reply.fault or _fault(part)
        if part.get("type") == "finish":
            reply.is_whole = True
            metadata = part | metadata
    reply.steps = pieces.joined()
    reply.answer = final_text(reply.steps)
    if usage := _usage(metadata.get("totalUsage") or metadata.get("usage")):
        model = text(metadata.get("model")) or text(metadata.get("modelId"))
        spread_usage(reply.steps, [(model, usage)])
    return reply


def _parts(events: list[StreamEvent]) -> Iterator[dict[str, Any]]:
    for event in events:
        if event.data == DONE:  # A stream that is written by hand often has no other end.
            yield {"type": "finish"}
        elif isinstance(event.data, str):
            yield from _data_stream_parts(event.data)
        else:
            yield from objects(event.data)


def _data_stream_parts(body: str) -> Iterator[dict[str, Any]]:
    for line in body.split("\n"):
        code, _, written = line.partition(":")
        if code in _DATA_STREAM_PARTS:
            kind, field = _DATA_STREAM_PARTS[code]
            value = json_text.parsed(written)
            fields = {field: value} if field else next(objects(value), {})
            renamed = {"input": fields.get("args"), "output": fields.get("result")}
            yield {**fields, **renamed, "type": kind}


def _add_content(pieces: Pieces, part: dict[str, Any]) -> None:
    kind = text(part.get("type")) or ""
    if kind in ("start-step", "finish-step"):
        pieces.end_step()
    elif kind == "text-delta":
        pieces.step.texts.append(text(part.get("delta")) or "")
    elif kind == "reasoning-delta":
        pieces.step.thinking.append(text(part.get("delta")) or "")
    elif kind.startswith("tool-"):
        _add_to_call(pieces, kind, part)


def _add_to_call(pieces: Pieces, kind: str, part: dict[str, Any]) -> None:
    call_id = text(part.get("toolCallId")) or ""
    if kind.startswith("tool-input-"):
        call = pieces.call(call_id, text(part.get("toolName")))
        call.arguments.append(text(part.get("inputTextDelta")) or "")
        if part.get("input") is not None:
            call.arguments = [json_text.as_text(part["input"])]
    if kind == "tool-output-available" and not part.get("preliminary"):
        pieces.add_result(Returned(call_id, None, part.get("output")))
    elif kind in ("tool-input-error", "tool-output-error", "tool-output-denied"):
        pieces.add_result(Returned(call_id, None, part.get("errorText") or "denied", is_error=True))


def _fault(part: dict[str, Any]) -> Fault | None:
    kind = part.get("type")
    if kind == "error" or (kind == "finish" and part.get("finishReason") == "error"):
        return Fault(text(part.get("errorText")) or "no cause given")
    if kind == "abort":
        return Fault(text(part.get("reason")) or "it was aborted")
    return None


def _usage(usage: Any) -> Usage | None:
    """Read the usage, which a server sends only if it puts it in the message's metadata."""
    if number(member(usage, "promptTokens")) is not None:
        tokens_in, tokens_out = count(usage, "promptTokens"), count(usage, "completionTokens")
        return Usage(input_tokens=tokens_in, output_tokens=tokens_out)
    if number(member(usage, "inputTokens")) is None:
        return None
    cached = count(usage, "inputTokenDetails", "cacheReadTokens")
    return Usage(
        input_tokens=count(usage, "inputTokens"),
        output_tokens=count(usage, "outputTokens"),
        cached_input_tokens=cached or count(usage, "cachedInputTokens"),
        cache_creation_input_tokens=count(usage, "inputTokenDetails", "cacheWriteTokens"),
        thinking_tokens=count(usage, "outputTokenDetails", "reasoningTokens"),
    )
