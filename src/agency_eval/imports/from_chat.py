"""One result from each chat, or from each request with its response."""

import itertools
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.columns import field_at
from agency_eval.imports.histories import split_history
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
    request_length: int = 0
    """How many of the messages came before those."""


def chat_in(row: dict[str, Any]) -> Chat | None:
    """Find a row's messages, in a list of them or in a request and its response."""
    request = next((row[key] for key in _REQUESTS if isinstance(row.get(key), dict)), row)
    lists = (json_text.structure_in(field_at(request, key)) for key in (*CHAT_FIELDS, "input"))
    asked: list[Any] = next(filter(are_messages, lists), [])
    replies = [reply for path in _REPLIES if isinstance(reply := field_at(row, path), dict)]
    for reply in (*replies, row):
        if answered := _messages_of_reply(reply):
            asked = asked or [_plain_prompt(request)]
            return Chat(
                asked + answered, request | reply, has_reply=True, request_length=len(asked)
            )
    return Chat(asked, request) if asked else None


def _messages_of_reply(reply: dict[str, Any]) -> list[Any]:
    for found in (*(field_at(reply, path) for path in _IN_A_REPLY), reply):
        messages = found if isinstance(found, list) else [found]
        if _are_replies(messages):
            return messages
    return []


def _plain_prompt(request: dict[str, Any]) -> dict[str, Any]:
    """Make the user's message of a request that has only a text."""
    text = fields.text(request.get("input")) or fields.text(request.get("prompt")) or None
    return {"role": "user", "content": text}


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


def from_chat(place: str, messages: list[Any], about: dict[str, Any], given: int = 0) -> Imported:
    """Read a chat. Its task is the first user message, and its output the last answer.

    What the assistant says as it calls a tool is no answer. `about` may give its model and tools.
    The first `given` messages were sent to the agent. If they hold a history, that is the task.
    """
    history, entries = split_history(read_messages(messages[:given]))
    entries += read_messages(messages[given:])
    asked = [e.text for e in entries if isinstance(e, Said) and e.role == "user" and e.text]
    spoken = _assistants_texts(entries)
    answers = [text for text, is_preamble in spoken if not is_preamble]
    has_turns = max(len(asked), len(spoken)) > 1
    task: Any = asked[0] if asked else None
    if history:
        task = [*history, {"role": "user", "content": task}]
    return Imported(
        place=place,
        task=task,
        turns=asked[1:],
        is_open_ended=bool(history or asked[1:]),
        output=answers[-1] if answers and answers[-1] is not None else UNSET,
        events=_events(entries, about, has_turns=has_turns),
    )


def ends_with_the_user(messages: list[Any]) -> bool:
    """Say whether a chat still waits for its reply."""
    last = read_messages(messages[-1:], warns=False)
    return any(isinstance(entry, Said) and entry.role == "user" for entry in last)


def _assistants_texts(entries: list[Entry]) -> list[tuple[str | None, bool]]:
    """List what the assistant said, each with whether a call of a tool follows it."""
    return [
        (entry.text, isinstance(following, Called))
        for entry, following in itertools.pairwise([*entries, None])
        if isinstance(entry, Said) and entry.role == "assistant"
    ]


def tool_events(span_id: str, call: Called, result: Returned) -> list[EventParts]:
    """Make the events of a call that has a result."""
    named = {"toolName": call.name, "args": call.args, "threadId": TOP_THREAD}
    end = {"type": "toolCall", **named, "output": result.content}
    if result.is_error:
        end = error_event(json_text.as_text(result.content), "toolError")
    return [(span_id, None, {"type": "toolCallStart", **named}), (span_id, None, end)]


def _events(entries: list[Entry], about: dict[str, Any], *, has_turns: bool) -> list[EventParts]:
    """Make the events that the agent would have recorded: its turns, and its calls."""
    llm_call = _llm_call_fields(about)
    events: list[EventParts] = []
    new_messages: list[dict[str, Any]] = []  # The whole history would grow with its square.
    unanswered: list[Called] = []
    reply: dict[str, Any] | None = None

    def start_reply(span_id: str, text: str | None) -> dict[str, Any]:
        completion: dict[str, Any] = {"output": text, "toolCalls": []}
        data = llm_call | {"messages": new_messages.copy(), "completion": completion}
        events.append((span_id, None, data))
        new_messages.clear()
        return completion

    for index, entry in enumerate(entries):
        span_id = f"m{index}"
        if has_turns and isinstance(entry, Said) and entry.role in ("user", "assistant"):
            events.append(turn_event(entry.role, entry.text or "[redacted]"))
        match entry:
            case Said(role="assistant"):
                reply = start_reply(span_id, entry.text)
            case Said():
                reply = None
                new_messages.append({"role": entry.role, "content": entry.text})
            case Called():
                reply = reply or start_reply(span_id, None)
                reply["toolCalls"].append({"name": entry.name, "arguments": entry.args})
                unanswered.append(entry)
            case Returned():
                reply = None
                events += tool_events(span_id, _call_of(entry, unanswered), entry)
    return events


def _llm_call_fields(about: dict[str, Any]) -> dict[str, Any]:
    """Return what the events of all of a chat's model calls share."""
    tools = about.get("tools") or about.get("functions")
    if not isinstance(tools, list):
        tools = []
    definitions = (fields.member(tool, "function") or tool for tool in tools)
    return {
        "type": "promptCompletion",
        "model": fields.text(about.get("model")),
        "tools": [{"name": fields.member(definition, "name")} for definition in definitions],
        "threadId": TOP_THREAD,
    }


def _call_of(result: Returned, unanswered: list[Called]) -> Called:
    """Take the call that a result answers: by its id, else by its name, else the oldest."""
    by_id = (call for call in unanswered if result.id and call.id == result.id)
    by_name = (call for call in unanswered if result.name in (None, call.name))
    if (call := next(itertools.chain(by_id, by_name), None)) is None:
        return Called(None, result.name or "tool", None)
    unanswered.remove(call)
    return call
