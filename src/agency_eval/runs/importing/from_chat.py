"""One result from each OpenAI chat transcript."""

from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.core.documents import convert
from agency_eval.records import fields
from agency_eval.runs.importing.imported import EventParts, Imported, turn_event
from agency_eval.traces.scope import TOP_THREAD
from agency_eval.traces.spans.conventions import parsed


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None


class _ToolCall(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Message(msgspec.Struct):
    role: str
    content: Any = None
    name: str | None = None
    tool_call_id: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None


class _Transcript(msgspec.Struct):
    messages: list[_Message]
    model: str | None = None
    tools: list[dict[str, Any]] | None = None
    functions: list[dict[str, Any]] | None = None


def from_chat(place: str, row: dict[str, Any]) -> Imported:
    """Read a chat. Its task is the first user message, and its output the assistant's last text."""
    transcript = convert(row, _Transcript, place)
    said: dict[str, list[str]] = {"user": [], "assistant": []}
    for message in transcript.messages:
        if message.role in said and (text := fields.message_text(message.content)):
            said[message.role].append(text)
    return Imported(
        place=place,
        task=said["user"][0] if said["user"] else None,
        turns=said["user"][1:],
        output=said["assistant"][-1] if said["assistant"] else UNSET,
        events=_events(transcript, has_turns=any(len(texts) > 1 for texts in said.values())),
    )


def _events(transcript: _Transcript, *, has_turns: bool) -> list[EventParts]:
    definitions = [
        tool.get("function", tool) for tool in transcript.tools or transcript.functions or ()
    ]
    offered = [{"name": fields.member(definition, "name")} for definition in definitions]
    events: list[EventParts] = []
    news: list[dict[str, Any]] = []  # Not the whole history, which would grow with its square.
    unanswered: dict[str, dict[str, Any]] = {}
    for index, message in enumerate(transcript.messages):
        text = fields.message_text(message.content)
        if has_turns and text and message.role in ("user", "assistant"):
            events.append(turn_event(message.role, text))
        if message.role == "assistant":
            older = [_ToolCall(message.function_call)] if message.function_call else []
            requests = {
                call.id or call.function.name: {
                    "name": call.function.name,
                    "arguments": parsed(call.function.arguments),
                }
                for call in message.tool_calls or older
            }
            unanswered |= requests
            completion = {
                "output": text or None,
                "toolCalls": list(requests.values()),
            }
            data = {
                "messages": news,
                "completion": completion,
                "model": transcript.model,
                "tools": offered,
            }
            events.append(
                (f"m{index}", None, {"type": "promptCompletion", **data, "threadId": TOP_THREAD})
            )
            news = []
            continue
        news.append({"role": message.role, "content": message.content})
        if message.role in ("tool", "function") and (
            request := unanswered.pop(message.tool_call_id or message.name or "", None)
        ):
            call = {
                "toolName": request["name"],
                "args": request["arguments"],
                "threadId": TOP_THREAD,
            }
            events.append((f"m{index}", None, {"type": "toolCallStart", **call}))
            events.append(
                (f"m{index}", None, {"type": "toolCall", **call, "output": message.content})
            )
    return events
