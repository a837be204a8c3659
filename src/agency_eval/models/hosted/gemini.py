"""Google's generateContent."""

from typing import Any
from urllib.parse import quote

import msgspec

from agency_eval.core import json_text
from agency_eval.models.hosted.base import Completion, Ending, HostedModel
from agency_eval.models.hosted.connection import Connection
from agency_eval.models.hosted.transport import PlainTransport
from agency_eval.models.protocol import Request
from agency_eval.models.sight import Limits

_ROLES = {"user": "user", "assistant": "model"}
_REFUSALS = (
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "LANGUAGE",
    "ESCALATION",
)
_DISABLED = "PUP_LIMITED_DISABLED"
_ENDINGS: dict[str | None, Ending] = {
    None: "done",
    "STOP": "done",
    _DISABLED: "account disabled",
    "MAX_TOKENS": "cut off",
    "CONTINUATION": "cut off",
    **dict.fromkeys(_REFUSALS, "refused"),
}


class _Part(msgspec.Struct):
    text: str = ""
    thought: bool = False


class _Content(msgspec.Struct):
    parts: list[_Part] = []


class _Candidate(msgspec.Struct, rename="camel"):
    content: _Content = msgspec.field(default_factory=_Content)
    finish_reason: str | None = None


class _Feedback(msgspec.Struct, rename="camel"):
    block_reason: str | None = None


class _Usage(msgspec.Struct, rename="camel"):
    prompt_token_count: int | None = None
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0


class _Body(msgspec.Struct, rename="camel"):
    candidates: list[_Candidate] = []
    prompt_feedback: _Feedback = msgspec.field(default_factory=_Feedback)
    usage_metadata: _Usage = msgspec.field(default_factory=_Usage)
    model_version: str | None = None


class Gemini(HostedModel):
    provider = "gemini"
    price_list = "google"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    default_url = "https://generativelanguage.googleapis.com"
    cap_option = "maxOutputTokens"
    media_limits = Limits(files=3000, pages=1000, tokens_a_page=1120, tokens_an_image=1120)

    def connect(self, connection: Connection, key: str) -> PlainTransport:
        return PlainTransport(connection, {"x-goog-api-key": key})

    def write(self, request: Request) -> tuple[str, dict[str, Any]]:
        config: dict[str, Any] = self.cap(request)
        if request.schema:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
        model = quote(self.model.removeprefix("models/"))
        contents: list[dict[str, Any]] = [
            {"role": _ROLES[message["role"]], "parts": [{"text": message["content"]}]}
            for message in request.messages[1:]
        ]
        for exhibit in request.exhibits:
            file = {"mimeType": exhibit.media.media_type, "data": exhibit.media.base64}
            contents[-1]["parts"] += [{"text": exhibit.caption}, {"inlineData": file}]
        return self.url_of(f"/v1beta/models/{model}:generateContent"), {
            "systemInstruction": {"parts": [{"text": request.system}]},
            "contents": contents,
            "generationConfig": config | self.options,
        }

    def read(self, body: bytes) -> Completion:
        reply = json_text.decode_as(body, _Body)
        usage, blocked = reply.usage_metadata, reply.prompt_feedback.block_reason
        if not (reply.candidates or blocked):
            raise ValueError("no candidates")
        candidate = reply.candidates[0] if reply.candidates else _Candidate()
        reason = blocked or candidate.finish_reason
        is_refused = blocked and reason != _DISABLED
        return Completion(
            text="".join(part.text for part in candidate.content.parts if not part.thought),
            ending="refused" if is_refused else _ENDINGS.get(reason, "broken"),
            reason=reason,
            input_tokens=usage.prompt_token_count,
            output_tokens=usage.candidates_token_count + usage.thoughts_token_count,
            cache_read_tokens=usage.cached_content_token_count,
            model=reply.model_version,
        )
