"""Each API's replies, whole and streamed, and the ways in which servers bend them."""

import base64
import json
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agency_eval.wire import anthropic, bedrock, gemini, ollama, openai_chat, openai_responses
from agency_eval.wire.apis import APIS, api_at, api_of, reply_events
from agency_eval.wire.calls import Usage
from agency_eval.wire.messages import Returned
from agency_eval.wire.streams import StreamEvent, read_events
from tests.support.strategies import mutated


def read(*parts):
    events = [StreamEvent(part) for part in parts]
    return api_of(events).read_reply(events)


def calls(reply):
    return [(call.name, call.args) for call in reply.tool_calls]


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def piece(name=None, arguments="", **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_server_sent_events_follow_the_standard(end):
    text = '\ufeff: hi\n\nevent: a\ndata:1\ndata:  2\u2028\nid: 3\n\n\ndata: {"b": 1}'
    events = read_events("Text/Event-Stream; charset=utf-8", text.replace("\n", end).encode())
    assert list(events) == [StreamEvent("1\n 2\u2028", "a"), StreamEvent({"b": 1})]


@pytest.mark.parametrize(
    "fields",
    [({}, {}), ({"index": 0}, {"index": 0}), ({"id": "a"}, {"id": "b"}), ({"id": "a"},) * 2],
)
@pytest.mark.parametrize("second", ["refund", "lookup"])
def test_two_streamed_calls_stay_apart_whatever_their_index(fields, second):
    more = {key: value for key, value in fields[0].items() if key == "index"}
    reply = read(
        piece("lookup", '{"n"', **fields[0]),
        piece(None, ":1}", **more),
        piece(second, '{"n":2}', **fields[1]),
        "[DONE]",
    )
    assert calls(reply) == [("lookup", {"n": 1}), (second, {"n": 2})]


def test_interleaved_calls_and_a_name_sent_with_every_piece():
    reply = read(
        piece("a", '{"n"', index=0),
        piece("b", "", index=1),
        piece("a", ":1}", index=0),
        delta("tool_calls"),
    )
    assert calls(reply) == [("a", {"n": 1}), ("b", {})]


BLOCK = {"type": "content_block_delta", "index": 1}
STREAMS = {
    openai_chat: [
        delta(reasoning_content="Hm."),
        delta(content="Room "),
        delta("stop", content="12"),
    ],
    openai_responses: [
        {
            "type": "response.output_item.done",
            "item": {"type": "reasoning", "summary": [{"text": "Hm."}]},
        },
        {"type": "response.output_text.delta", "delta": "Room 12"},
        {"type": "response.completed", "response": {"status": "completed", "output": []}},
    ],
    anthropic: [
        {"type": "message_start", "message": {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}},
        BLOCK | {"index": 0, "delta": {"thinking": "Hm."}},
        BLOCK | {"delta": {"text": "Room 12"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ],
    gemini: [
        {"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": True}]}}]},
        {"candidates": [{"content": {"parts": [{"text": "Room 12"}]}, "finishReason": "STOP"}]},
    ],
    ollama: [
        {"model": "m", "created_at": "", "done": False, "message": {"thinking": "Hm."}},
        {"model": "m", "created_at": "", "done": True, "message": {"content": "Room 12"}},
    ],
}


@pytest.mark.parametrize("api", STREAMS)
def test_thinking_is_apart_and_an_early_end_or_an_error_shows(api):
    parts = STREAMS[api]
    assert api_of(map(StreamEvent, parts)) is api
    reply = read(*parts)
    assert (reply.text, reply.thinking, reply.is_whole, reply.fault) == (
        "Room 12",
        "Hm.",
        True,
        None,
    )
    assert not read(*parts[:-1]).is_whole
    for error in ({"error": {"message": "busy"}}, {"type": "error", "message": "busy"}):
        assert read(*parts[:-1], error).fault.message == "busy"


def test_failures_in_an_apis_own_words():
    assert read(delta(content="Ro"), delta("error")).fault
    failed = {"type": "response.failed", "response": {"error": {"code": "x", "message": "busy"}}}
    assert read(failed).fault.code == "x"


