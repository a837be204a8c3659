"""OpenAI's chat completions, and the servers that copy them."""

from typing import Annotated, Any

import msgspec

from agency_eval.core import json_text
from agency_eval.models.hosted.base import Completion, Ending, HostedModel
from agency_eval.models.hosted.transport import SdkTransport
from agency_eval.models.protocol import MAX_OUTPUT_TOKENS, Request

_ENDINGS: dict[str | None, Ending] = {
    "stop": "done",
    "length": "cut off",
    "content_filter": "refused",
}


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = "stop"


class _CacheDetails(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _CacheDetails | None = None


class _Body(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: _Usage | None = None


class OpenAI(HostedModel):
    provider = "openai"
    price_list = "openai"
    key_variables = ("OPENAI_API_KEY",)
    url_variable = "OPENAI_BASE_URL"
    default_url = "https://api.openai.com/v1"
    _cap_name = "max_completion_tokens"

    def connect(self, key: str) -> SdkTransport:
        import openai

        # The SDK insists on a key, though a local server wants none.
        transport = SdkTransport(
            openai, openai.AsyncOpenAI, api_key=key or "none", base_url=self.url
        )
        if type(self) is not OpenAI:  # The SDK took these from OpenAI's own variables.
            transport.client.organization = transport.client.project = None
        transport.client.admin_api_key = None
        return transport

    def write(self, request: Request) -> tuple[str, dict[str, Any]]:
        body: dict[str, Any] = {
            "model": self.model,
            "messages": request.messages,
        }
        if "max_tokens" not in self.options:
            body[self._cap_name] = MAX_OUTPUT_TOKENS
        if request.schema:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return "/chat/completions", body | self.options

    def adapt(self, complaint: str) -> bool:
        # vLLM names the field when the cap doesn't fit the context, which is another matter.
        if "max_completion_tokens" not in complaint or "context" in complaint:
            return False
        self._cap_name = "max_tokens"
        return True

    def read(self, body: bytes) -> Completion:
        reply = json_text.decode_as(body, _Body)
        choice, usage = reply.choices[0], reply.usage or _Usage()
        cache = usage.prompt_tokens_details or _CacheDetails()
        refusal = choice.message.refusal
        return Completion(
            text=choice.message.content or "",
            ending="refused" if refusal else _ENDINGS.get(choice.finish_reason or "stop", "broken"),
            reason=refusal or choice.finish_reason,
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            cache_read_tokens=cache.cached_tokens or 0,
            cache_write_tokens=cache.cache_write_tokens or 0,
        )


class Azure(OpenAI):
    provider = "azure"
    price_list = "azure"
    key_variables = ("AZURE_OPENAI_API_KEY",)
    url_variable = "AZURE_OPENAI_ENDPOINT"
    default_url = ""

    def endpoint(self, url: str) -> str:
        return url.rstrip("/").removesuffix("/openai/v1") + "/openai/v1"

    def needs_key(self) -> bool:
        return True


class OpenRouter(OpenAI):
    provider = "openrouter"
    price_list = "openrouter"
    key_variables = ("OPENROUTER_API_KEY",)
    url_variable = "OPENROUTER_BASE_URL"
    default_url = "https://openrouter.ai/api/v1"

    def write(self, request: Request) -> tuple[str, dict[str, Any]]:
        path, body = super().write(request)
        # Otherwise it may pick a backend that ignores the schema.
        return path, ({"provider": {"require_parameters": True}} if request.schema else {}) | body
