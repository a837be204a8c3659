"""Ollama's own chat and generate, whose streams are JSON Lines."""

from collections.abc import Iterable
from typing import Any

from agency_eval.records.fields import member, text
from agency_eval.wire import openai_chat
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


def read_request(body: dict[str, Any], model: str) -> ModelRequest:
    request = openai_chat.read_request(body, model)
    request.messages[:0] = system_message(body.get("system"))
    return request


def is_reply(event: StreamEvent) -> bool:
    return all(member(event.data, key) is not None for key in ("model", "created_at", "done"))


def read_reply(events: Iterable[StreamEvent]) -> ModelReply:
    reply = ModelReply()
    texts: list[str] = []
    thinking: list[str] = []
    calls: list[dict[str, Any]] = []
    for event in events:
        reply.fault = reply.fault or fault_in(event)
        chunk = next(objects(event.data), {})
        message = next(objects(chunk.get("message")), chunk)
        texts.append(text(message.get("content")) or text(chunk.get("response")) or "")
        thinking.append(text(message.get("thinking")) or "")
        calls += objects(message.get("tool_calls"))
        reply.model = text(chunk.get("model")) or reply.model
        if chunk.get("done"):
            reply.is_whole, reply.finish_reason = True, text(chunk.get("done_reason"))
            reply.usage = Usage(
                input_tokens=count(chunk, "prompt_eval_count"),
                output_tokens=count(chunk, "eval_count"),
            )
    reply.entries = assistants_entries(["".join(texts)], tool_calls=calls)
    reply.thinking = "".join(thinking)
    return reply
