"""Telling when two requests are the same, and finding the keys that a request carries."""

import hashlib
import re
from typing import Any
from urllib.parse import parse_qsl

from agency_eval.core import json_text
from agency_eval.core.secrets import is_secret_name
from agency_eval.gateway.connections import Headers
from agency_eval.records.fields import member

# None of these can affect a reply. Everything else is compared, the key too.
_IDLE_FIELDS = ("user", "safety_identifier", "metadata", "client_metadata", "prompt_cache_key")
_IDLE_HEADER = re.compile(
    rb"content-(length|encoding)|transfer-encoding|accept-encoding|(proxy-)?connection|expect"
    rb"|proxy-authorization|(x-amz-)?date|user-agent|x-goog-api-client|x-stainless-.*|amz-sdk-.*"
    rb"|trace(parent|state)|baggage|sentry-trace|x-amzn-trace-id|x-datadog-.*|x-amz-content-sha256"
    rb"|(.*-)?(request|session|thread|prompt|window|correlation|installation)[-_]id|idempotency-key"
    rb"|x-session-affinity|x-codex-turn-metadata|x-claude-code-(agent-id|prev-tool-durations)"
)
IDLE_COOKIE = re.compile(rb"(__cf_bm|_cfuvid)=[^;]*;? ?")
"""Cloudflare's own cookies, which it sets in front of several providers."""
_SIGNED = re.compile(rb"(AWS4-HMAC-SHA256 Credential=\w+)/.*")
_BILLING_LINE = re.compile(r"x-anthropic-billing-header:( \w+=[^\s;]*;)+")
_KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")


def fingerprint(url: str, headers: Headers, body: dict[str, Any]) -> str:
    """Digest all of a request that may affect its reply. `headers` have names in lower case."""
    compared = []
    for name, value in headers:
        if name == b"cookie":
            value = IDLE_COOKIE.sub(b"", value)
        elif name == b"authorization":
            value = _SIGNED.sub(rb"\1", value)  # Its signature changes with the time.
        if value and not _IDLE_HEADER.fullmatch(name):
            compared.append((name, value))
    # Only the top level is sorted, since the order of a schema's fields shapes the reply.
    fields = {key: body[key] for key in sorted(body) if key not in _IDLE_FIELDS}
    if isinstance(fields.get("input"), list):
        fields["input"] = list(map(_without_idle_parts, fields["input"]))
    if isinstance(fields.get("system"), list):
        fields["system"] = [block for block in fields["system"] if not _is_for_billing(block)]
    digest = hashlib.sha256(repr((url, sorted(compared))).encode())
    digest.update(json_text.encode(fields))
    return digest.hexdigest()


def _without_idle_parts(item: Any) -> Any:
    """Drop what a client notes on an item of the Responses API for its own use."""
    if not isinstance(item, dict):
        return item
    idle = {"internal_chat_message_metadata_passthrough"}
    # An item without its content is known only by its id.
    if item.get("type") != "reasoning" and item.keys() & {
        "content",
        "output",
        "arguments",
        "tools",
    }:
        idle.add("id")
    return {key: value for key, value in item.items() if key not in idle}


def _is_for_billing(block: Any) -> bool:
    """Say whether a system prompt's block is only Claude Code's line of ids for its account."""
    return bool(_BILLING_LINE.fullmatch(str(member(block, "text"))))


def keys_in(target: str, headers: Headers) -> set[str]:
    """Return the keys in a request's headers and query."""
    named = [(name.decode(), value.decode("latin-1")) for name, value in headers]
    named += parse_qsl(target.partition("?")[2])
    return {
        value.rpartition(" ")[2]
        for name, value in named
        if name.endswith(_KEY_HEADERS) or name == "key" or _names_a_key(name)
    }


def _names_a_key(name: str) -> bool:
    return not _IDLE_HEADER.fullmatch(name.encode()) and is_secret_name(name)
