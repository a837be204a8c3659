"""One result from each chat, or from each request with its response."""

import itertools
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.columns import field_at
from agency_eval.imports.imported import EventParts, Imported, turn_event
from agency_eval.records import fields
from agency_eval.traces.events import error_event
from agency_eval.traces.scope import TOP_THREAD
from agency_eval.wire.messages import Called, Entry, Returned, Said, are_messages, read_messages

CHAT_FIELDS = (
    "messages",
    "traj",
    "trajectory",
    "transcript",
    "conversation",
    "conversations",
    "contents",
)
_REQUESTS = ("request", "responses_create_params", "body", "modelInput")
_REPLIES = ("response", "response.body", "output", "modelOutput")
# Where each service's response has its messages.
_IN_A_REPLY = ("choices.0.message", "candidates.0.content", "output.message", "output")


class Chat(msgspec.Struct):
    """The messages of a row."""

    messages: list[Any]
    about: dict[str, Any]
    """The request and the response, as one object."""
    has_reply: bool = False
    """Whether the last messages came from a service's response."""


def chat_in(row: dict[str, Any]) -> Chat | None:
    """Find a row's messages, in a list of them or in a request and its response."""
    request = next((row[key] for key in _REQUESTS if isinstance(row.get(key), dict)), row)
    lists = (json_text.structure_in(field_at(request, key)) for key in (*CHAT_FIELDS, "input"))
    asked: list[Any] = next(filter(are_messages, lists), [])
    replies = [reply for path in _REPLIES if isinstance(reply := field_at(row, path), dict)]
    for reply in (*replies, row):
        found = (*(field_at(reply, path) for path in _IN_A_REPLY), reply)
        lists = (each if isinstance(each, list) else [each] for each in found)
        if answered := next(filter(_are_replies, lists), None):
            texts = (fields.text(request.get(key)) for key in ("input", "prompt"))
            asked = asked or [{"role": "user", "content": next(filter(None, texts), None)}]
            return Chat(asked + answered, request | reply, has_reply=True)
    return Chat(asked, request) if asked else None


def service_failure(row: dict[str, Any]) -> Any:
    """Return why a service's response holds no reply, if a row has such a response."""
    for reply in (field_at(row, path) for path in _REPLIES):
        if (status := fields.number(field_at(reply, "status_code"))) and status >= 400:
            return field_at(reply, "body.error") or f"HTTP {status}"
        causes = ("error.message", "promptFeedback.blockReason", "candidates.0.finishReason")
        if cause := next(filter(None, (field_at(reply, path) for path in causes)), None):
            return cause
    return None


def _are_replies(items: list[Any]) -> bool:
    return any(
        fields.member(item, "role") in ("assistant", "model")
        or str(fields.member(item, "type")).endswith("_call")
        for item in items
    )


def from_chat(place: str, messages: list[Any], about: dict[str, Any]) -> Imported:
    """Read a chat. Its task is the first user message, and its output the last answer.

    What the assistant says as it calls a tool is no answer. `about` may give its model and tools.
    """
    entries = read_messages(messages)
    asked = [e.text for e in entries if isinstance(e, Said) and e.role == "user" and e.text]
    spoken = [
        (entry.text, isinstance(following, Called))
        for entry, following in itertools.pairwise([*entries, None])
        if isinstance(entry, Said) and entry.role == "assistant"
    ]
    answers = [text for text, is_preamble in spoken if not is_preamble]
    has_turns = max(len(asked), len(spoken)) > 1
    return Imported(
        place=place,
        task=asked[0] if asked else None,
        turns=asked[1:],
        output=answers[-1] if answers and answers[-1] is not None else UNSET,
        events=_events(entries, about, has_turns=has_turns),
    )


def tool_events(span_id: str, call: Called, result: Returned) -> list[EventParts]:
    """Make the events of a call that has a result."""
    named = {"toolName": call.name, "args": call.args, "threadId": TOP_THREAD}
    end = {"type": "toolCall", **named, "output": result.content}
    if result.is_error:
        end = error_event(json_text.as_text(result.content), "toolError")
    return [(span_id, None, {"type": "toolCallStart", **named}), (span_id, None, end)]


def _events(entries: list[Entry], about: dict[str, Any], *, has_turns: bool) -> list[EventParts]:
    tools = about.get("tools") or about.get("functions")
    definitions = (
        fields.member(t, "function") or t for t in (tools if isinstance(tools, list) else ())
    )
    call = {
        "type": "promptCompletion",
        "model": fields.text(about.get("model")),
        "tools": [{"name": fields.member(definition, "name")} for definition in definitions],
        "threadId": TOP_THREAD,
    }
    events: list[EventParts] = []
    news: list[dict[str, Any]] = []  # Not the whole history, which would grow with its square.
    unanswered: list[Called] = []
    reply: dict[str, Any] | None = None
    for index, entry in enumerate(entries):
        if isinstance(entry, Returned):
            reply, answered = None, _call_of(entry, unanswered)
            events += tool_events(f"m{index}", answered, entry)
            continue
        if isinstance(entry, Said) and has_turns and entry.role in ("user", "assistant"):
            events.append(turn_event(entry.role, entry.text or "[redacted]"))
        if isinstance(entry, Said) and entry.role != "assistant":
            reply = None
            news.append({"role": entry.role, "content": entry.text})
            continue
        if reply is None or isinstance(entry, Said):
            reply = {"output": entry.text if isinstance(entry, Said) else None, "toolCalls": []}
            events.append((f"m{index}", None, call | {"messages": news, "completion": reply}))
            news = []
        if isinstance(entry, Called):
            reply["toolCalls"].append({"name": entry.name, "arguments": entry.args})
            unanswered.append(entry)
    return events


def _call_of(result: Returned, unanswered: list[Called]) -> Called:
    """Take the call that a result answers: by its id, else by its name, else the oldest."""
    by_id = (call for call in unanswered if result.id and call.id == result.id)
    by_name = (call for call in unanswered if result.name in (None, call.name))
    if (call := next(itertools.chain(by_id, by_name), None)) is None:
        return Called(None, result.name or "tool", None)
    unanswered.remove(call)
    return call
