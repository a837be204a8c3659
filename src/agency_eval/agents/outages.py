"""Telling an outage, which is the fault of a service or of the machine, from an agent's own."""

import socket
from collections.abc import Iterator, Mapping

from agency_eval.core.json_text import Stored

TRY_AGAIN_EXIT_CODE = 75
"""EX_TEMPFAIL, with which a command says that it met an outage."""

# By name, so that no SDK need be imported. SDKs that derive from OpenAI's share its names.
_OUTAGE_CLASSES = {
    "APIConnectionError",  # OpenAI, Anthropic, LiteLLM
    "OverloadedError",
    "RateLimitError",
    "ServiceUnavailableError",
    "ConnectTimeout",  # httpx, requests
    "NetworkError",
    "RemoteProtocolError",
    "ChunkedEncodingError",
    "ConnectionError",  # Python, requests, botocore, redis
    "ClientConnectionError",  # aiohttp
    "ClientPayloadError",
    "ConnectionClosedError",  # botocore, websockets
    "IncompleteRead",  # http.client, urllib3
    "NewConnectionError",
}
# An error that comes within a stream has the stream's status of 200.
_OUTAGE_ERROR_TYPES = {"api_error", "overloaded_error", "rate_limit_error", "server_error"}


class Outage(Stored, omit_defaults=True):
    """An outage that ended one start of a trial."""

    error: str
    status: int | None = None
    """The HTTP status, if there was one."""
    cost_usd: float | None = None
    """What the agent had spent by then."""


def is_outage_status(status: int) -> bool:
    """Say whether an HTTP status means a spent quota, a rate limit or a server's fault."""
    return status in (402, 429) or 500 <= status <= 599


def outage_in(error: BaseException, description: str) -> Outage | None:
    """Return the outage that an exception is, or that led to it."""
    for link in _chain(error):
        status = _status_of(link)
        if status is not None and is_outage_status(status):
            return Outage(description, status)
        if _is_outage_type(link):
            return Outage(description)
    return None


def _chain(error: BaseException) -> Iterator[Exception]:
    """Yield an exception and all that it wraps, as frameworks wrap their SDKs' errors."""
    waiting, seen = [error], set()
    while waiting:
        link = waiting.pop()
        if id(link) in seen:
            continue
        seen.add(id(link))
        if isinstance(link, Exception):
            yield link
        if isinstance(link, BaseExceptionGroup):
            waiting += link.exceptions
        if earlier := link.__cause__ or link.__context__:
            waiting.append(earlier)


def _is_outage_type(error: Exception) -> bool:
    if isinstance(error, BrokenPipeError):  # Mostly a pipe to the agent's own subprocess.
        return False
    if isinstance(error, socket.gaierror):
        return error.errno == socket.EAI_AGAIN
    if any(cls.__name__ in _OUTAGE_CLASSES for cls in type(error).__mro__):
        return True
    body = _member(error, "body")
    kind = _member(_member(body, "error") or body, "type")
    return isinstance(kind, str) and kind in _OUTAGE_ERROR_TYPES


def _status_of(error: Exception) -> int | None:
    """Return the HTTP status, from wherever the usual clients keep it."""
    response = _member(error, "response")
    candidates = (
        _member(error, "status_code"),  # OpenAI, Anthropic, pydantic-ai
        _member(error, "status"),  # aiohttp, urllib
        _member(error, "code"),  # Google
        _member(response, "status_code"),  # httpx, requests
        _member(_member(response, "ResponseMetadata"), "HTTPStatusCode"),  # botocore
    )
    return next((int(status) for status in candidates if isinstance(status, int)), None)


def _member(holder: object, name: str) -> object:
    try:
        return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
    except Exception:  # It may be a property of the user's.
        return None
