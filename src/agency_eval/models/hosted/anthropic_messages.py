"""Anthropic's Messages API."""

from typing import Any, ClassVar

import msgspec

from agency_eval.core import json_text
from agency_eval.core.limits import MEGABYTE
from agency_eval.core.media import Media
from agency_eval.models.hosted.base import Completion, Ending, HostedModel, messages_with_parts
from agency_eval.models.hosted.connection import Connection
from agency_eval.models.hosted.transport import SdkTransport
from agency_eval.models.protocol import Request
from agency_eval.models.sight import Limits

_ENDINGS: dict[str | None, Ending] = {
    "max_tokens": "cut off",
    "model_context_window_exceeded": "out of context",
    "schema_enforcement_failed": "broken",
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
    speed: str | None = None


class _StopDetails(msgspec.Struct):
    category: str | None = None
    explanation: str | None = None


class _Body(msgspec.Struct):
    stop_reason: str | None
    content: list[_Block] = []
    usage: _Usage | None = None
    model: str | None = None
    stop_details: _StopDetails | None = None


class Anthropic(HostedModel):
    provider = "anthropic"
    price_list = "anthropic"
    key_variables: ClassVar[tuple[str, ...]] = ("ANTHROPIC_API_KEY",)
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"
    cap_option = "max_tokens"
    media_limits = Limits(encoded_bytes=29 * MEGABYTE)

    def connect(self, connection: Connection, key: str) -> SdkTransport:
        import anthropic

        return SdkTransport(
            connection,
            anthropic,
            anthropic.AsyncAnthropic,
            api_key=key or "none",
            base_url=self.url,
        )

    def write(self, request: Request) -> tuple[str, dict[str, Any]]:
        body: dict[str, Any] = {
            "model": self.model,
            "system": request.system,
            "messages": messages_with_parts(request, _file_part)[1:],
            **self.cap(request),
            **self.options,
        }
        if request.schema and isinstance(config := body.get("output_config", {}), dict):
            output_format = {"format": {"type": "json_schema", "schema": request.schema}}
            body["output_config"] = config | output_format
        # The clouds' clients reroute only this very path.
        return "/v1/messages", body

    def read(self, body: bytes) -> Completion:
        reply = json_text.decode_as(body, _Body)
        usage = reply.usage or _Usage()
        read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        details = reply.stop_details or _StopDetails()
        cause = ": ".join(filter(None, (details.category, details.explanation)))
        return Completion(
            text="".join(block.text for block in reply.content if block.type == "text"),
            ending=_ENDINGS.get(reply.stop_reason, "done"),
            reason=cause or reply.stop_reason,
            input_tokens=None
            if usage.input_tokens is None
            else usage.input_tokens + read + written,
            output_tokens=usage.output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
            model=reply.model,
            tier=usage.speed,
        )


def _file_part(media: Media) -> dict[str, Any]:
    source = {"type": "base64", "media_type": media.media_type, "data": media.base64}
    return {"type": "image" if media.kind == "image" else "document", "source": source}
