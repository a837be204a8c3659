"""All that the hosted judges share: the key, the endpoint, one attempt and its price."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

import msgspec

from agency_eval.core import json_text, prices
from agency_eval.core.errors import InputError
from agency_eval.core.media import Media
from agency_eval.core.messages import notice, one_line
from agency_eval.core.secrets import KEY_MARK, without_secrets
from agency_eval.models.hosted import failures
from agency_eval.models.hosted.connection import Connection, HttpResponse
from agency_eval.models.hosted.transport import Transport
from agency_eval.models.protocol import (
    MAX_OUTPUT_TOKENS,
    CallError,
    CutOffError,
    RejectedError,
    Reply,
    Request,
    StopError,
    TransientError,
)
from agency_eval.models.sight import Limits

_CAP_OPTIONS = (
    "max_completion_tokens",
    "max_tokens",
    "maxOutputTokens",
    "max_output_tokens",
    "num_predict",
)

Ending = Literal["done", "cut off", "out of context", "refused", "broken", "account disabled"]


class Completion(msgspec.Struct, kw_only=True):
    """A reply in no service's terms. Input tokens include cached ones; output, thinking."""

    text: str
    ending: Ending
    reason: str | None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    model: str | None = None
    """The model that answered, the tier that served it and its cost, where the reply says."""
    tier: str | None = None
    cost_usd: float | None = None


