"""A model service on loopback that speaks the four wire formats."""

import asyncio
import inspect
import json
import re
import threading
from dataclasses import dataclass, field

from aiohttp import web

DROP = object()
HANG = object()
GOOGLE_TOKEN = "ya29.token-0123456789"
_WIRES = {
    "/messages": "anthropic",
    "/invoke": "anthropic",
    ":rawPredict": "anthropic",
    ":generateContent": "gemini",
    "/api/chat": "ollama",
}
_ENDINGS = {
    "openai": {"done": "stop", "cut": "length", "refused": "content_filter"},
    "anthropic": {"done": "end_turn", "cut": "max_tokens", "refused": "refusal"},
    "gemini": {"done": "STOP", "cut": "MAX_TOKENS", "refused": "SAFETY"},
    "ollama": {"done": "stop", "cut": "length"},
}


@dataclass
class Call:
    wire: str
    path: str
    headers: dict
    body: dict
    url: str = ""
    """As it was asked for, which is whole if the server was used as a proxy."""

    @property
    def user(self):
        if self.wire == "gemini":
            return self.body["contents"][-1]["parts"][0]["text"]
        return self.body["messages"][-1]["content"]


@dataclass
class Text:
    text: str
    ending: str = "done"
    usage: bool = True
    extra: dict = field(default_factory=dict)
    """Members to add to the reply's body, or to replace."""


@dataclass
class Http:
    status: int
    body: object = field(default_factory=lambda: {"error": {"message": "something went wrong"}})
    headers: dict = field(default_factory=dict)


def section(user, title):
    found = re.search(rf"^# {title} \[(\w+)\]:\n(.*?)\n\[end \1\]", user, re.S | re.M)
    return found and found[2]


def vote(winner, confidence=90, explanation=None):
    said = "Neither is better." if winner == "tie" else f"[[{winner}]] is better."
    return {"explanation": explanation or said, "winner": winner, "confidence": confidence}


def prefers_good(request):
    """Prefers, or scores 90, the response that says "good". Takes a Call or a Request."""
    if (single := section(request.user, "Response")) is not None:
        return {"explanation": "As it says.", "score": 90 if "good" in single else 20}
    a, b = ("good" in (section(request.user, f"Response {side}") or "") for side in "AB")
    return vote("tie" if a == b else "A" if a else "B")


def leans_to_good(request, choices):
    """As `prefers_good`, for a ScriptedChoiceModel."""
    if (single := section(request.user, "Response")) is not None:
        return [0.1, 0.1, 0.1, 0.1, 0.6][:: 1 if "good" in single else -1]
    a, b = ("good" in (section(request.user, f"Response {side}") or "") for side in "AB")
    return [0.5, 0.5] if a == b else [0.9, 0.1] if a else [0.1, 0.9]


class Server:
    """`respond` turns a Call into a dict (sent as the reply's JSON), Text, Http, DROP or HANG."""

    def __init__(self, respond=prefers_good, latency=0, tls=None):
        self.tls = tls
        self.respond = respond
        self.latency = latency
        self.calls = []
        self.in_flight = self.peak = 0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=2**28)
        app.router.add_post("/token", _issue_token)
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None
        )
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(
            web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024, ssl_context=self.tls).start()
        )
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def env(self):
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": "sk-test-0123456789abcdef"}

    async def _handle(self, request):
        wire = next((wire for end, wire in _WIRES.items() if request.path.endswith(end)), "openai")
        call = Call(
            wire, request.path, dict(request.headers), await request.json(), request.raw_path
        )
        self.calls.append(call)
        answer = self.respond(call)
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, Http):
            text = answer.body if isinstance(answer.body, str) else json.dumps(answer.body)
            return web.Response(
                status=answer.status,
                text=text,
                headers=answer.headers,
                content_type="application/json",
            )
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            await asyncio.sleep(3600 if answer is HANG else self.latency)
        finally:
            self.in_flight -= 1
        if answer is DROP:
            request.transport.close()
            return web.Response()
        return web.json_response(
            _body(call, answer if isinstance(answer, Text) else Text(json.dumps(answer)))
        )


async def _issue_token(_request):
    """Signs in any Google service account."""
    return web.json_response({"access_token": GOOGLE_TOKEN, "expires_in": 3600})


def _body(call, answer):
    """Each reports 100 tokens in and 20 out, in its own way."""
    reason, message = (
        _ENDINGS[call.wire][answer.ending],
        {"role": "assistant", "content": answer.text},
    )
    if call.wire == "openai":
        body = {"id": "c", "object": "chat.completion", "created": 1, "model": call.body["model"]}
        body["choices"] = [{"index": 0, "message": message, "finish_reason": reason}]
        usage = {"usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}}
    elif call.wire == "anthropic":
        blocks = [{"type": "thinking", "thinking": "{"}, {"type": "text", "text": answer.text}]
        body = {"content": blocks, "stop_reason": reason}
        usage = {"usage": {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 20}}
    elif call.wire == "gemini":
        parts = [{"text": '{"', "thought": True}, {"text": answer.text}]
        body = {"candidates": [{"content": {"parts": parts}, "finishReason": reason}]}
        usage = {
            "usageMetadata": {
                "promptTokenCount": 100,
                "candidatesTokenCount": 5,
                "thoughtsTokenCount": 15,
            }
        }
    else:
        body = {"message": message, "done_reason": reason}
        usage = {"prompt_eval_count": 100, "eval_count": 20}
    return body | (usage if answer.usage else {}) | answer.extra