def test_a_whole_message_after_its_pieces_counts_once():
    whole = {"choices": [{"message": {"content": "Room 12."}}]}
    assert read(delta(content="Room 12."), whole).text == "Room 12."


def test_cached_tokens_are_priced_as_such_and_thinking_counts_once():
    def reply(**usage):
        return read(delta("stop") | {"usage": {"prompt_tokens": 10_000} | usage})

    cached = reply(prompt_tokens_details={"cached_tokens": 9900})
    assert cached.cost_usd("gpt-4o") == pytest.approx(100 * 2.5e-6 + 9900 * 1.25e-6)
    counts = {"completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 3}}
    assert reply(**counts, total_tokens=10_005).usage.output_tokens == 5
    assert reply(**counts, total_tokens=10_008).usage.output_tokens == 8
    assert reply(cost=0.5).cost_usd("anything") == 0.5


def test_a_tool_that_the_service_ran_has_its_result():
    content = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": "found"},
    ]
    reply = read({"type": "message", "content": content, "stop_reason": "end_turn"})
    assert calls(reply) == [("web_search", {"query": "q"})]
    assert reply.entries[1] == Returned("s", None, "found")


def frame(header, value, payload):
    headers = bytes([len(header)]) + header + b"\x07" + len(value).to_bytes(2) + value
    body = json.dumps(payload).encode()
    return (
        struct.pack(">III", 16 + len(headers) + len(body), len(headers), 0)
        + headers
        + body
        + b"0000"
    )


def test_claude_in_bedrocks_frames():
    usage = {"type": "message_delta", "usage": {"input_tokens": 2, "output_tokens": 3}}
    wrapped = [base64.b64encode(json.dumps(part).encode()) for part in (*STREAMS[anthropic], usage)]
    body = b"".join(frame(b":event-type", b"chunk", {"bytes": part.decode()}) for part in wrapped)
    reply = anthropic.read_reply(reply_events(bedrock.FRAMES, body))
    assert (reply.text, reply.usage) == ("Room 12", Usage(input_tokens=2, output_tokens=3))
    body += frame(b":exception-type", b"throttlingException", {"message": "slow"})
    assert anthropic.read_reply(reply_events(bedrock.FRAMES, body)).fault.message == "slow"


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("/openai/deployments/mine/chat/completions?api-version=1", (openai_chat, "mine")),
        ("/v1beta/openai/chat/completions", (openai_chat, "")),
        ("/backend-api/codex/responses", (openai_responses, "")),
        ("/v1/messages?beta=true", (anthropic, "")),
        ("/v1/p/publishers/anthropic/models/claude@1:streamRawPredict", (anthropic, "claude@1")),
        ("/model/us.anthropic.c-v1%3A0/invoke", (anthropic, "us.anthropic.c-v1:0")),
        ("/v1/p/publishers/google/models/gemini-4:streamGenerateContent", (gemini, "gemini-4")),
        ("/model/nova/converse-stream", (bedrock, "nova")),
        ("/v1/messages/count_tokens", None),
        ("/v1/threads/t/messages", None),
    ],
)
def test_the_path_names_the_api(path, found):
    assert api_at(path) == found


REQUEST = {
    "model": "m",
    "messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}],
    "input": [{"type": "function_call", "name": "f"}],
    "tools": [{"type": "function", "function": {"name": "f"}, "functionDeclarations": [{}]}],
}


@settings(max_examples=200)
@given(st.sampled_from(list(STREAMS.values())).flatmap(mutated), mutated(REQUEST), st.binary())
def test_no_reader_raises(parts, request, noise):
    events = [StreamEvent(part) for part in (parts if isinstance(parts, list) else [parts])]
    api_of(events)
    for api in APIS:
        assert isinstance(api.read_reply(events).thinking, str)
        assert not api.read_reply(reply_events(bedrock.FRAMES, noise)).is_whole
        if isinstance(request, dict):
            assert isinstance(api.read_request(request, "").model, str)
