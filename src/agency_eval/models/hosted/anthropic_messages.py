"""Anthropic's Messages API."""

from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.models.hosted.base import Completion, Ending, HostedModel
from agency_eval.models.hosted.transport import SdkTransport
from agency_eval.models.protocol import MAX_OUTPUT_TOKENS, Request

_ENDINGS: dict[str | None, Ending] = {
    "end_turn": "done",
    "max_tokens": "cut off",
    "model_context_window_exceeded": "cut off",
    "refusal": "refused",
}


class _Block(msgspec.Struct):
    type: str
    text: str = ""


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Body(msgspec.Struct):
    stop_reason: str | None
    content: list[_Block] = []
    usage: _Usage | None = None


class Anthropic(HostedModel):
    provider = "anthropic"
    price_list = "anthropic"
    key_variables = ("ANTHROPIC_API_KEY",)
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"

    def connect(self, key: str) -> SdkTransport:
        import anthropic

        return SdkTransport(
            anthropic, anthropic.AsyncAnthropic, api_key=key or "none", base_url=self.url
        )

    def write(self, request: Request) -> tuple[str, dict[str, Any]]:
        body: dict[str, Any] = {
            "model": self.model,
            "system": request.system,
            "messages": request.messages[1:],
            "max_tokens": MAX_OUTPUT_TOKENS,
            **self.options,
        }
        if request.schema:
            output_format = {"format": {"type": "json_schema", "schema": request.schema}}
            body["output_config"] = body.get("output_config", {}) | output_format
        return "/v1/messages", body

    def read(self, body: bytes) -> Completion:
        reply = json_text.decode_as(body, _Body)
        usage = reply.usage or _Usage()
        read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        return Completion(
            text="".join(block.text for block in reply.content if block.type == "text"),
            ending=_ENDINGS.get(reply.stop_reason, "broken"),
            reason=reply.stop_reason,
            input_tokens=None
            if usage.input_tokens is None
            else usage.input_tokens + read + written,
            output_tokens=usage.output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
