"""A scripted provider that speaks each model API, and a proxy that plays the providers' hosts."""

import asyncio
import base64
import contextlib
import itertools
import json
import ssl
import threading
from dataclasses import dataclass, field

from aiohttp import web

HOSTS = ("api.openai.com", "api.anthropic.com", "generativelanguage.googleapis.com")
KEY = "made-up-key-0123456789"
TOKENS_IN, TOKENS_OUT = 1000, 100


@dataclass
class Asked:
    path: str
    headers: dict
    body: dict
    text: str
    """The body as it was sent."""

    @property
    def has_result(self):
        signs = ('"tool_call_id"', '"function_call_output"', '"tool_result"', '"functionResponse"')
        return any(sign in self.text for sign in signs)


@dataclass
class Say:
    """A reply: a text, a call of a tool, or both."""

    text: str = ""
    tool: str | None = None
    args: dict = field(default_factory=dict)
    pause: float = 0
    """Seconds before a whole reply, or before each event of a stream."""
    breaks_after: int | None = None
    """The number of events after which the connection is dropped."""
    has_usage: bool = True


def refunds(asked):
    """Call `refund` if it is offered, and then say so."""
    if '"refund"' in asked.text and not asked.has_result:
        return Say(tool="refund", args={"order": 13})
    return Say("It is refunded.")


def failing(status, message="try later"):
    return web.json_response({"error": {"message": message}}, status=status)


class _InThread:
    """A server in a thread of its own, for the length of a `with` block."""

    def __enter__(self):
        started = threading.Event()

        async def run():
            self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
            async with self._listening():
                started.set()
                await self._stopping.wait()

        self._thread = threading.Thread(target=asyncio.run, args=(run(),), daemon=True)
        self._thread.start()
        assert started.wait(30)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()


class Provider(_InThread):
    """`respond` takes what was asked, and returns a `Say` or a response of aiohttp's."""

    def __init__(self, respond=refunds, authority=None, hosts=HOSTS):
        self.respond = respond
        self.asked = []
        self.abandoned = 0
        self._ids = itertools.count(1)
        self.tls = None
        if authority:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1", "localhost", *hosts).configure_cert(self.tls)

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    @contextlib.asynccontextmanager
    async def _listening(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=self.tls, backlog=1024).start()
        self.port = runner.addresses[0][1]
        yield
        await runner.cleanup()

    async def _handle(self, request):
        if request.headers.get("upgrade", "").lower() == "websocket":
            return await _echo(request)
        if request.method != "POST":
            return web.json_response({"path": request.path_qs})
        text = await request.text()
        writer = next((w for end, w in _WRITERS.items() if request.path.endswith(end)), None)
        if writer is None:
            return web.json_response({"input_tokens": 1, "size": len(text)})
        asked = Asked(request.path, dict(request.headers), json.loads(text), text)
        self.asked.append(asked)
        say = self.respond(asked)
        if not isinstance(say, Say):
            return say
        whole, events = writer(say, asked.body, f"{next(self._ids):08}")
        try:
            if asked.body.get("stream") or "stream" in request.path:
                return await _stream(request, say, events)
            await asyncio.sleep(say.pause)
            return web.json_response(whole)
        except (asyncio.CancelledError, ConnectionError):
            self.abandoned += 1
            raise


async def _echo(request):
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    async for message in socket:
        await socket.send_str(message.data)
    return socket


async def _stream(request, say, events):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for number, event in enumerate(events):
        if number == say.breaks_after:
            request.transport.close()
            return response
        await asyncio.sleep(say.pause)
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        data = event if isinstance(event, str) else json.dumps(event)
        await response.write(f"{name}data: {data}\n\n".encode())
    await response.write_eof()
    return response


def _words(text):
    first, *rest = text.split(" ")
    return [word for word in (first, *(f" {word}" for word in rest)) if word]


def _chat(say, body, number):
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": body.get("model", "gpt-4o")}
    tokens = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT}
    usage = {"usage": tokens | {"total_tokens": TOKENS_IN + TOKENS_OUT}} if say.has_usage else {}
    message, reason = {"role": "assistant", "content": say.text or None}, "stop"
    deltas = [{"role": "assistant", "content": word} for word in _words(say.text)]
    if say.tool:
        function = {"name": say.tool, "arguments": json.dumps(say.args)}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        message["tool_calls"], reason = [call], "tool_calls"
        deltas.append({"role": "assistant", "tool_calls": [call | {"index": 0}]})
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events.append(chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]} | usage)
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return head | {"object": "chat.completion", "choices": [choice]} | usage, [*events, "[DONE]"]


def _responses(say, body, number):
    if say.tool:
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
        item |= {"name": say.tool, "arguments": json.dumps(say.args), "status": "completed"}
        started, deltas = item | {"arguments": ""}, []
    else:
        part = {"type": "output_text", "text": say.text, "annotations": []}
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        item |= {"status": "completed", "content": [part]}
        started = item | {"content": []}
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        deltas = [{"type": "response.content_part.added", "part": part | {"text": ""}} | place]
        deltas += [
            {"type": "response.output_text.delta", "delta": w} | place for w in _words(say.text)
        ]
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    usage |= {"total_tokens": TOKENS_IN + TOKENS_OUT}
    usage |= {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 0}}
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": body["model"]}
    whole = head | {"status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": started},
        *deltas,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def _messages(say, body, number):
    if say.tool:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": say.tool, "input": say.args}
        started, reason = block | {"input": {}}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(say.args)}]
    else:
        block = {"type": "text", "text": say.text}
        started, reason = block | {"text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": word} for word in _words(say.text)]
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "usage": usage}
    head["model"] = body.get("model", "claude-sonnet-4-5")
    return head | {"content": [block], "stop_reason": reason}, [
        {"type": "message_start", "message": head | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": started},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def _gemini(say, _body, _number):
    part = (
        {"functionCall": {"name": say.tool, "args": say.args}} if say.tool else {"text": say.text}
    )
    whole = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT},
    }
    return whole, [whole]


_WRITERS = {
    "/chat/completions": _chat,
    "/responses": _responses,
    "/v1/messages": _messages,
    "enerateContent": _gemini,
}


class PlayingProxy(_InThread):
    """A proxy with a password. It leads these hosts to a port on loopback, and refuses all else."""

    def __init__(self, port, hosts=HOSTS):
        self._target_port, self._hosts = port, hosts
        self.tunnels = []

    @property
    def url(self):
        return f"http://me:p%40ss@127.0.0.1:{self.port}"

    @contextlib.asynccontextmanager
    async def _listening(self):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = server.sockets[0].getsockname()[1]
        yield
        server.close()

    async def _serve(self, reader, writer):
        ended = (OSError, asyncio.IncompleteReadError, asyncio.CancelledError)
        with contextlib.closing(writer), contextlib.suppress(*ended):
            head = await reader.readuntil(b"\r\n\r\n")
            host = head.split()[1].decode().rpartition(":")[0]
            if base64.b64encode(b"me:p@ss") not in head:
                writer.write(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n")
            elif host not in self._hosts:
                writer.write(b"HTTP/1.1 403 No\r\ncontent-length: 0\r\n\r\n")
            else:
                self.tunnels.append(host)
                far_reader, far_writer = await asyncio.open_connection(
                    "127.0.0.1", self._target_port
                )
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))


async def _pipe(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
