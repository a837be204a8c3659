"""Telling what a request to a model host is, and passing it on as that."""

import asyncio
import re
from typing import Any

from agency_eval.core import json_text, prices
from agency_eval.core.limits import MAX_CALL_BYTES, MEGABYTE
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import remember_secrets
from agency_eval.gateway.connections import header
from agency_eval.gateway.encodings import Decoder
from agency_eval.gateway.exchanges import Capture, Exchange
from agency_eval.gateway.fingerprints import keys_in
from agency_eval.gateway.model_calls import ModelCall, refuse
from agency_eval.gateway.trials import TrialState
from agency_eval.wire import openai_responses
from agency_eval.wire.apis import Api, api_at, reply_events

# A POST to one of these calls no model. Any other that can't be read may be a model's call.
_NO_MODEL = re.compile(
    r".*(count[-_]?tokens\b.*|input_tokens|/(de)?tokenize|/moderations|/api/show|/traces/ingest)"
    r"|.*/(files|uploads|vector_stores|cachedContents|oauth2?)\b.*|.*openai.*/conversations\b.*"
    r"|api\.anthropic\.com/api/.*|chatgpt\.com/(?!.*(responses|conversation)).*",
    re.I,
)
_SHORTEST_KEY = 12  # Anything shorter is a placeholder.
_A_RESPONSE = re.compile(r".*/responses/([^/]+)")


async def pass_to_model_host(client: TrialState, exchange: Exchange) -> None:
    endpoint = one_line(exchange.route.address.name + exchange.path, 120)
    if header(exchange.request.headers, b"upgrade").lower() == "websocket":
        _note_request(client, exchange)
        await _pass_websocket(client, exchange, endpoint)
    else:
        with client.caller() as trial:
            _note_request(trial, exchange)
            await _pass_request(trial, exchange, endpoint)


def _note_request(trial: TrialState, exchange: Exchange) -> None:
    keys = keys_in(exchange.target, list(exchange.request.headers))
    remember_secrets(keys)
    trial.report.keys |= {key for key in keys if len(key) >= _SHORTEST_KEY}
    trial.reached.add(exchange.route.address)


async def _pass_request(trial: TrialState, exchange: Exchange, endpoint: str) -> None:
    place = exchange.route.address.host + exchange.path
    response = _A_RESPONSE.fullmatch(exchange.path)
    if exchange.method == "POST" and (found := api_at(exchange.path)):
        await _pass_call(trial, exchange, endpoint, *found)
    elif exchange.method == "POST" and not _NO_MODEL.fullmatch(place):
        await _pass_unread(trial, exchange, f"calls to {endpoint} can't be read")
    elif response and response[1] in trial.background:
        await _fetch_background_reply(trial, exchange, response[1])
    else:
        if response and exchange.method == "DELETE":
            trial.stop_sharing("the agent deletes responses that the other side may need")
        await exchange.forward()


async def pass_to_other_host(trial: TrialState, exchange: Exchange) -> None:
    """Pass plain HTTP on untouched, though its path may show that it calls a model."""
    address = exchange.route.address
    trial.note_other_host(address)
    if exchange.method == "POST" and _calls_a_model(exchange.path):
        cause = f"{address.name} is no known model host; pass --model-host {address}"
        await _pass_unread(trial, exchange, cause)
    else:
        await exchange.forward()


def _calls_a_model(path: str) -> bool:
    """Say whether a path is a model's beyond doubt. Many services have a /responses."""
    return path.endswith(("/chat/completions", "/v1/responses")) or "enerateContent" in path


async def _pass_call(
    trial: TrialState, exchange: Exchange, endpoint: str, api: Api, model: str
) -> None:
    if not prices.is_loaded():  # It loads while the provider works.
        asyncio.get_running_loop().run_in_executor(None, prices.preload)
    await exchange.read_body(MAX_CALL_BYTES)
    if exchange.is_body_read:
        await ModelCall(trial, exchange, api, model, _json_body(exchange)).answer()
    else:
        cause = f"a request to {endpoint} is over {MAX_CALL_BYTES // MEGABYTE} MB"
        await _pass_unread(trial, exchange, cause)


def _json_body(exchange: Exchange) -> dict[str, Any]:
    decoder = Decoder(header(exchange.request.headers, b"content-encoding"))
    try:
        body = json_text.decode(decoder.decode(exchange.body))
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


async def _pass_unread(trial: TrialState, exchange: Exchange, cause: str) -> None:
    trial.note_unread(cause)
    if refusal := trial.meter.stopped:
        trial.report.refusal = refusal
        await exchange.read_body(MAX_CALL_BYTES)
        await refuse(exchange, refusal)
    else:
        await exchange.forward()


async def _pass_websocket(trial: TrialState, exchange: Exchange, endpoint: str) -> None:
    originator = header(exchange.request.headers, b"originator")
    if originator.lower().startswith("codex") and exchange.path.endswith("/responses"):
        await exchange.read_body(0)
        await exchange.agent.answer(426, [])  # Codex then makes the same calls over HTTP.
    else:
        cause = f"a WebSocket to {endpoint} can't be read; have the agent use HTTP"
        await _pass_unread(trial, exchange, cause)


async def _fetch_background_reply(trial: TrialState, exchange: Exchange, reply_id: str) -> None:
    capture = Capture()
    try:
        await exchange.forward(capture)
    finally:
        kind = header(capture.headers, b"content-type")
        reply = openai_responses.read_reply(reply_events(kind, bytes(capture.body)))
        if reply.is_whole and (record := trial.background.pop(reply_id, None)):
            record(reply)
