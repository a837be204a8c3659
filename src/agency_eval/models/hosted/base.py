"""All that the hosted judges share: the key, the endpoint, one attempt and its price."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

import msgspec

from agency_eval.core import json_text, prices
from agency_eval.core.errors import InputError
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import KEY_MARK
from agency_eval.models.hosted.failures import classify
from agency_eval.models.hosted.transport import HttpResponse, Transport
from agency_eval.models.protocol import MAX_OUTPUT_TOKENS, CallError, Reply, Request, TransientError

_CAP_OPTIONS = ("max_completion_tokens", "max_tokens", "maxOutputTokens", "num_predict")
_ABOUT_THE_SCHEMA = re.compile(
    r"response_format|json_?schema|structured.output|output_config\.format|json mode|grammar"
    r"|invalid format|requested parameters",
    re.I,
)

Ending = Literal["done", "cut off", "refused", "broken"]


class Completion(msgspec.Struct, kw_only=True):
    """A reply in no service's terms. Input tokens include cached ones; output, thinking."""

    text: str
    ending: Ending
    reason: str | None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class HostedModel(ABC):
    provider: ClassVar[str]
    price_list: ClassVar[str | None]
    key_variables: ClassVar[tuple[str, ...]]
    url_variable: ClassVar[str]
    default_url: ClassVar[str]

    def __init__(self, model: str, options: Mapping[str, Any]) -> None:
        self.name = f"{self.provider}:{model}"
        self.model = model
        self.options = dict(options)
        self.url = self.endpoint(os.environ.get(self.url_variable, "").strip() or self.default_url)
        self.host = _host(self.url, self.url_variable)
        self.identity = [self.url, self.options]
        caps = [self.options[name] for name in _CAP_OPTIONS if name in self.options]
        self.max_output_tokens = caps[0] if caps and isinstance(caps[0], int) else MAX_OUTPUT_TOKENS
        self._key_variable = self.key_variable() or self.key_variables[0]
        self._key = os.environ.get(self._key_variable, "").strip()
        if not self._key and self.needs_key():
            raise InputError(f"{self.name} needs a key. Set {self._key_variable}.")
        if not re.fullmatch("[ -~]*", self._key):
            raise InputError(
                f"{self._key_variable} holds a character that no key has. Set it again."
            )
        self._structured = True
        self._transport: Transport | None = None

    @classmethod
    def key_variable(cls) -> str | None:
        return next((name for name in cls.key_variables if os.environ.get(name, "").strip()), None)

    def endpoint(self, url: str) -> str:
        return url.rstrip("/")

    def needs_key(self) -> bool:
        return self.url == self.default_url

    @abstractmethod
    def connect(self, key: str) -> Transport: ...

    @abstractmethod
    def write(self, request: Request) -> tuple[str, dict[str, Any]]:
        """Return the path to post to, and the body."""

    @abstractmethod
    def read(self, body: bytes) -> Completion:
        """Parse a reply, or raise ValueError if `body` is not this service's."""

    def adapt(self, complaint: str) -> bool:
        """Change how requests are written to suit a server's complaint, if that can help."""
        return False

    def price(self, input_tokens: int, output_tokens: int, **cached: int) -> float | None:
        return prices.cost_usd(
            self.model,
            self.price_list,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            **cached,
        )

    async def reply(self, request: Request) -> Reply:
        structured = self._structured and request.schema is not None
        path, body = self.write(request if structured else _asking_for_plain_json(request))
        self._transport = self._transport or self.connect(self._key)
        try:
            response = await self._transport.post(path, json_text.encode(body))
        except ConnectionError as error:
            cause = one_line(self._without_key(str(error)))
            raise TransientError(f"no answer from {self.host} ({cause})") from None
        try:
            completion = self.read(response.body) if response.status == 200 else None
        except ValueError:
            completion = None
        if completion is None:
            raise self._failure(response, structured)
        return self._finish(completion)

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()
            self._transport = None

    def _failure(self, response: HttpResponse, structured: bool) -> Exception:
        text = self._without_key(response.body[:20_000].decode(errors="replace"))
        if response.status == 200:
            # A gateway can wrap an error, with its own status, in a success.
            code = re.search(r'"code":\s*([45]\d\d)\b', text)
            response = HttpResponse(int(code[1]) if code else 502, response.headers, b"")
        if response.status in (400, 404, 422, 501):
            if structured and _ABOUT_THE_SCHEMA.search(text):
                self._structured = False
                return TransientError("the server takes no schema", wait=0)
            if self.adapt(text):
                return TransientError(one_line(text), wait=0)
        return classify(response, text, self.name, self._key_variable)

    def _finish(self, completion: Completion) -> Reply:
        used_in, used_out, cost = completion.input_tokens, completion.output_tokens, None
        if used_in is not None and used_out is not None:
            cost = self.price(
                used_in,
                used_out,
                cache_read_tokens=completion.cache_read_tokens,
                cache_write_tokens=completion.cache_write_tokens,
            )
        reply = Reply(self._without_key(completion.text), used_in, used_out, cost)
        if completion.ending == "done":
            return reply
        reason = one_line(self._without_key(completion.reason or "no reason given"))
        if completion.ending == "refused":
            raise CallError(f"the judge refused ({reason})", paid=reply)
        raise TransientError(f"the reply was {completion.ending} ({reason})", paid=reply, wait=0)

    def _without_key(self, text: str) -> str:
        # A shorter key is a placeholder for a local server, and may be an ordinary word.
        return text.replace(self._key, KEY_MARK) if len(self._key) > 6 else text


def _asking_for_plain_json(request: Request) -> Request:
    if request.schema is None:
        return request
    schema = json_text.encode(request.schema).decode()
    system = f"{request.system}\n\nReply with only a JSON object that fits this schema: {schema}"
    return msgspec.structs.replace(request, system=system, schema=None)


def _host(url: str, variable: str) -> str:
    """The part of a URL that is safe to show."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
    except ValueError:
        pass
    raise InputError(f"{variable} is not an http or https URL. Set it to the service's address.")
