"""Posting to an agent's server for one trial, with that trial's cookies and deadline."""

import asyncio
import contextlib
import functools
import ssl
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from agency_eval.agents.outages import Outage
from agency_eval.agents.protocol import AgentFailed, timed_out
from agency_eval.core.errors import InputError
from agency_eval.core.limits import MAX_REPLY_BYTES, MEGABYTE
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import without_secrets
from agency_eval.models.hosted.connection import proxy_for, trusted_certificates
from agency_eval.models.protocol import StopError

if TYPE_CHECKING:
    import aiohttp

_ERROR_BODY_BYTES = 20_000
_ERROR_BODY_SECONDS = 1


class HttpReply(msgspec.Struct):
    status: int
    reason: str
    headers: Mapping[str, str]
    """By their names in lower case."""
    body: bytes

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "")

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


class Route(msgspec.Struct):
    """How to reach a URL."""

    proxy: str | None
    certificates: ssl.SSLContext | None


def route_to(url: str) -> Route:
    """Raises InputError if the proxy or the certificates that the environment names are unfit."""
    try:
        proxy = None if _is_loopback(url) else proxy_for(url)
        uses_tls = any(place.lower().startswith("https:") for place in (url, proxy or ""))
        return Route(proxy, _certificates() if uses_tls else None)
    except StopError as error:
        raise InputError(f"--agent-url: {error}") from None


_certificates = functools.cache(trusted_certificates)


def _is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


class UrlClient:
    """One trial's client. It shares no connection and no cookie with another's."""

    def __init__(self, url: str, headers: Mapping[str, str], timeout: float) -> None:
        self._route, self._timeout = route_to(url), timeout
        self._runner = asyncio.Runner()
        self._session = self._runner.run(self._new_session(url, headers))

    def post(self, url: str, body: bytes) -> HttpReply:
        """Return the whole reply, whatever its status. Raises AgentFailed if none comes."""
        import aiohttp

        try:
            return self._runner.run(self._post(url, body))
        except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError) as error:
            cause = f"{urlsplit(url).netloc} can't be reached: {_said_by(error)}"
        except TimeoutError:
            raise timed_out(self._timeout) from None
        except (aiohttp.ClientError, OSError) as error:
            cause = f"the reply broke off: {_said_by(error)}"
        raise AgentFailed(cause, Outage(cause))

    def close(self) -> None:
        if not self._session.closed:
            with contextlib.closing(self._runner):
                self._runner.run(self._session.close())

    async def _new_session(self, url: str, headers: Mapping[str, str]) -> "aiohttp.ClientSession":
        import aiohttp
        from yarl import URL

        # As a browser does, it takes cookies from an IP address, and secure ones from loopback.
        secure = [URL(url).origin()] if _is_loopback(url) else []
        cookies = aiohttp.CookieJar(unsafe=True, quote_cookie=False, treat_as_secure_origin=secure)
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._route.certificates or True, force_close=True),
            headers=headers,
            cookie_jar=cookies,
            timeout=aiohttp.ClientTimeout(),
            max_field_size=2**16,
        )

    async def _post(self, url: str, body: bytes) -> HttpReply:
        from yarl import URL

        deadline = asyncio.get_running_loop().time() + self._timeout
        async with asyncio.timeout_at(deadline):
            # A redirect would carry the headers to a place that was never named.
            response = await self._session.post(
                URL(url, encoded=True), data=body, proxy=self._route.proxy, allow_redirects=False
            )
        async with response:
            read = _whole_body if response.status < 300 else _start_of_body
            headers = {name.lower(): value for name, value in response.headers.items()}
            content = await read(response, deadline)
            return HttpReply(response.status, response.reason or "", headers, content)


async def _whole_body(response: "aiohttp.ClientResponse", deadline: float) -> bytes:
    body = bytearray()
    async with asyncio.timeout_at(deadline):
        async for data in response.content.iter_any():
            body += data
            if len(body) > MAX_REPLY_BYTES:
                raise AgentFailed(f"the reply is over {MAX_REPLY_BYTES // MEGABYTE} MB")
    return bytes(body)


async def _start_of_body(response: "aiohttp.ClientResponse", deadline: float) -> bytes:
    """Read what an error's body soon gives. The status stands whatever becomes of the rest."""
    import aiohttp

    body = b""
    soon = asyncio.get_running_loop().time() + _ERROR_BODY_SECONDS
    with contextlib.suppress(aiohttp.ClientError, OSError):
        async with asyncio.timeout_at(min(deadline, soon)):
            while len(body) < _ERROR_BODY_BYTES and (data := await response.content.readany()):
                body += data
    return body[:_ERROR_BODY_BYTES]


def _said_by(error: Exception) -> str:
    return one_line(without_secrets(str(error) or type(error).__name__), 200)
