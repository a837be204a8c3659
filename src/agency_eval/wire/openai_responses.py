"""OpenAI's Responses API."""

from collections.abc import Iterable, Iterator
from typing import Any

from agency_eval.records.fields import member, message_text, number, text
from agency_eval.wire.calls import (
    ModelReply,
    ModelRequest,
    Usage,
    count,
    fault_in,
    fault_of,
    objects,
    system_message,
)
from agency_eval.wire.messages import read_messages
from agency_eval.wire.streams import StreamEvent

# The agent runs these itself, or they only read.
_HARMLESS_TOOLS = (
    *("function", "custom", "namespace", "local_shell", "apply_patch", "computer"),
    *("web_search", "file_search", "tool_search"),
)
_RUNNING = ("queued", "in_progress")


def read_request(body: dict[str, Any], model: str) -> ModelRequest:
    given = body.get("input")
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else []
    tools = list(objects(body.get("tools")))
    for item in objects(given):
        if item.get("type") == "additional_tools":
            tools += objects(item.get("tools"))
        else:
            messages.append(item)
    is_kept = any(body.get(key) for key in ("store", "background", "conversation"))
    return ModelRequest(
        model=text(body.get("model")) or model,
        messages=[*system_message(body.get("instructions")), *messages],
        tools=list(_definitions(tools)),
        changes_state=is_kept
        or not all(str(tool.get("type")).startswith(_HARMLESS_TOOLS) for tool in tools),
    )


def _definitions(tools: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for tool in tools:
        for inner in objects(tool.get("tools") if tool.get("type") == "namespace" else tool):
            yield {"name": inner.get("type"), **inner}


def is_reply(event: StreamEvent) -> bool:
    kind = text(member(event.data, "type")) or ""
    return kind.startswith("response.") or _is_response(event.data)


def _is_response(data: Any) -> bool:
    return member(data, "object") in ("response", "response.compaction")


def read_reply(events: Iterable[StreamEvent]) -> ModelReply:
    reply = ModelReply()
    response: dict[str, Any] = {}
    finished_items: list[dict[str, Any]] = []
    pieces: list[str] = []  # Of the text that no finished item holds yet.
    for event in events:
        reply.fault = reply.fault or fault_in(event)
        data, kind = event.data, member(event.data, "type") or event.name
        if kind == "response.output_text.delta":
            pieces.append(text(member(data, "delta")) or "")
        elif kind == "response.output_item.done":
            finished_items += objects(member(data, "item"))
            pieces = []
        elif isinstance(member(data, "response"), dict):
            response = data["response"]
            reply.is_whole = kind in ("response.completed", "response.incomplete")
            if kind == "response.failed":
                response = response | {"status": "failed"}
        elif _is_response(data) or isinstance(member(data, "output"), list):
            response = data
            reply.is_pending = data.get("status") in _RUNNING
            reply.is_whole = not reply.is_pending
    streamed = [*finished_items, {"role": "assistant", "content": "".join(pieces)}]
    _add_output(reply, list(objects(response.get("output"))) or streamed)
    _add_details(reply, response)
    return reply


def _add_output(reply: ModelReply, items: list[dict[str, Any]]) -> None:
    reply.entries = read_messages(items, warns=False)
    reply.thinking = "".join(
        message_text(item.get("content")) or message_text(item.get("summary"))
        for item in items
        if item.get("type") == "reasoning"
    )


def _add_details(reply: ModelReply, response: dict[str, Any]) -> None:
    reply.id, reply.model = text(response.get("id")), text(response.get("model"))
    reply.tier = text(response.get("service_tier"))
    status = text(response.get("status"))
    reply.finish_reason = text(member(response.get("incomplete_details"), "reason")) or status
    if response.get("error") or status in ("failed", "cancelled"):
        reply.fault = reply.fault or fault_of(response.get("error") or f"the response {status}")
    usage = response.get("usage")
    reply.billed_usd = number(member(usage, "cost"))
    if number(member(usage, "input_tokens")) is not None:
        reply.usage = Usage(
            input_tokens=count(usage, "input_tokens"),
            output_tokens=count(usage, "output_tokens"),
            cached_input_tokens=count(usage, "input_tokens_details", "cached_tokens"),
            cache_creation_input_tokens=count(usage, "input_tokens_details", "cache_write_tokens"),
            thinking_tokens=count(usage, "output_tokens_details", "reasoning_tokens"),
        )
