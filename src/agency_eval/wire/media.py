"""Calls that cost money but can't ask for a tool: embeddings, reranking, images and speech."""

from collections.abc import Iterable
from typing import Any

from agency_eval.records.fields import member, number, text
from agency_eval.wire.calls import ModelReply, ModelRequest, Usage, count, fault_in
from agency_eval.wire.streams import StreamEvent

_TOKENS_IN = ("prompt_tokens", "input_tokens", "total_tokens", "promptTokenCount")


def read_request(body: dict[str, Any], model: str) -> ModelRequest:
    return ModelRequest(model=text(body.get("model")) or model, messages=[])


def is_reply(event: StreamEvent) -> bool:
    return False


def read_reply(events: Iterable[StreamEvent]) -> ModelReply:
    reply = ModelReply()
    for event in events:
        reply.fault = reply.fault or fault_in(event)
        reply.is_whole = event.data != ""
        reply.model = text(member(event.data, "model")) or reply.model
        usage = member(event.data, "usage") or member(event.data, "usageMetadata")
        if given := [key for key in _TOKENS_IN if number(member(usage, key)) is not None]:
            reply.usage = Usage(
                input_tokens=count(usage, given[0]), output_tokens=count(usage, "output_tokens")
            )
    return reply
