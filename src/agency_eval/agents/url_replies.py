"""Reading an HTTP agent's reply, whole or streamed."""

import re
import time
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from agency_eval.agents.protocol import AgentFailed, Response
from agency_eval.core import json_text
from agency_eval.core.columns import value_at
from agency_eval.core.limits import MAX_REPLY_BYTES, MEGABYTE
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import without_secrets
from agency_eval.records import fields
from agency_eval.traces.values import joined_chunks
from agency_eval.wire import streams
from agency_eval.wire.apis import api_of
from agency_eval.wire.calls import ModelReply, completion_of, fault_in

if TYPE_CHECKING:
    from http.client import HTTPResponse


def read_response(
    reply: "HTTPResponse", deadline: float, path: str | None, *, is_chat: bool
) -> Response:
    """Read a reply to its end, and find the answer in it.

    `path` says where that is, in the body or in each event of a stream. Without one, a reply in
    a model API's form is read as such, and any other is the answer as it stands, unless `is_chat`.
    """
    body, kind = _body(reply, deadline), reply.headers.get_content_type()
    text, is_stream = body.decode(errors="replace"), streams.is_stream(kind)
    is_parsed = is_stream or path or is_chat or "json" in kind
    events = list(streams.read_events(kind, body)) if is_parsed else [streams.StreamEvent(text)]
    for event in events:
        if (is_stream or is_chat) and (fault := fault_in(event)):
            raise AgentFailed(f"the reply holds an error: {_excerpt(fault.message)}")
    if api := api_of(events):
        model_reply = api.read_reply(events)
        _require_whole(model_reply)
        if path is None:
            return _from_model(model_reply)
    parts = [event.data for event in events if not (is_stream and event.data == streams.DONE)]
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


def _body(reply: "HTTPResponse", deadline: float) -> bytes:
    body = bytearray()
    while data := reply.read1(2**16):
        body += data
        if time.monotonic() > deadline:
            raise TimeoutError
        if len(body) > MAX_REPLY_BYTES:
            raise AgentFailed(f"the reply is over {MAX_REPLY_BYTES // MEGABYTE} MB")
    if reply.length:
        raise ConnectionError(f"{reply.length:,} bytes never came")
    return bytes(body)


def _require_whole(reply: ModelReply) -> None:
    if reply.fault:
        raise AgentFailed(f"the reply holds an error: {_excerpt(reply.fault.message)}")
    if not reply.is_whole:
        raise AgentFailed("the reply broke off before its end")


def _from_model(reply: ModelReply) -> Response:
    """Take the answer from a reply in a model API's form, with any tool calls and the usage."""
    answer = reply.text or (UNSET if reply.tool_calls else "")
    if not (reply.usage or reply.tool_calls):
        return Response(answer)
    model = reply.model or ""
    return Response(answer, events=[completion_of(reply, model, reply.cost_usd(model))])


def _excerpt(value: Any) -> str:
    return one_line(without_secrets(json_text.as_text(value)[:20_000]), 200)
