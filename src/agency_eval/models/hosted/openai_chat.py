"""OpenAI's chat completions, and the servers that copy them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.limits import MEGABYTE
from agency_eval.models.hosted import failures
from agency_eval.models.hosted.base import Completion, Ending, HostedModel, messages_with_parts
from agency_eval.models.hosted.connection import Connection, HttpResponse
from agency_eval.models.hosted.transport import SdkTransport
from agency_eval.models.protocol import RejectedError, Request
from agency_eval.models.sight import Limits
from agency_eval.wire.parts import chat_part

# Servers have many words for a good end, such as "stop" and "eos", so any other counts as one.
_ENDINGS: dict[str, Ending] = {
    "length": "cut off",
    "max_tokens": "cut off",
    "max_output_tokens": "cut off",
    "model_length": "out of context",
    "content_filter": "refused",
    "safety": "refused",
    "sensitive": "refused",
    "refusal": "refused",
    "error": "broken",
    "abort": "broken",
    "insufficient_system_resource": "broken",
}
# From GPT-5.6, a prompt of 1,024 tokens is written to the cache, at a quarter above the price.
_CHARGES_FOR_CACHE_WRITES = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9])")
_FEWEST_BYTES_CACHED = 2048
_CACHE_OPTION = "prompt_cache_options"
_ABOUT_THE_SIZE = re.compile(r"context|too (large|high)|at most|less than|maximum|exceed", re.I)
_TICKS_A_DOLLAR = 1e10


class _Part(msgspec.Struct):
    type: str = "text"
    text: str | None = None


class _Message(msgspec.Struct):
    content: str | list[str | _Part] | dict[str, Any] | None = None
    refusal: str | None = None

    def text(self) -> str:
        """Read the content, which may also be a list of parts, or JSON that is already parsed."""
        if not isinstance(self.content, list):
            return json_text.as_text(self.content or "")
        parts = (_Part(text=part) if isinstance(part, str) else part for part in self.content)
        return "".join(part.text or "" for part in parts if part.type in ("text", "output_text"))


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _TokenDetails(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _TokenDetails | None = None
    completion_tokens_details: _TokenDetails | None = None
    cost: Any = None
    cost_details: Any = None
    is_byok: Any = None
    cost_in_usd_ticks: float | None = None

    def output_tokens(self) -> int | None:
        """Count thinking too, which xAI and Google leave out of `completion_tokens`."""
        if (written := self.completion_tokens) is None:
            return None
        if self.total_tokens is not None and self.prompt_tokens is not None:
            return max(written, self.total_tokens - self.prompt_tokens)
        thought = (self.completion_tokens_details or _TokenDetails()).reasoning_tokens or 0
        return written + thought if thought > written else written

    def cost_usd(self) -> float | None:
        """Read the cost as OpenRouter, Perplexity or xAI states it."""
        match self.cost, self.is_byok and self.cost_details:
            case int() | float() as fee, {"upstream_inference_cost": int() | float() as upstream}:
                return fee + upstream
            case (int() | float() as cost) | {"total_cost": int() | float() as cost}, _:
                return cost
        return self.cost_in_usd_ticks / _TICKS_A_DOLLAR if self.cost_in_usd_ticks else None


class _Body(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: Any = None
    model: str | None = None
    service_tier: str | None = None


class OpenAI(HostedModel):
    provider = "openai"
    price_list = "openai"
    key_variables = ("OPENAI_API_KEY",)
    url_variable = "OPENAI_BASE_URL"
    default_url = "https://api.openai.com/v1"
    cap_option = "max_completion_tokens"
    media_limits = Limits(files=500, encoded_bytes=46 * MEGABYTE)

    def __init__(self, model: str, options: Mapping[str, Any]) -> None:
        super().__init__(model, options)
        self._charges_for_cache_writes = bool(_CHARGES_FOR_CACHE_WRITES.search(model))
        self._takes_cache_option = _CACHE_OPTION not in options

    def connect(self, connection: Connection, key: str) -> SdkTransport:
        import openai

        key = key or "none"  # The SDK insists on a key, though a local server wants none.
        own_headers = None if self.provider == "openai" else {"Authorization": f"Bearer {key}"}
        transport = SdkTransport(
            connection,
            openai,
            openai.AsyncOpenAI,
            own_headers,
            api_key=key,
            base_url=self.url,
        )
        transport.client.admin_api_key = None
        return transport

    def write(self, request: Request) -> tuple[str, dict[str, Any]]:
        messages = messages_with_parts(request, lambda file: chat_part(file, "document.pdf"))
        body: dict[str, Any] = {"model": self.model, "messages": messages}
        body |= self.cap(request)
        if request.schema:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self._charges_for_cache_writes and self._takes_cache_option and _is_read_once(request):
            body[_CACHE_OPTION] = {"mode": "explicit"}
        return self.url_of("/chat/completions"), body | self.options

    def adapt(self, complaint: str, sent: Mapping[str, Any]) -> bool:
        ours = sent.keys() - self.options.keys()
        if _CACHE_OPTION in ours and re.search(f"{_CACHE_OPTION}|requested parameters", complaint):
            self._takes_cache_option = False
            return True
        newer_name = "max_completion_tokens"
        if newer_name in ours and newer_name in complaint and not _ABOUT_THE_SIZE.search(complaint):
            self.cap_option = "max_tokens"
            return True
        return False

    def classify(self, response: HttpResponse, text: str) -> Exception:
        # OpenRouter answers a bad key with 401, and keeps 403 for a request that it blocks.
        is_openrouter = self.provider == "openrouter" or self.host == "openrouter.ai"
        if is_openrouter and response.status == 403 and not failures.is_about_the_account(text):
            return RejectedError(f"the request was blocked ({failures.describe(response, text)})")
        return super().classify(response, text)

    def read_failed(self, body: bytes) -> Completion | None:
        # Groq answers 400 when what the model wrote doesn't fit the schema.
        if b'"json_validate_failed"' not in body:
            return None
        ending: Ending = "cut off" if b"max completion tokens reached" in body else "broken"
        return Completion(text="", ending=ending, reason="it did not fit the schema")

    def read(self, body: bytes) -> Completion:
        reply = json_text.decode_as(body, _Body)
        choice, usage = reply.choices[0], _usage_in(reply.usage)
        if choice.error:
            raise ValueError("the choice is an error")
        cache = usage.prompt_tokens_details or _TokenDetails()
        if cache.cache_write_tokens and _CHARGES_FOR_CACHE_WRITES.search(reply.model or ""):
            self._charges_for_cache_writes = True  # An alias or a deployment hid the model's name.
        message = choice.message or _Message()
        # Google adds a cause, as in "content_filter: RECITATION".
        word = (choice.finish_reason or "").partition(":")[0].lower()
        return Completion(
            text=message.text(),
            ending="refused" if message.refusal else _ENDINGS.get(word, "done"),
            reason=message.refusal or choice.finish_reason,
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.output_tokens(),
            cache_read_tokens=cache.cached_tokens or 0,
            cache_write_tokens=cache.cache_write_tokens or 0,
            model=reply.model,
            tier=reply.service_tier,
            cost_usd=usage.cost_usd(),
        )


def _usage_in(stated: object) -> _Usage:
    """Read a reply's usage. One that can't be read makes its cost unknown, and loses no verdict."""
    try:
        return msgspec.convert(stated, _Usage, strict=False)
    except msgspec.ValidationError:
        return _Usage()


def _is_read_once(request: Request) -> bool:
    """Say whether a prompt is long enough to be cached, and is no conversation that goes on."""
    size = len(request.system.encode()) + len(request.user.encode())
    return not request.history and (size >= _FEWEST_BYTES_CACHED or bool(request.exhibits))


class Azure(OpenAI):
    provider = "azure"
    price_list = "azure"
    key_variables = ("AZURE_OPENAI_API_KEY",)
    url_variable = "AZURE_OPENAI_ENDPOINT"
    default_url = ""

    def endpoint(self, url: str) -> str:
        """Take the resource's address from any URL that Azure's portal shows for it."""
        route = r"(?<!/)/openai(/(v1|deployments|responses)(/.*)?)?$"
        return re.sub(route, "", url.partition("?")[0].rstrip("/")) + "/openai/v1"

    def needs_key(self) -> bool:
        return True


class OpenRouter(OpenAI):
    provider = "openrouter"
    price_list = "openrouter"
    key_variables = ("OPENROUTER_API_KEY",)
    url_variable = "OPENROUTER_BASE_URL"
    default_url = "https://openrouter.ai/api/v1"
    cap_option = "max_tokens"  # With `require_parameters`, the newer name rules out most backends.

    def write(self, request: Request) -> tuple[str, dict[str, Any]]:
        url, body = super().write(request)
        if "max_completion_tokens" in body:
            body["max_tokens"] = body.pop("max_completion_tokens")
        if request.schema and isinstance(routing := body.get("provider", {}), dict):
            # Otherwise it may pick a backend that ignores the schema.
            body["provider"] = {"require_parameters": True} | routing
        return url, body
