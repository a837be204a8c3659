"""One reader of chat messages: OpenAI's chat and Responses, Anthropic, Bedrock, Gemini, Inspect."""

from collections.abc import Iterator
from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.content import Content, Named, Text, text_of
from agency_eval.core.messages import one_line, warn
from agency_eval.records.fields import member
from agency_eval.wire.parts import media_in_part

REDACTED = "__REDACTED__"
_ROLES = {
    "model": "assistant",
    "ai": "assistant",
    "gpt": "assistant",
    "human": "user",
    "observation": "tool",
}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_SILENT = ("reasoning", "thinking", "redacted_thinking", "reasoningContent", "cachePoint")
_CALLS = ("toolUse", "functionCall", "function_call")
_RESULTS = ("toolResult", "functionResponse", "function_response")


class Said(msgspec.Struct):
    """What the user, the assistant or the system said."""

    role: str
    parts: Content | None
    """None if it was redacted."""

    @property
    def text(self) -> str | None:
        return None if self.parts is None else text_of(self.parts)


class Called(msgspec.Struct):
    id: str | None
    name: str
    args: Any


class Returned(msgspec.Struct):
    """A tool's result, which names its call by id or by name."""

    id: str | None
    name: str | None
    content: Any
    is_error: bool = False


Entry = Said | Called | Returned


def are_messages(value: Any) -> bool:
    """Say whether a value is a list of messages, in any of the forms."""
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return False
    return any(_role(item) for item in value)


def _role(message: Any) -> str | None:
    """Return who a message is from, or None for an item of the Responses API that stands alone."""
    kind = member(message, "type")
    roles = (
        member(message, "role"),
        member(message, "value") is not None and member(message, "from"),
        kind in ("human", "ai", "system", "tool") and kind,
        member(message, "parts") and "user",
    )
    role = next((role for role in roles if isinstance(role, str)), None)
    return role and _ROLES.get(role, role)


def read_messages(messages: list[Any], *, warns: bool = True) -> list[Entry]:
    """List what was said, called and returned, in order. Thinking is left out.

    A part that can't be read is only named, with a warning if `warns`.
    """
    entries: list[Entry] = []
    for message in messages:
        start = len(entries)
        for entry in _entries(message):
            if warns and isinstance(entry, Said):
                _warn_of_named_parts(entry)
            last = entries[-1] if len(entries) > start else None
            if isinstance(entry, Said) and isinstance(last, Said) and last.parts and entry.parts:
                last.parts += entry.parts
            else:
                entries.append(entry)
    return entries


def _warn_of_named_parts(said: Said) -> None:
    for part in said.parts or ():
        if isinstance(part, Named):
            kind = one_line(part.kind, 40)
            warn(f"a part of the kind {kind!r} can't be read, and stands as a mark.")


def _entries(message: Any) -> Iterator[Entry]:
    role = _role(message)
    if not role:
        yield from _part("assistant", message)
        return
    if isinstance(message.get("data"), dict):  # LangChain wraps each message.
        message = message["data"]
    content = _first(message, "content", "parts", "value")
    parts = _as_list(content)
    if role == "function_call":
        yield read_call(json_text.structure_in(content))
    elif role in ("tool", "function") and not _holds_results(content):
        error = message.get("error")
        content = member(error, "message") or error or _flattened(content)
        yield Returned(_id(message), _name(message), content, has_failed(message))
    else:
        for part in parts:
            yield from _part(role, part)
        yield from _beside_the_content(role, message)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _holds_results(content: Any) -> bool:
    return isinstance(content, list) and any(map(_is_a_result, content))


def _beside_the_content(role: str, message: dict[str, Any]) -> Iterator[Entry]:
    """Yield the images, the refusal and the calls that a message has in fields of their own."""
    for image in _as_list(message.get("images")):
        yield _named_part(role, "image", {"type": "image", "image": image})
    refusal = message.get("refusal")
    if isinstance(refusal, str) and refusal:
        yield Said(role, [Text(refusal)])
    calls = message.get("tool_calls") or [message.get("function_call")]
    yield from (read_call(call) for call in _as_list(calls) if call)


