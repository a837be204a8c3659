"""Ollama's own chat route. Its OpenAI route can't set the context, and cuts prompts silently."""

from typing import Any
from urllib.parse import urlsplit

import msgspec

from agency_eval.core import json_text
from agency_eval.models.hosted.base import Completion, Ending, HostedModel
from agency_eval.models.hosted.transport import PlainTransport
from agency_eval.models.protocol import MAX_OUTPUT_TOKENS, Request

_ENDINGS: dict[str | None, Ending] = {"stop": "done", "length": "cut off"}
_REQUEST_OPTIONS = ("think", "keep_alive")


class _Message(msgspec.Struct):
    content: str = ""


class _Body(msgspec.Struct):
    message: _Message
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None


class Ollama(HostedModel):
    provider = "ollama"
    price_list = None
    key_variables = ("OLLAMA_API_KEY",)
    url_variable = "OLLAMA_HOST"
    default_url = "http://localhost:11434"
    _context = 8192

    def endpoint(self, url: str) -> str:
        if "://" not in url:  # OLLAMA_HOST is often just a host, or a host and a port.
            has_port = ":" in url.rpartition("]")[2]
            url = f"http://{url}" if has_port else f"http://{url}:11434"
        return url.rstrip("/")

    def needs_key(self) -> bool:
        return False

    def price(self, input_tokens: int, output_tokens: int, **cached: int) -> float | None:
        is_cloud = self.model.endswith("cloud") or urlsplit(self.url).hostname == "ollama.com"
        return None if is_cloud else 0.0

    def connect(self, key: str) -> PlainTransport:
        return PlainTransport(self.url, {"Authorization": f"Bearer {key}"} if key else {})

    def write(self, request: Request) -> tuple[str, dict[str, Any]]:
        # It only grows, since Ollama reloads the model at each change.
        size = sum(len(message["content"].encode()) for message in request.messages)
        while self._context < size // 2 + self.max_output_tokens:
            self._context *= 2
        options = {"num_ctx": self._context, "num_predict": MAX_OUTPUT_TOKENS, **self.options}
        body = {
            "model": self.model,
            "messages": request.messages,
            "stream": False,
            "truncate": False,
            "shift": False,
            **{name: options.pop(name) for name in _REQUEST_OPTIONS if name in options},
            "options": options,
        }
        return "/api/chat", body | ({"format": request.schema} if request.schema else {})

    def read(self, body: bytes) -> Completion:
        reply = json_text.decode_as(body, _Body)
        return Completion(
            text=reply.message.content,
            ending=_ENDINGS.get(reply.done_reason, "broken"),
            reason=reply.done_reason,
            input_tokens=reply.prompt_eval_count,
            output_tokens=reply.eval_count,
        )
