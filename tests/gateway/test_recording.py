"""What the gateway records of a trial's calls, and how it keeps a budget."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from agency_eval.gateway.metering import Limits, Meter
from agency_eval.gateway.options import OwnPrice
from tests.gateway.clients import CHAT, chat, client_of, of_type, opened
from tests.support.provider import Say

TOOLS = [{"type": "function", "function": {"name": "refund", "description": "d" * 500}}]


def converse(provider, turns, window=None):
    provider.respond = lambda _: Say(tool="refund", args={"order": 13})
    messages = [{"role": "user", "content": "go"}]
    with opened() as gateway, gateway.passage() as passage, client_of(passage) as client:
        for turn in range(turns):
            sent = [{"role": "system", "content": "s" * 500}, *messages[-(window or 10**6) :]]
            reply = client.post(CHAT, json=chat(messages=sent, tools=TOOLS)).json()
            messages.append(message := reply["choices"][0]["message"])
            call_id = message["tool_calls"][0]["id"]
            messages.append({"role": "tool", "tool_call_id": call_id, "content": f"{turn:0500}"})
        return passage.ticket.hand_in()


def test_a_request_for_a_tool_and_its_result_are_a_tool_call(provider):
    report = converse(provider, 2)
    first, start, end, second = report.events
    assert (start["toolName"], start["args"], end["output"]) == ("refund", {"order": 13}, "0" * 500)
    assert [message["role"] for message in first["messages"]] == ["system", "user"]
    assert [message["role"] for message in second["messages"]] == ["assistant", "tool"]
    assert (second["history"], second["tools"]) == ([[0, 4]], [{"name": "refund"}])
    assert first["tools"] == [TOOLS[0]["function"]]


@pytest.mark.parametrize("window", [None, 6])
def test_a_trace_grows_in_proportion_to_the_conversation(provider, window):
    short, long = (converse(provider, turns, window) for turns in (20, 80))
    assert len(of_type(long, "toolCall")) == 79
    assert len(json.dumps(long.events)) < 4.2 * len(json.dumps(short.events))


def test_a_history_that_was_given_is_no_call_of_the_agents(provider):
    call = {"id": "c", "function": {"name": "refund", "arguments": "{}"}}
    given = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c"}]
    with opened() as gateway, gateway.passage() as passage:
        client_of(passage).post(CHAT, json=chat(messages=given))
        assert not of_type(passage.ticket.hand_in(), "toolCallStart")


def test_a_background_reply_that_is_never_fetched_is_unread(provider):
    taken = {"object": "response", "id": "resp_1", "status": "queued", "output": []}
    provider.respond = lambda _: web.json_response(taken)
    with opened() as gateway, gateway.passage() as passage:
        client_of(passage).post("https://api.openai.com/v1/responses", json={"background": True})
        assert "background" in passage.ticket.hand_in().totals.causes[0]


def spend(limits, calls=8, prices=None, **fields):
    """Make calls from four threads, and return their statuses with the report."""
    with opened(prices=prices) as gateway, gateway.passage(meter=Meter(limits)) as passage:
        with client_of(passage) as client, ThreadPoolExecutor(4) as pool:
            replies = list(pool.map(lambda _: client.post(CHAT, json=chat(**fields)), range(calls)))
        return sorted(reply.status_code for reply in replies), passage.ticket.hand_in()


@pytest.mark.parametrize("limits", [Limits(max_cost=0.012), Limits(max_tokens=4000)])
def test_a_limit_is_kept_call_by_call(provider, limits):
    provider.respond = lambda _: Say("ok", pause=0.05)
    statuses, report = spend(limits)
    assert (statuses, len(provider.asked)) == ([200] * 3 + [402] * 5, 3)
    assert "is reached" in report.refusal


def test_a_request_that_alone_would_pass_the_limit_is_not_sent(provider):
    assert spend(Limits(max_cost=0.01), calls=1, text="word " * 100_000)[0] == [402]


def test_a_limit_on_cost_stops_at_a_model_with_no_price(provider):
    statuses, report = spend(Limits(max_cost=1), model="mine")
    assert statuses.count(200) == 1
    assert "--price mine=IN,OUT" in report.refusal and "--max-tokens" in report.refusal
    statuses, report = spend(Limits(max_cost=1), prices={"mine": OwnPrice(1, 10, 1)}, model="mine")
    assert (statuses, report.totals.paid_usd) == ([200] * 8, pytest.approx(8 * 0.002))


def test_a_limit_stops_at_a_stream_with_no_usage(provider):
    provider.respond = lambda _: Say("ok", has_usage=False)
    assert "include_usage" in spend(Limits(max_tokens=10**6), stream=True)[1].refusal
