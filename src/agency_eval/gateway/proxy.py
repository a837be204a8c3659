"""The proxy: letting a trial in, and opening or tunnelling each of its connections."""

import asyncio
import base64
import contextlib
import re
import ssl
import time

import h11

from agency_eval.core import json_text
from agency_eval.gateway.certificates import Authority, needs_http2
from agency_eval.gateway.connections import BROKEN, Connection, header, tunnel
from agency_eval.gateway.exchanges import Exchange, Route
from agency_eval.gateway.hosts import Address, ModelHosts, address_of
from agency_eval.gateway.routing import pass_to_model_host, pass_to_other_host
from agency_eval.gateway.tickets import REPORT_PATH
from agency_eval.gateway.trials import ANY_REQUEST, TrialState
from agency_eval.gateway.upstream import ProxyRefused, Upstream
from agency_eval.wire.faults import is_outage

_TLS_HANDSHAKE = b"\x16"
_SECONDS_TO_ASK = 60
_SECONDS_OF_A_REFUSAL = 1


class Proxy:
    def __init__(self, authority: Authority, hosts: ModelHosts, upstream: Upstream) -> None:
        self._authority, self._hosts, self._upstream = authority, hosts, upstream
        self.by_secret: dict[str, TrialState] = {}
        self.by_token: dict[str, TrialState] = {}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one connection, until either end closes it or its trial ends."""
        agent = Connection(reader, writer, is_server=True)
        with contextlib.closing(agent), contextlib.suppress(*BROKEN, asyncio.CancelledError):
            request = await asyncio.wait_for(agent.next_event(), _SECONDS_TO_ASK)
            if not isinstance(request, h11.Request):
                return
            token = request.target.decode("latin-1").removeprefix(REPORT_PATH)
            trial = self.by_secret.get(_secret_in(request))
            if token in self.by_token:
                await agent.answer(200, [], json_text.encode(await self.by_token[token].end()))
            elif trial is None or trial.is_over:
                challenge = (b"proxy-authenticate", b'Basic realm="agency-eval"')
                await agent.answer(407, [challenge, (b"connection", b"close")])
            else:
                await self._serve_trial(trial, agent, request)

    async def _serve_trial(self, trial: TrialState, agent: Connection, first: h11.Request) -> None:
        task = asyncio.current_task()
        assert task
        trial.connections.add(task)
        try:
            if first.method == b"CONNECT":
                await agent.next_event()
                await self._connect(trial, agent, _address(first.target.decode("latin-1")))
            else:
                await self._pass_requests(trial, agent, first, None)
        except BROKEN:
            raise
        except Exception as error:  # A fault of ours must not pass for a trial with no calls.
            trial.note_unread(f"the gateway failed ({type(error).__name__}); pass --no-gateway")
            trial.report.disturbed = f"the gateway failed: {error!r}. Pass --no-gateway"
        finally:
            trial.connections.discard(task)

    async def _connect(self, trial: TrialState, agent: Connection, address: Address) -> None:
        is_model_host = address in self._hosts
        try:
            host = await self._upstream.open_tunnel(address)
        except BROKEN as error:
            status = error.status if isinstance(error, ProxyRefused) else 502
            if is_model_host and is_outage(status, ""):
                trial.note_fault(ANY_REQUEST, f"{address.name} can't be reached: {error}")
            await agent.answer(status, [])
            return
        with contextlib.closing(host):
            agent.transport.pause_reading()
            agent.send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))
            await agent.flush()
            if is_model_host:
                await self._open(trial, agent, host, address)
            else:
                trial.note_other_host(address)
                await _tunnel(agent, host)

    async def _open(
        self, trial: TrialState, agent: Connection, host: Connection, address: Address
    ) -> None:
        """Read what passes through a tunnel to a model host, unless that could do harm."""
        if agent.http.trailing_data[0]:
            trial.note_unread(f"a client of {address.name} didn't wait for its tunnel")
            await _tunnel(agent, host)
            return
        hello = await agent.peek()
        if not hello.startswith(_TLS_HANDSHAKE):
            if hello.startswith(b"PRI *"):
                await _tunnel_unread(trial, agent, host, _only_http2(address))
                return
            agent.transport.resume_reading()  # Node tunnels plain HTTP too.
            host.close()
            agent.start_over()
            await self._pass_requests(trial, agent, None, Route(self._upstream, address))
        elif address in trial.version.tunnelled:
            await _tunnel_unread(trial, agent, host, trial.version.tunnelled[address])
        elif needs_http2(self._authority.context_for(address.host), hello):
            await _tunnel_unread(trial, agent, host, _only_http2(address))
        else:
            await self._open_tls(trial, agent, host, address)

    async def _open_tls(
        self, trial: TrialState, agent: Connection, host: Connection, address: Address
    ) -> None:
        try:
            await self._upstream.secure(host, address)
        except ssl.SSLError as error:
            # We vouch for no host that we can't verify, so the agent's own client must judge it.
            cause = (
                f"the certificate of {address.name} can't be verified "
                f"({getattr(error, 'verify_message', error.reason)}); "
                "name its authority in SSL_CERT_FILE"
            )
            with contextlib.closing(await self._upstream.open_tunnel(address)) as untouched:
                await _tunnel_unread(trial, agent, untouched, cause)
            return
        except OSError:
            trial.note_fault(ANY_REQUEST, f"{address.name} dropped the connection")
            raise
        started, request = time.monotonic(), None
        try:
            await agent.writer.start_tls(self._authority.context_for(address.host))
            agent.start_over()
            request = await agent.next_event()
        except ssl.SSLError:
            trial.note_distrust(address)
        except OSError:
            pass
        if isinstance(request, h11.Request):
            route = Route(self._upstream, address, is_secure=True, connection=host)
            try:
                await self._pass_requests(trial, agent, request, route)
            except ssl.SSLError as error:
                if error.reason == "TLSV13_ALERT_CERTIFICATE_REQUIRED":
                    cause = f"{address.name} wants the agent's own certificate, so can't be read"
                    trial.stop_opening(address, cause)
        elif time.monotonic() - started < _SECONDS_OF_A_REFUSAL:
            trial.cut_short.add(address)  # Node refuses a certificate without a word.

    async def _pass_requests(
        self, trial: TrialState, agent: Connection, first: h11.Request | None, fixed: Route | None
    ) -> None:
        """Pass on a connection's requests. Without a fixed route, each names its own host."""
        route, request = fixed, first or await agent.next_event()
        try:
            while isinstance(request, h11.Request):
                if fixed is None:
                    route = self._route_to(request.target.decode("latin-1"), route)
                    request = _with_only_its_path(request)
                assert route
                passer = pass_to_model_host if route.address in self._hosts else pass_to_other_host
                await passer(trial, Exchange(agent, request, route))
                request = await agent.next_event() if agent.start_next_exchange() else None
        finally:
            if route:
                route.close()

    def _route_to(self, url: str, last: Route | None) -> Route:
        """Return the route for a whole URL. Some clients send even HTTPS to a proxy that way."""
        address, is_secure = _address(url), url.lower().startswith("https:")
        if last and (last.address, last.is_secure) == (address, is_secure):
            return last
        if last:
            last.close()
        return Route(self._upstream, address, is_secure=is_secure)


async def _tunnel(agent: Connection, host: Connection) -> None:
    agent.transport.resume_reading()
    await tunnel(agent, host)


async def _tunnel_unread(
    trial: TrialState, agent: Connection, host: Connection, cause: str
) -> None:
    trial.note_unread(cause)
    if trial.meter.stopped:
        trial.report.refusal = trial.meter.stopped
    else:
        await _tunnel(agent, host)


def _only_http2(address: Address) -> str:
    return f"gRPC and HTTP/2 to {address.name} can't be read; choose the client's REST transport"


def _secret_in(request: h11.Request) -> str:
    login = header(request.headers, b"proxy-authorization").partition(" ")[2]
    try:
        return base64.b64decode(login).decode().partition(":")[2]
    except ValueError:
        return ""


def _address(target: str) -> Address:
    try:
        return address_of(target)
    except ValueError:
        raise h11.RemoteProtocolError("the request names no host") from None


def _with_only_its_path(request: h11.Request) -> h11.Request:
    path = re.sub(rb"^\w+://[^/?]*/?", b"/", request.target)
    return h11.Request(
        method=request.method,
        target=path,
        headers=request.headers,
        http_version=request.http_version,
    )
