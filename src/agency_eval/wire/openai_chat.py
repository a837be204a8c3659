"""OpenAI's chat completions, which Azure, OpenRouter, vLLM and many others also speak."""

from collections.abc import Iterable
from typing import Any

from agency_eval.core import json_text
from agency_eval.records.fields import member, message_text, number, text
from agency_eval.wire.calls import (
    Fault,
    ModelReply,
    ModelRequest,
    Usage,
    assistants_entries,
    count,
    fault_in,
    fault_of,
    objects,
)
from agency_eval.wire.streams import DONE, StreamEvent


def read_request(body: dict[str, Any], model: str) -> ModelRequest:
    tools = [*objects(body.get("tools")), *objects(body.get("functions"))]
    messages = body.get("messages")
    if messages is None:  # The older completions API.
        messages = {"role": "user", "content": json_text.as_text(body.get("prompt"))}
    return ModelRequest(
        model=text(body.get("model")) or model,
        messages=list(objects(messages)),
        tools=[_definition(tool) for tool in tools],
        changes_state=body.get("store") is True
        or any(tool.get("type") not in (None, "function", "custom") for tool in tools),
    )


def _definition(tool: dict[str, Any]) -> dict[str, Any]:
    inner = next(objects([tool.get("function"), tool.get("custom")]), tool)
    return {"name": tool.get("type"), **inner}


def is_reply(event: StreamEvent) -> bool:
    return isinstance(member(event.data, "choices"), list)


def read_reply(events: Iterable[StreamEvent]) -> ModelReply:
    reply = ModelReply()
    choices: dict[int, _Choice] = {}
    for event in events:
        reply.fault = reply.fault or fault_in(event)
        if event.data == DONE:
            reply.is_whole = bool(choices)
        for chunk in objects(event.data):
            _add_details(reply, chunk)
            for part in objects(chunk.get("choices")):
                choices.setdefault(count(part, "index"), _Choice()).add(part)
    for position, choice in enumerate(choices.values()):
        # Only the first choice is the answer, but the agent may act on the calls of any.
        said = [choice.text] if position == 0 else []
        reply.entries += assistants_entries(said, tool_calls=choice.tool_calls)
        reply.fault = reply.fault or choice.fault
    if first := next(iter(choices.values()), None):
        reply.thinking = "".join(first.thinking)
        reply.finish_reason = first.finish_reason
        reply.is_whole = reply.is_whole or all(choice.has_ended for choice in choices.values())
    return reply


def _add_details(reply: ModelReply, chunk: dict[str, Any]) -> None:
    reply.id = text(chunk.get("id")) or reply.id
    reply.model = text(chunk.get("model")) or reply.model
    reply.tier = text(chunk.get("service_tier")) or reply.tier
    usage = chunk.get("usage") or member(chunk.get("x_groq"), "usage")
    if (cost := number(member(usage, "cost"))) is not None:
        reply.billed_usd = cost
    if number(member(usage, "prompt_tokens")) is not None:
        reply.usage = _usage(usage)


def _usage(usage: Any) -> Usage:
    tokens_in, tokens_out = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    thinking = count(usage, "completion_tokens_details", "reasoning_tokens")
    if count(usage, "total_tokens") == tokens_in + tokens_out + thinking:
        tokens_out += thinking  # xAI counts them apart.
    cached = count(usage, "prompt_tokens_details", "cached_tokens")
    return Usage(
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        cached_input_tokens=cached or count(usage, "prompt_cache_hit_tokens"),
        cache_creation_input_tokens=count(usage, "prompt_tokens_details", "cache_write_tokens"),
        thinking_tokens=thinking,
    )


class _Call:
    """One request for a tool, joined from its pieces."""

    def __init__(self) -> None:
        self.id: str | None = None
        self.name = ""
        self.arguments: list[str] = []

    def is_continued_by(self, call_id: str | None, name: str | None, arguments: str) -> bool:
        """Say whether a piece at this call's index belongs to it. Some servers reuse an index."""
        if call_id and self.id and call_id != self.id:
            return False
        if not (name and self.name):
            return True
        if name != self.name:
            return False
        has_all_arguments = isinstance(json_text.structure_in("".join(self.arguments)), dict)
        return not (has_all_arguments and arguments)


class _Choice:
    """One choice of a reply, joined from its chunks."""

    def __init__(self) -> None:
        self.thinking: list[str] = []
        self.finish_reason: str | None = None
        self.fault: Fault | None = None
        self.has_ended = False
        self._texts: list[str] = []
        self._calls: list[_Call] = []
        self._latest_at: dict[float | None, _Call] = {}

    @property
    def text(self) -> str:
        return "".join(self._texts)

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        return [
            {"id": call.id, "name": call.name, "arguments": "".join(call.arguments) or "{}"}
            for call in self._calls
        ]

    def add(self, part: dict[str, Any]) -> None:
        self.finish_reason = text(part.get("finish_reason")) or self.finish_reason
        is_whole = bool(part.get("message")) and not part.get("delta")
        self.has_ended = self.has_ended or is_whole or self.finish_reason is not None
        if part.get("error") or self.finish_reason == "error":
            self.fault = self.fault or fault_of(part.get("error") or "it ended with an error")
        if is_whole:  # It replaces any pieces that came before it.
            self._texts, self.thinking, self._calls = [], [], []
        message = part.get("delta") or part.get("message") or {"content": part.get("text")}
        self._add_text(message)
        for piece in objects(member(message, "tool_calls") or member(message, "function_call")):
            self._add_call(piece, is_whole)

    def _add_text(self, message: Any) -> None:
        content = member(message, "content")
        self._texts += [message_text(content), text(member(message, "refusal")) or ""]
        thinking = member(message, "reasoning_content") or member(message, "reasoning")
        self.thinking.append(text(thinking) or "")
        for part in objects(content):  # Mistral's thinking is a part of the content.
            self.thinking.append(message_text(part.get("thinking")))

    def _add_call(self, piece: dict[str, Any], is_whole: bool) -> None:
        inner = next(objects([piece.get("function"), piece.get("custom")]), piece)
        call_id, name = text(piece.get("id")), text(inner.get("name"))
        given = inner.get("arguments", inner.get("input"))
        arguments = "" if given is None else json_text.as_text(given)
        index = number(piece.get("index"))
        call = self._latest_at.get(index)
        if call_id and index is None:
            call = next((known for known in self._calls if known.id == call_id), call)
        if is_whole or call is None or not call.is_continued_by(call_id, name, arguments):
            call = _Call()
            self._calls.append(call)
        self._latest_at[index] = call
        call.id, call.name = call.id or call_id, call.name or name or ""
        call.arguments.append(arguments)
