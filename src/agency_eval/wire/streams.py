"""Splitting a body into its events: server-sent events, JSON Lines, or one whole value."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from agency_eval.core import json_text

SERVER_SENT = "text/event-stream"
JSON_LINES = ("application/x-ndjson", "application/jsonl", "application/x-jsonlines")
DONE = "[DONE]"
"""The data with which OpenAI's chat, and those who copy it, end a stream."""


class StreamEvent(msgspec.Struct, gc=False):
    """One event of a stream, or a whole body."""

    data: Any
    """Its JSON, or its text if it is not JSON."""
    name: str | None = None
    """What a server-sent event's `event:` line calls it."""


def is_stream(content_type: str) -> bool:
    return _media_type(content_type) in (SERVER_SENT, *JSON_LINES)


def read_events(content_type: str, body: bytes) -> Iterator[StreamEvent]:
    """Yield the events of a stream. Any other body is one event."""
    kind = _media_type(content_type)
    # Some servers send their events with no type, or as plain text.
    if kind == SERVER_SENT or body.startswith((b"data:", b"event:")):
        yield from server_sent_events(_lines(body))
    elif kind in JSON_LINES:
        yield from (StreamEvent(json_text.parsed(line)) for line in _lines(body) if line.strip())
    else:
        yield StreamEvent(json_text.parsed(body.decode("utf-8-sig", errors="replace")))


def server_sent_events(lines: Iterable[str]) -> Iterator[StreamEvent]:
    """Yield the events in these lines, which have no line ends.

    A last event counts without the blank line after it, as servers often leave that out.
    """
    name: str | None = None
    data: list[str] = []
    for line in lines:
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.removeprefix(" ")
        elif not line:
            if data or name:
                yield _event(name, data)
            name, data = None, []
    if data or name:
        yield _event(name, data)


def _event(name: str | None, lines: list[str]) -> StreamEvent:
    text = "\n".join(lines)
    # A chunk of plain text such as "42" stays text.
    is_json = text.startswith(("{", "[", '"'))
    return StreamEvent(json_text.parsed(text) if is_json else text, name)


def _lines(body: bytes) -> Iterator[str]:
    for line in io.TextIOWrapper(io.BytesIO(body), "utf-8-sig", errors="replace"):
        yield line.removesuffix("\n")


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()
