"""Reaching a host as the agent would have: directly, or through the user's own proxy."""

import asyncio
import base64
import functools
import re
import ssl
import sys
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

import h11

from agency_eval.gateway.certificates import providers_context
from agency_eval.gateway.connections import Connection, Headers
from agency_eval.gateway.hosts import Address, address_of, is_exempt

_SECONDS_TO_TRY_ANOTHER_ADDRESS = 0.25


class ProxyRefused(ConnectionError):
    """The user's own proxy would not make a tunnel."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the proxy answered HTTP {status}")
        self.status = status


class Upstream:
    """The ways out of this machine, as the user's variables give them."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._proxies = _proxies(variables)
        self.exemptions: list[str] = re.findall(r"[^\s,]+", self._proxies.pop("no", ""))
        """The entries of NO_PROXY."""

    @property
    def has_proxy(self) -> bool:
        return bool(self._proxies)

    @property
    def is_usable(self) -> bool:
        """Whether the user's proxies speak HTTP, and not SOCKS."""
        proxies = filter(None, map(self._proxy_for_scheme, ("http", "https")))
        return all(urlsplit(proxy).scheme in ("http", "https") for proxy in proxies)

    async def open_tunnel(self, address: Address) -> Connection:
        """Open a connection that carries any bytes to `address`."""
        proxy = self._proxy_for(address, "https")
        if proxy is None:
            return await _dial(address)
        connection = await self._dial_proxy(proxy)
        try:
            headers = [(b"host", str(address).encode()), *_credentials(proxy)]
            connection.send(h11.Request(method="CONNECT", target=str(address), headers=headers))
            connection.send(h11.EndOfMessage())
            await connection.flush()
            reply = await connection.next_event()
            if not 200 <= reply.status_code < 300:
                raise ProxyRefused(reply.status_code)
        except BaseException:
            connection.close()
            raise
        return connection

    async def secure(self, connection: Connection, address: Address) -> None:
        """Start TLS in a tunnel, and verify the host. Raises ssl.SSLError if that fails."""
        await connection.writer.start_tls(self._context, server_hostname=address.host)
        connection.start_over()

    async def open_plain(self, address: Address) -> tuple[Connection, Headers | None]:
        """Open a connection for plain HTTP. If it is to a proxy, also return the headers for it."""
        proxy = self._proxy_for(address, "http")
        if proxy is None:
            return await _dial(address), None
        return await self._dial_proxy(proxy), _credentials(proxy)

    async def _dial_proxy(self, proxy: str) -> Connection:
        connection = await _dial(address := address_of(proxy))
        if proxy.startswith("https:"):
            await self.secure(connection, address)
        return connection

    def _proxy_for(self, address: Address, scheme: str) -> str | None:
        if any(is_exempt(address, entry) for entry in self.exemptions):
            return None
        return self._proxy_for_scheme(scheme)

    def _proxy_for_scheme(self, scheme: str) -> str | None:
        proxy = self._proxies.get(scheme) or self._proxies.get("all")
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy

    @functools.cached_property
    def _context(self) -> ssl.SSLContext:
        return providers_context(self._variables)


def _proxies(variables: Mapping[str, str]) -> dict[str, str]:
    found = {
        scheme: value
        for scheme in ("http", "https", "all", "no")
        if (value := variables.get(f"{scheme}_proxy") or variables.get(f"{scheme.upper()}_PROXY"))
    }
    if sys.platform == "darwin" and not found:
        from urllib.request import getproxies

        return getproxies()  # Those of the system's settings.
    return found


def _credentials(proxy: str) -> Headers:
    parts = urlsplit(proxy)
    if parts.username is None:
        return []
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    return [(b"proxy-authorization", b"Basic " + base64.b64encode(login.encode()))]


async def _dial(address: Address) -> Connection:
    streams = await asyncio.open_connection(
        address.host, address.port, happy_eyeballs_delay=_SECONDS_TO_TRY_ANOTHER_ADDRESS
    )
    return Connection(*streams, is_server=False)