class HostedModel(ABC):
    provider: ClassVar[str]
    price_list: ClassVar[str | None]
    """Whose prices apply, unless the endpoint is another known company's."""
    key_variables: ClassVar[tuple[str, ...]]
    url_variable: ClassVar[str]
    default_url: str
    authority_file: str | None = None
    """Certificates to trust, that the provider's own settings name."""
    cap_option: str
    """The service's name for the most tokens that a reply may have."""
    sees: tuple[str, ...] = ("image", "pdf")
    media_limits = Limits()

    def __init__(self, model: str, options: Mapping[str, Any]) -> None:
        self.name = f"{self.provider}:{model}"
        self.model = model
        self.options = dict(options)
        if options.get("stream"):
            raise InputError("--judge-option stream: a judge's reply is read whole. Remove it.")
        self.url = self.endpoint(os.environ.get(self.url_variable, "").strip() or self.default_url)
        self.host = _host(self.url, self.url_variable)
        self.identity = [self.url, self.options]
        self.users_cap_option = next((name for name in _CAP_OPTIONS if name in options), None)
        cap = self.options.get(self.users_cap_option or "")
        self.max_output_tokens = cap if isinstance(cap, int) and cap > 0 else MAX_OUTPUT_TOKENS
        self._key_variable = self.key_variable() or next(iter(self.key_variables), "")
        self._key = os.environ.get(self._key_variable, "").strip()
        if not self._key and self.needs_key():
            raise InputError(f"{self.name} needs a key. Set {self._key_variable}.")
        if not re.fullmatch("[ -~]*", self._key):
            raise InputError(
                f"{self._key_variable} holds a character that no key has. Set it again."
            )
        self._structured = True
        self._connection: Connection | None = None
        self._transport: Transport | None = None

    @classmethod
    def key_variable(cls) -> str | None:
        return next((name for name in cls.key_variables if os.environ.get(name, "").strip()), None)

    def endpoint(self, url: str) -> str:
        """Turn the value of `url_variable` into the URL that paths are added to."""
        return url.rstrip("/")

    def needs_key(self) -> bool:
        return self.url == self.default_url

    def credentials(self) -> str:
        """Name what the user should check when the service turns the key down."""
        return self._key_variable

    @abstractmethod
    def connect(self, connection: Connection, key: str) -> Transport: ...

    @abstractmethod
    def write(self, request: Request) -> tuple[str, dict[str, Any]]:
        """Return the URL to post to, and the body."""

    @abstractmethod
    def read(self, body: bytes) -> Completion:
        """Parse a reply, or raise ValueError if `body` is none."""

    def read_failed(self, body: bytes) -> Completion | None:
        """Parse an error that is really about the reply that the model wrote, if it is one."""
        return None

    def adapt(self, complaint: str, sent: Mapping[str, Any]) -> bool:
        """Change how requests are written to suit a complaint about `sent`, if that can help."""
        return False

    def classify(self, response: HttpResponse, text: str) -> Exception:
        """Turn a failed response into the error to raise. `text` is its body, without keys."""
        return failures.classify(response, text, self.name, self.credentials())

    def url_of(self, path: str) -> str:
        base, mark, query = self.url.partition("?")
        return base.rstrip("/") + path + mark + query

    def cap(self, request: Request) -> dict[str, int]:
        """Return the field that caps a reply's tokens, unless the user's options have one."""
        if self.users_cap_option:
            return {}
        return {self.cap_option: request.max_output_tokens or MAX_OUTPUT_TOKENS}

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self.list_price(self.model, self._tier_asked_for(), input_tokens, output_tokens)

    def list_price(
        self, model: str, tier: str | None, input_tokens: int, output_tokens: int, **cached: int
    ) -> float | None:
        """Look up a call's price at this endpoint."""
        provider = prices.provider_at(self.url)
        if provider is None and "gpt-oss" in model:  # Each host sets its own price for this one.
            return None
        return prices.cost_usd(
            model,
            provider or self.price_list,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            tier=tier,
            **cached,
        )

    async def reply(self, request: Request) -> Reply:
        structured = self._structured and request.schema is not None
        url, body = self.write(request if structured else _asking_for_plain_json(request))
        try:
            response = await (self._transport or self._open()).post(url, body)
        except ConnectionError as error:
            cause = one_line(self._without_keys(str(error)))
            raise TransientError(f"no answer from {self.host} ({cause})") from None
        try:
            completion = (self.read if response.status == 200 else self.read_failed)(response.body)
        except ValueError:
            completion = None
        if completion is None:
            raise self._failure(response, body, structured)
        return self._finish(completion, request)

    async def close(self) -> None:
        connection, self._connection, self._transport = self._connection, None, None
        if connection:
            await connection.close()

    def _open(self) -> Transport:
        self._connection = self._connection or Connection(self.url, self.authority_file)
        self._transport = self.connect(self._connection, self._key)
        return self._transport

    def _failure(self, response: HttpResponse, sent: dict[str, Any], structured: bool) -> Exception:
        text = self._without_keys(response.body[:20_000].decode(errors="replace"))
        response = failures.unwrapped(response, text)
        if response.status in (400, 404, 422, 501):
            if self.adapt(text, sent):
                return TransientError(one_line(text), wait=0)
            if structured and failures.is_about_the_schema(text):
                if self._structured:
                    notice(f"{self.name} takes no schema, so it is asked for plain JSON.")
                self._structured = False
                return TransientError("the server takes no schema", wait=0)
        error = self.classify(response, text)
        is_invalid = isinstance(error, RejectedError) and response.status in (400, 422)
        if is_invalid and (options := failures.options_blamed(text, self.options)):
            return StopError(
                f"{self.name} rejected --judge-option {', '.join(options)} ({error}). "
                "Change it or remove it."
            )
        return error

    def _finish(self, completion: Completion, request: Request) -> Reply:
        text = self._without_own_key(completion.text)
        reply = Reply(
            text, completion.input_tokens, completion.output_tokens, self._cost(completion)
        )
        if completion.ending == "done":
            return reply
        reason = one_line(self._without_keys(completion.reason or "no reason given"), 300)
        match completion.ending:
            case "refused":
                raise CallError(f"the judge refused ({reason})", paid=reply)
            case "out of context":
                raise CallError(f"the prompt is too long for the judge ({reason})", paid=reply)
            case "account disabled":
                raise StopError(
                    f"{self.name} says that the account is disabled ({reason}). Ask its provider."
                )
            case "cut off":
                cap = request.max_output_tokens or self.max_output_tokens
                option = self.users_cap_option or self.cap_option
                raise (RejectedError if self.users_cap_option else CutOffError)(
                    f"the reply was cut off at the cap of {cap:,} tokens, which "
                    f"--judge-option {option}={2 * cap} would raise",
                    paid=reply,
                )
        raise TransientError(f"the reply was broken ({reason})", paid=reply, wait=0)

    def _cost(self, completion: Completion) -> float | None:
        """Take the reply's own cost, or else the price of the model and the tier that served it."""
        used_in, used_out = completion.input_tokens, completion.output_tokens
        if completion.cost_usd is not None and completion.cost_usd >= 0:
            return completion.cost_usd
        if used_in is None or used_out is None:
            return None
        for model in (completion.model or self.model, self.model):
            cost = self.list_price(
                model,
                completion.tier or self._tier_asked_for(),
                used_in,
                used_out,
                cache_read_tokens=completion.cache_read_tokens,
                cache_write_tokens=completion.cache_write_tokens,
            )
            if cost is not None:
                return cost
        return None

    def _tier_asked_for(self) -> str | None:
        tier = self.options.get("speed") or self.options.get("service_tier")
        return tier if isinstance(tier, str) else None

    def _without_own_key(self, text: str) -> str:
        # A shorter key is a placeholder for a local server, and may be an ordinary word.
        return text.replace(self._key, KEY_MARK) if len(self._key) > 6 else text

    def _without_keys(self, text: str) -> str:
        return without_secrets(self._without_own_key(text))


def messages_with_parts(
    request: Request, part_of: Callable[[Media], dict[str, Any]]
) -> list[dict[str, Any]]:
    """Return a request's messages. If it has files, the last is a list of parts."""
    messages: list[dict[str, Any]] = list(request.messages)
    if request.exhibits:
        parts: list[dict[str, Any]] = [{"type": "text", "text": request.user}]
        for exhibit in request.exhibits:
            parts += [{"type": "text", "text": exhibit.caption}, part_of(exhibit.media)]
        messages[-1] = {"role": "user", "content": parts}
    return messages


def _asking_for_plain_json(request: Request) -> Request:
    if request.schema is None:
        return request
    schema = json_text.encode(request.schema).decode()
    system = f"{request.system}\n\nReply with only a JSON object that fits this schema: {schema}"
    return msgspec.structs.replace(request, system=system, schema=None)


def _host(url: str, variable: str) -> str:
    """Return the part of a URL that is safe to show."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
    except ValueError:
        pass
    raise InputError(f"{variable} is not an http or https URL. Set it to the service's address.")