def _part(role: str, part: Any) -> Iterator[Entry]:
    if not isinstance(part, dict):
        yield from _text_part(role, json_text.as_text(part))
        return
    kind = _kind(part)
    body = part if "type" in part else part.get(kind)
    if kind in _SILENT or part.get("thought"):
        return
    if kind in _TEXTS:
        yield from _part(role, _first(part, "text", "refusal", "content") or "")
    elif _is_a_result(part):
        content = _flattened(_first(body, "content", "output", "response", "result"))
        yield Returned(_id(body), _name(body), content, has_failed(body) or has_failed(content))
    elif kind in _CALLS or kind.endswith(("_call", "tool_use")):
        yield from _call_part(kind, part, body)
    else:
        yield _named_part(role, kind, part)


def _text_part(role: str, text: str) -> Iterator[Said]:
    if text.strip() == REDACTED:
        yield Said(role, None)
    elif text:
        yield Said(role, [Text(text)])


def _call_part(kind: str, part: dict[str, Any], body: Any) -> Iterator[Entry]:
    """Yield a call, and also its result if the service ran the tool itself."""
    call = read_call(body, kind.removesuffix("_call"))
    yield call
    is_hosted = kind.endswith("_call") and "call_id" not in part and kind not in _CALLS
    if is_hosted and (part.get("status") or "output" in part):
        result = _first(part, "error", "output", "results", "outputs", "status")
        yield Returned(call.id, call.name, result, has_failed(part))


def _named_part(role: str, kind: str, part: dict[str, Any]) -> Said:
    if role == "assistant" and "id" in part:  # An item of the Responses API, and so no answer.
        role = "system"
    return Said(role, [media_in_part(part) or Named(kind)])


def _kind(part: dict[str, Any]) -> str:
    known = (key for key in (*_TEXTS, *_SILENT, *_CALLS, *_RESULTS) if part.get(key) is not None)
    return str(part.get("type") or next(known, next(iter(part), "text"))).replace("-", "_")


def _is_a_result(part: Any) -> bool:
    kind = _kind(part) if isinstance(part, dict) else ""
    return kind in _RESULTS or kind.endswith(("_call_output", "tool_result"))


def has_failed(outcome: Any) -> bool:
    """Say whether a call or its result is marked as a failure."""
    is_marked = any(member(outcome, key) for key in ("error", "is_error", "isError"))
    kind = str(member(outcome, "type"))
    return is_marked or member(outcome, "status") in ("error", "failed") or kind.endswith("_error")


def read_call(call: Any, default_name: str = "tool") -> Called:
    """Read a call of a tool, in any of the forms, or as only its name."""
    if not isinstance(call, dict):
        return Called(None, json_text.as_text(call), None)
    inner = next((call[k] for k in ("function", "custom") if isinstance(call.get(k), dict)), call)
    keys = (
        "arguments",
        "input",
        "args",
        "inputParameters",
        "input_parameters",
        "tool_input",
        "parameters",
        "action",
        "queries",
    )
    return Called(
        _id(call), _name(inner) or default_name, json_text.structure_in(_first(inner, *keys))
    )


def _flattened(content: Any) -> Any:
    """Turn a result that is a list of text parts into its text."""
    if not (isinstance(content, list) and content):
        return content
    values = [_first(part, "text", "json") for part in content]
    if None in values:
        return content
    return values[0] if len(values) == 1 else "".join(map(json_text.as_text, values))


def _id(item: Any) -> str | None:
    found = _first(item, "tool_call_id", "call_id", "tool_use_id", "toolUseId", "toolCallId", "id")
    return None if found in (None, "") else json_text.as_text(found)


def _name(item: Any) -> str | None:
    found = _first(item, "name", "function", "tool", "tool_name", "toolName")
    return found if isinstance(found, str) else None


def _first(item: Any, *keys: str) -> Any:
    return next((value for key in keys if (value := member(item, key)) is not None), None)
