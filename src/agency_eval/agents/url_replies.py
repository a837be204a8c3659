"""Reading an HTTP agent's reply, whole or streamed."""

import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from agency_eval.agents.protocol import AgentFailed, Response
from agency_eval.core import json_text
from agency_eval.core.columns import value_at
from agency_eval.core.limits import MAX_REPLY_BYTES, MEGABYTE
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import without_secrets
from agency_eval.records import fields
from agency_eval.traces.recording import completion_event
from agency_eval.traces.values import joined_chunks

if TYPE_CHECKING:
    from http.client import HTTPResponse

_LINE_TYPES = ("application/x-ndjson", "application/jsonl", "application/x-jsonlines")


def read_response(
    reply: "HTTPResponse", deadline: float, path: str | None, *, is_chat: bool
) -> Response:
    """Read a reply to its end, and find the answer in it.

    `path` says where that is, in the body or in each event of a stream. Without one, a reply in
    OpenAI's form is read as such, and any other is the answer as it stands, unless `is_chat`.
    """
    text, kind = _body(reply, deadline), reply.headers.get_content_type()
    if kind == "text/event-stream":
        parts = list(_events(text))
    elif kind in _LINE_TYPES:
        parts = [json_text.parsed(line) for line in text.split("\n") if line.strip()]
    else:
        parts = [json_text.parsed(text) if path or is_chat or "json" in kind else text]
    is_stream = kind in ("text/event-stream", *_LINE_TYPES)
    for part in parts:
        if (is_stream or is_chat) and fields.member(part, "error"):
            raise AgentFailed(f"the reply holds an error: {_excerpt(part['error'])}")
    if path is None and any(isinstance(fields.member(part, "choices"), list) for part in parts):
        return _from_chat(parts)
    if path is None and not is_stream and not (is_chat and isinstance(parts[0], dict)):
        return Response(UNSET if parts[0] in (None, "") else parts[0])
    dotted = ".".join(re.findall(r"[^.\[\]]+", (path or "").removeprefix("$")))  # From $.a[0].b.
    found = [
        (value_at(part, dotted) if dotted else part) if path else fields.text(part) or UNSET
        for part in parts
    ]
    if not (values := [value for value in found if value is not UNSET]):
        raise AgentFailed(
            f"the reply has nothing at {path or 'choices.0.message.content'}: {_excerpt(text)}\n"
            "Say where the answer is with --agent-output PATH."
        )
    answer = joined_chunks([value for value in values if value is not None])
    return Response(UNSET if answer is None else answer)


def _body(reply: "HTTPResponse", deadline: float) -> str:
    body = bytearray()
    while data := reply.read1(2**16):
        body += data
        if time.monotonic() > deadline:
            raise TimeoutError
        if len(body) > MAX_REPLY_BYTES:
            raise AgentFailed(f"the reply is over {MAX_REPLY_BYTES // MEGABYTE} MB")
    if reply.length:
        raise ConnectionError(f"{reply.length:,} bytes never came")
    return body.decode(errors="replace")


def _events(text: str) -> Iterator[Any]:
    """Yield the data of each server-sent event."""
    for event in re.split(r"\n\n+", re.sub(r"\r\n?", "\n", text)):
        lines = re.findall(r"^data: ?(.*)", event, re.M)
        data = "\n".join(lines)
        if re.search(r"^event: ?error$", event, re.M):
            yield {"error": data or "no cause given"}
        elif lines and data != "[DONE]":
            # A chunk of plain text such as "42" stays text.
            yield json_text.parsed(data) if data.startswith(("{", '"')) else data


def _from_chat(parts: list[Any]) -> Response:
    """Join OpenAI's completion, or its chunks, with any tool calls and the usage."""
    texts: list[str] = []
    calls: dict[Any, dict[str, str]] = {}
    usage = model = None
    for part in parts:
        usage = fields.member(part, "usage") or usage
        model = fields.text(fields.member(part, "model")) or model
        message = value_at(part, "choices.0.message") or value_at(part, "choices.0.delta")
        for key in ("content", "refusal"):
            if (content := fields.member(message, key)) is not None:
                texts.append(fields.message_text(content))
        requests = fields.member(message, "tool_calls")
        for number, request in enumerate(requests if isinstance(requests, list) else ()):
            index = fields.number(fields.member(request, "index"))
            call = calls.setdefault(
                number if index is None else index, {"name": "", "arguments": ""}
            )
            for key in call:
                call[key] += json_text.as_text(value_at(request, f"function.{key}") or "")
    answer = "".join(texts) if any(texts) or (texts and not calls) else None
    response = Response(UNSET if answer is None else answer)
    if usage or calls:
        tokens = [
            fields.number(fields.member(usage, f"{x}_tokens")) for x in ("prompt", "completion")
        ]
        event = completion_event(
            model or "",
            [],
            None,
            tool_calls=list(calls.values()),
            input_tokens=None if tokens[0] is None else int(tokens[0]),
            output_tokens=None if tokens[1] is None else int(tokens[1]),
            cost_usd=fields.number(fields.member(usage, "cost")),
        )
        response.events = [event]
    return response


def _excerpt(value: Any) -> str:
    return one_line(without_secrets(json_text.as_text(value)[:20_000]), 200)
