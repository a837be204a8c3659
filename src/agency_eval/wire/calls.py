"""A model's request and reply, in one form for every API."""

from collections.abc import Iterator
from typing import Any

import msgspec

from agency_eval.core import json_text, prices
from agency_eval.records.fields import member, number, text
from agency_eval.traces.scope import TOP_THREAD
from agency_eval.wire.messages import Called, Entry, Said, read_messages
from agency_eval.wire.streams import StreamEvent


class ModelRequest(msgspec.Struct, kw_only=True):
    model: str
    messages: list[Any]
    """As `read_messages` takes them, with the system prompt first."""
    tools: list[dict[str, Any]] = []
    """Each tool's definition, with its `name`."""
    changes_state: bool = False
    """Whether it may do more at the provider than make a reply."""


class Usage(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    """The tokens of a call. Those in include the cached ones, and those out include thinking."""

    input_tokens: int
    output_tokens: int
    cached_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    thinking_tokens: int = 0


class Fault(msgspec.Struct):
    """An error that a service reported."""

    message: str
    code: str = ""
    """Its status, type and code, as far as it gave them."""


class ModelReply(msgspec.Struct, kw_only=True):
    id: str | None = None
    model: str | None = None
    entries: list[Entry] = []
    """What it said and the tools that it called, with the results of any that the service ran."""
    thinking: str = ""
    finish_reason: str | None = None
    usage: Usage | None = None
    tier: str | None = None
    """The service's tier or speed, on which the price depends."""
    billed_usd: float | None = None
    """The cost, if the service gave it."""
    fault: Fault | None = None
    is_whole: bool = False
    """Whether it came to its end. A stream that just stops did not."""
    is_pending: bool = False
    """Whether the service only took the request, and will give the reply when it is asked."""

    @property
    def text(self) -> str | None:
        """What the model said, or None if it only called tools or thought."""
        said = [entry for entry in self.entries if isinstance(entry, Said)]
        texts = [entry.text or "" for entry in said if entry.role == "assistant"]
        return "".join(texts) if texts else None

    @property
    def tool_calls(self) -> list[Called]:
        return [entry for entry in self.entries if isinstance(entry, Called)]

    def cost_usd(self, model: str, provider: str | None = None) -> float | None:
        """Return what the call cost, or None if that is unknown."""
        if self.billed_usd is not None or self.usage is None:
            return self.billed_usd
        return prices.cost_usd(
            model,
            provider,
            input_tokens=self.usage.input_tokens,
            output_tokens=self.usage.output_tokens,
            cache_read_tokens=self.usage.cached_input_tokens,
            cache_write_tokens=self.usage.cache_creation_input_tokens,
            tier=self.tier,
        )


def completion_of(reply: ModelReply, model: str, cost_usd: float | None) -> dict[str, Any]:
    """Make the data of the `promptCompletion` event for a reply."""
    calls = [{"id": c.id, "name": c.name, "arguments": c.args} for c in reply.tool_calls]
    completion = {"output": reply.text, "toolCalls": calls}
    if reply.thinking:
        completion["thinking"] = reply.thinking
    return {
        "type": "promptCompletion",
        "messages": [],
        "completion": completion,
        "model": model,
        "usage": msgspec.to_builtins(reply.usage),
        "cost": {"totalCost": cost_usd},
        "threadId": TOP_THREAD,
    }


def fault_in(event: StreamEvent) -> Fault | None:
    """Return the error that an event or a whole body reports, in any of the usual forms."""
    data = event.data
    if isinstance(data, list) and data:  # Gemini wraps its error in a list.
        data = data[-1]
    if error := member(data, "error"):
        return fault_of(error)
    if event.name == "error" or member(data, "type") == "error":
        return fault_of(data or "no cause given")
    return None


def fault_of(error: Any) -> Fault:
    """Read an error, which is a text or an object with a message."""
    codes = (member(error, key) for key in ("code", "status", "type"))
    return Fault(
        text(member(error, "message")) or json_text.as_text(error),
        " ".join(str(code) for code in codes if isinstance(code, str | int)),
    )


def assistants_entries(content: list[Any], **beside: Any) -> list[Entry]:
    """Read the parts of a reply as one message of the assistant's."""
    return read_messages([{"role": "assistant", "content": content, **beside}], warns=False)


def system_message(content: Any) -> list[dict[str, Any]]:
    """Make the message for a system prompt that an API sends apart, if there is one."""
    return [{"role": "system", "content": content}] if content else []


def objects(value: Any) -> Iterator[dict[str, Any]]:
    """Yield the objects in a list, or the value itself if it is one."""
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            yield item


def count(value: Any, *keys: str) -> int:
    """Return the number of tokens at these nested keys, or 0 if there is none."""
    for key in keys:
        value = member(value, key)
    return max(0, int(number(value) or 0))
