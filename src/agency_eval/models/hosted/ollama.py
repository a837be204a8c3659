"""Ollama's own chat route. Its OpenAI route can't set the context, and cuts prompts silently."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

import msgspec

from agency_eval.core import json_text
from agency_eval.models.hosted.base import Completion, Ending, HostedModel
from agency_eval.models.hosted.connection import Connection
from agency_eval.models.hosted.transport import PlainTransport
from agency_eval.models.protocol import Request
from agency_eval.models.sight import Exhibit

_ENDINGS: dict[str | None, Ending] = {None: "done", "stop": "done", "length": "cut off"}
_REQUEST_OPTIONS = ("think", "keep_alive")


class _Message(msgspec.Struct):
    content: str = ""


class _Body(msgspec.Struct):
    message: _Message
    done: bool = True
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None


class Ollama(HostedModel):
    provider = "ollama"
    price_list = None
    key_variables = ("OLLAMA_API_KEY",)
    url_variable = "OLLAMA_HOST"
    default_url = "http://localhost:11434"
    cap_option = "num_predict"
    sees = ("image",)
    _context = 8192

    @property
    def max_concurrency(self) -> int | None:
        """Send no more calls than Ollama serves at once, as the rest time out in its queue."""
        if self._is_cloud():
            return None
        parallel = os.environ.get("OLLAMA_NUM_PARALLEL", "").strip()
        return max(1, int(parallel)) if parallel.isdecimal() else 1

    def endpoint(self, url: str) -> str:
        """Read OLLAMA_HOST as Ollama does: the scheme, the host and the port are all optional."""
        scheme, _, rest = url.strip("\"' ").rpartition("://")
        place, slash, path = rest.partition("/")
        if not scheme and place in ("ollama.com", "ollama.com:443"):
            scheme = "https"
        if place.count(":") > 1 and "[" not in place and "@" not in place:  # A bare IPv6 address.
            place = f"[{place}]"
        if not place or place.startswith(":"):
            place = f"127.0.0.1{place}"
        if not scheme and not re.search(r":[^\]@]+$", place):
            place = f"{place.rstrip(':')}:11434"
        return f"{scheme or 'http'}://{place}{slash}{path}".rstrip("/")

    def needs_key(self) -> bool:
        return False

    def list_price(
        self, model: str, tier: str | None, input_tokens: int, output_tokens: int, **cached: int
    ) -> float | None:
        return None if self._is_cloud() else 0.0

    def _is_cloud(self) -> bool:
        return self.model.endswith("cloud") or urlsplit(self.url).hostname == "ollama.com"

    def connect(self, connection: Connection, key: str) -> PlainTransport:
        return PlainTransport(connection, {"Authorization": f"Bearer {key}"} if key else {})

    def write(self, request: Request) -> tuple[str, dict[str, Any]]:
        # It only grows, since Ollama reloads the model at each change.
        size = sum(len(message["content"].encode()) for message in request.messages)
        tokens = size // 2 + sum(exhibit.tokens for exhibit in request.exhibits)
        while self._context < tokens + (request.max_output_tokens or self.max_output_tokens):
            self._context *= 2
        options = {"num_ctx": self._context, **self.cap(request), **self.options}
        body = {
            "model": self.model,
            "messages": [*request.messages, *map(_image_message, request.exhibits)],
            "stream": False,
            "truncate": False,
            "shift": False,
            **{name: options.pop(name) for name in _REQUEST_OPTIONS if name in options},
            "options": options,
        }
        if request.schema:
            body["format"] = request.schema
        return self.url_of("/api/chat"), body

    def read(self, body: bytes) -> Completion:
        reply = json_text.decode_as(body, _Body)
        return Completion(
            text=reply.message.content,
            ending=_ENDINGS.get(reply.done_reason, "broken") if reply.done else "broken",
            reason=reply.done_reason,
            input_tokens=reply.prompt_eval_count,
            output_tokens=reply.eval_count,
        )


def _image_message(exhibit: Exhibit) -> dict[str, Any]:
    """Give an image a message of its own, as one message has no place for several captions."""
    return {"role": "user", "content": exhibit.caption, "images": [exhibit.media.base64]}
