"""Passing one request to its host, and the reply back as it comes."""

import ssl
import time

import h11
import msgspec

from agency_eval.gateway.connections import (
    BROKEN,
    Connection,
    Headers,
    HungUp,
    header,
    tunnel,
    while_watching,
)
from agency_eval.gateway.encodings import Decoder
from agency_eval.gateway.hosts import Address
from agency_eval.gateway.upstream import Upstream

_FOR_THE_PROXY = (b"proxy-authorization", b"proxy-connection")


class Capture(msgspec.Struct):
    """A copy of a reply, decoded, as far as it came. Times are seconds since the request."""

    status: int = 0
    """0 until its head has come."""
    headers: Headers = []
    head_at: float = 0
    body: bytearray = msgspec.field(default_factory=bytearray)
    parts: list[tuple[float, int]] = []
    """When each part of the body came, and its size."""
    ended_at: float = 0
    problem: str | None = None
    """Why the body could not be decoded."""


class Route:
    """The way to one host, for the requests of one of the agent's connections."""

    def __init__(
        self,
        upstream: Upstream,
        address: Address,
        *,
        is_secure: bool = False,
        connection: Connection | None = None,
    ) -> None:
        self.address = address
        self.is_secure = is_secure
        self._upstream = upstream
        self._connection = connection
        self._proxy_headers: Headers | None = None

    async def send(self, request: h11.Request) -> Connection:
        """Queue a request's head on a live connection, and return that."""
        connection = await self._connect()
        target = request.target
        headers = [h for h in request.headers.raw_items() if h[0].lower() not in _FOR_THE_PROXY]
        if not header(headers, b"host"):
            headers.append((b"host", str(self.address).encode()))
        if self._proxy_headers is not None:
            target = f"http://{self.address}".encode() + target
            headers += self._proxy_headers
        connection.send(h11.Request(method=request.method, target=target, headers=headers))
        return connection

    async def _connect(self) -> Connection:
        if self._connection:
            reader = self._connection.reader
            error = reader.exception()
            if isinstance(error, ssl.SSLError):  # The host turned us down after the handshake.
                raise error
            is_live = not (reader.at_eof() or error)
            if is_live and self._connection.start_next_exchange():
                return self._connection
            self.close()
        if self.is_secure:
            self._connection = await self._upstream.open_tunnel(self.address)
            await self._upstream.secure(self._connection, self.address)
        else:
            self._connection, self._proxy_headers = await self._upstream.open_plain(self.address)
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()


class Exchange:
    """One request of the agent's. Its target is a path, even if the agent sent a whole URL."""

    def __init__(self, agent: Connection, request: h11.Request, route: Route) -> None:
        self.agent, self.request, self.route = agent, request, route
        self.method = request.method.decode()
        self.target = request.target.decode("latin-1")
        self.path = self.target.partition("?")[0]
        self.body = bytearray()
        """As much of the request's body as `read_body` took."""
        self.is_body_read = False
        self.started = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    async def read_body(self, most: int) -> None:
        """Take the request's body into `body`, stopping once that is over `most` bytes."""
        if self.agent.http.they_are_waiting_for_100_continue:
            self.agent.send(h11.InformationalResponse(status_code=100, headers=[]))
            await self.agent.flush()
        while len(self.body) <= most and not self.is_body_read:
            part = await self.agent.next_part()
            self.body += part or b""
            self.is_body_read = part is None
        self.started = time.perf_counter()

    async def forward(self, capture: Capture | None = None) -> None:
        """Pass the request on and the reply back. Raises HungUp, or one of BROKEN for the host."""
        host = await self.route.send(self.request)
        if self.body:
            host.send(h11.Data(bytes(self.body)))
        if self.is_body_read:
            host.send(h11.EndOfMessage())
        await while_watching(self._pass_reply(host, capture), self._pass_request(host))
        if self.agent.http.our_state is h11.SWITCHED_PROTOCOL:
            await tunnel(self.agent, host)

    async def _pass_request(self, host: Connection) -> None:
        """Send the rest of the request, and then watch for the agent to hang up."""
        try:
            await host.flush()
            while not self.is_body_read:
                part = await self._next_part()
                self.is_body_read = part is None
                host.send(h11.EndOfMessage() if part is None else h11.Data(part))
                await host.flush()
        except HungUp:
            raise
        except OSError:
            return  # A host may answer, as with a 413, and close before it has read it all.
        await self.agent.until_hung_up()

    async def _next_part(self) -> bytes | None:
        try:
            return await self.agent.next_part()
        except BROKEN:
            raise HungUp from None

    async def _pass_reply(self, host: Connection, capture: Capture | None) -> None:
        decoder = Decoder("")
        while True:
            event = await self._next_from(host)
            if isinstance(event, h11.ConnectionClosed) or not isinstance(event, h11.Event):
                raise ConnectionResetError("the host closed the connection")
            if isinstance(event, h11.Response | h11.InformationalResponse):
                event = _as_our_own(event)
            self.agent.send(event)
            if capture and isinstance(event, h11.Response):
                capture.status, capture.head_at = event.status_code, self.seconds
                capture.headers = list(event.headers)
                decoder = Decoder(header(event.headers, b"content-encoding"))
            elif capture and isinstance(event, h11.Data):
                part = decoder.decode(event.data)
                capture.body += part
                capture.parts.append((self.seconds, len(part)))
                capture.problem = decoder.problem
            if self.agent.http.our_state not in (h11.SEND_RESPONSE, h11.SEND_BODY):
                await self.flush_to_agent()
                return

    async def _next_from(self, host: Connection) -> object:
        """Return the host's next event. All before it reach the agent before any wait or error."""
        try:
            while (event := host.http.next_event()) is h11.NEED_DATA:
                await self.flush_to_agent()
                await host.receive()
        except h11.ProtocolError:
            await self.flush_to_agent()
            raise
        return event

    async def flush_to_agent(self) -> None:
        try:
            await self.agent.flush()
        except OSError:
            raise HungUp from None


def _as_our_own(head: h11.Response | h11.InformationalResponse) -> h11.Event:
    """Return a reply's head as HTTP/1.1, which is all that h11 sends."""
    if head.http_version == b"1.1":
        return head
    return type(head)(status_code=head.status_code, headers=head.headers, reason=head.reason)
