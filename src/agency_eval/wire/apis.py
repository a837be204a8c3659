"""The model APIs that can be read, and telling which one a call uses."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Protocol
from urllib.parse import unquote

from agency_eval.wire import (
    anthropic,
    bedrock,
    gemini,
    media,
    ollama,
    openai_chat,
    openai_responses,
)
from agency_eval.wire.calls import ModelReply, ModelRequest
from agency_eval.wire.streams import StreamEvent, read_events


class Api(Protocol):
    """The reader of one API, which is a module of this folder. None of these raises an error."""

    def read_request(self, body: dict[str, Any], model: str) -> ModelRequest:
        """Read a request. `model` is the one that its path names, if any."""

    def is_reply(self, event: StreamEvent) -> bool:
        """Say whether a body, or an event of a stream, can only be of this API."""

    def read_reply(self, events: Iterable[StreamEvent]) -> ModelReply:
        """Read a reply, whole or streamed, as far as it goes."""


APIS: tuple[Api, ...] = (openai_chat, openai_responses, anthropic, gemini, ollama, bedrock)

# How each one's path ends. A host may put anything before that.
_PATHS: tuple[tuple[str, Api], ...] = (
    (r"(/deployments/(?P<model>[^/]+))?(/chat)?/completions", openai_chat),
    (r"/responses(/compact)?", openai_responses),
    (r"/v1/messages", anthropic),
    (r"/anthropic/models/(?!count-tokens)(?P<model>[^/:]+):(streamR|r)awPredict", anthropic),
    (r"/model/(?P<model>.*anthropic.*)/invoke(-with-response-stream)?", anthropic),
    (r"/(?P<model>[^/:]+):(streamG|g)enerateContent", gemini),
    (r"/api/(chat|generate)", ollama),
    (r"/model/(?P<model>.+)/converse(-stream)?", bedrock),
    (r"(/deployments/(?P<model>[^/]+))?/(embed(dings)?|rerank|(images|audio)/\w+)", media),
    (r"/(?P<model>[^/:]+):(embedContent|batchEmbedContents)", media),
)
_PATTERNS = [(re.compile(f"{pattern}/?$"), api) for pattern, api in _PATHS]


def api_at(target: str) -> tuple[Api, str] | None:
    """Return the API that a POST to this path calls, with the model that the path names."""
    path = unquote(target.partition("?")[0])
    for pattern, api in _PATTERNS:
        if found := pattern.search(path):
            return api, found.groupdict().get("model") or ""
    return None


def api_of(events: Iterable[StreamEvent]) -> Api | None:
    """Return the API that a reply is of, when the path doesn't tell."""
    return next((api for event in events for api in APIS if api.is_reply(event)), None)


def reply_events(content_type: str, body: bytes) -> Iterator[StreamEvent]:
    """Yield the events of a reply, in whichever way it was framed."""
    if content_type.startswith(bedrock.FRAMES):
        return bedrock.read_frames(body)
    return read_events(content_type, body)
