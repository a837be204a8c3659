"""Gemini's generateContent, at Google's own API and at Vertex."""

from collections.abc import Iterable, Iterator
from typing import Any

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

# A request may spell each field in either way.
_DECLARATIONS = ("functionDeclarations", "function_declarations")
_TOOLS_THAT_ACT = ("mcpServers", "mcp_servers")


def read_request(body: dict[str, Any], model: str) -> ModelRequest:
    system = body.get("systemInstruction") or body.get("system_instruction")
    tools = list(objects(body.get("tools")))
    return ModelRequest(
        model=model,
        messages=[*system_message(member(system, "parts")), *objects(body.get("contents"))],
        tools=list(_definitions(tools)),
        changes_state=any(key in tool for tool in tools for key in _TOOLS_THAT_ACT),
    )


def _definitions(tools: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for tool in tools:
        for key, value in tool.items():
            if key in _DECLARATIONS:
                yield from objects(value)
            else:
                yield {"name": key}


def is_reply(event: StreamEvent) -> bool:
    chunk = next(objects(event.data), {})
    parts = (member(c.get("content"), "parts") for c in objects(chunk.get("candidates")))
    return any(parts) or ("usageMetadata" in chunk and "content" not in chunk)


def read_reply(events: Iterable[StreamEvent]) -> ModelReply:
    reply = ModelReply()
    parts: list[dict[str, Any]] = []
    for event in events:
        reply.fault = reply.fault or fault_in(event)
        for chunk in objects(event.data):  # Without alt=sse, a stream is one JSON list.
            _add_details(reply, chunk)
            for candidate in objects(chunk.get("candidates")):
                reply.finish_reason = text(candidate.get("finishReason")) or reply.finish_reason
                # Only the first is the answer, but the agent may act on the calls of any.
                is_first = count(candidate, "index") == 0
                given = objects(member(candidate.get("content"), "parts"))
                parts += [part for part in given if is_first or "functionCall" in part]
    reply.entries = assistants_entries([p for p in parts if p.keys() != {"thoughtSignature"}])
    reply.thinking = "".join(text(part.get("text")) or "" for part in parts if part.get("thought"))
    reply.is_whole = reply.finish_reason is not None
    return reply


def _add_details(reply: ModelReply, chunk: dict[str, Any]) -> None:
    reply.id = text(chunk.get("responseId")) or reply.id
    reply.model = text(chunk.get("modelVersion")) or reply.model
    blocked = text(member(chunk.get("promptFeedback"), "blockReason"))
    reply.finish_reason = blocked or reply.finish_reason
    usage = chunk.get("usageMetadata")
    if number(member(usage, "promptTokenCount")) is not None:
        thinking = count(usage, "thoughtsTokenCount")
        reply.usage = Usage(
            input_tokens=count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
            output_tokens=count(usage, "candidatesTokenCount") + thinking,
            cached_input_tokens=count(usage, "cachedContentTokenCount"),
            thinking_tokens=thinking,
        )
