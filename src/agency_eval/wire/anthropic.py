"""Anthropic's messages, which Vertex and Bedrock also serve."""

from collections import defaultdict
from collections.abc import Iterable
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

# The agent runs these itself, or they only read. Each type ends in a date.
_HARMLESS_TOOLS = (
    *("custom", "bash", "text_editor", "computer", "memory"),
    *("web_search", "web_fetch", "tool_search"),
)
_STREAMED_FIELDS = ("text", "thinking", "partial_json")


def read_request(body: dict[str, Any], model: str) -> ModelRequest:
    tools = list(objects(body.get("tools")))
    kinds = [str(tool.get("type") or "custom") for tool in tools]
    return ModelRequest(
        model=text(body.get("model")) or model,
        messages=[*system_message(body.get("system")), *objects(body.get("messages"))],
        tools=[{"name": tool.get("type"), **tool} for tool in tools],
        changes_state=bool(body.get("mcp_servers") or body.get("container"))
        or not all(kind.startswith(_HARMLESS_TOOLS) for kind in kinds),
    )


def is_reply(event: StreamEvent) -> bool:
    kind = member(event.data, "type")
    if kind == "message_start":
        return isinstance(event.data.get("message"), dict)
    return kind == "message" and "stop_reason" in event.data


def read_reply(events: Iterable[StreamEvent]) -> ModelReply:
    reply = ModelReply()
    message: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        reply.fault = reply.fault or fault_in(event)
        data = next(objects(event.data), {})
        kind, index = data.get("type") or event.name, count(data, "index")
        if kind == "content_block_start":
            blocks[index] = dict(next(objects(data.get("content_block")), {}))
        elif kind == "content_block_delta":
            for field in _STREAMED_FIELDS:
                if piece := text(member(data.get("delta"), field)):
                    pieces[index, field].append(piece)
        elif kind == "message_stop":
            reply.is_whole = True
        else:
            for part in objects([data.get("message"), data.get("delta"), data]):
                message |= _given(part)
                usage |= _given(part.get("usage"))
            if isinstance(data.get("content"), list):
                reply.is_whole = True
    content = _joined(blocks, pieces) or list(objects(message.get("content")))
    reply.entries = assistants_entries(content)
    reply.thinking = "".join(text(block.get("thinking")) or "" for block in content)
    reply.id, reply.model = text(message.get("id")), text(message.get("model"))
    reply.finish_reason = text(message.get("stop_reason"))
    reply.is_whole = reply.is_whole or reply.finish_reason is not None
    reply.tier = "fast" if usage.get("speed") == "fast" else text(usage.get("service_tier"))
    reply.usage = _usage(usage)
    return reply


def _given(value: Any) -> dict[str, Any]:
    """Return an object's fields that have a value, as a later event's nulls erase nothing."""
    return {key: item for key, item in next(objects(value), {}).items() if item is not None}


def _joined(
    blocks: dict[int, dict[str, Any]], pieces: dict[tuple[int, str], list[str]]
) -> list[dict[str, Any]]:
    for (index, field), texts in pieces.items():
        block = blocks.setdefault(index, {"type": "tool_use" if field == "partial_json" else field})
        if field == "partial_json":
            block["input"] = json_text.structure_in("".join(texts))
        else:
            block[field] = (text(block.get(field)) or "") + "".join(texts)
    return list(blocks.values())


def _usage(usage: dict[str, Any]) -> Usage | None:
    if number(usage.get("input_tokens")) is None:
        return None
    read = count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens")
    return Usage(
        input_tokens=count(usage, "input_tokens") + read + written,
        output_tokens=count(usage, "output_tokens"),
        cached_input_tokens=read,
        cache_creation_input_tokens=written,
        thinking_tokens=count(usage, "output_tokens_details", "thinking_tokens"),
    )
