"""The protocols that an agent's server may speak, and streams that are its own."""

import json
import random
from pathlib import Path

import pytest
from starlette.responses import Response

from agency_eval import check, run
from agency_eval.records.transcript import read_transcript
from agency_eval.wire.servers.protocols import READERS
from agency_eval.wire.streams import StreamEvent
from tests.support import protocols
from tests.support.files import read
from tests.support.protocols import ARGS, STREAMS, TOOLS, a2a_status, chunk, server_sent
from tests.support.runs import output, suite


@pytest.fixture
def trial_of(endpoint):
    """Runs one trial against a server with one reply, and returns its error and its transcript."""

    def run_trial(reply, checks=(), **options):
        if isinstance(reply, list):
            reply = Response(server_sent(reply), media_type="text/event-stream")
        url = endpoint(lambda _: reply)
        summary = run(agent_url=url, inputs=suite("Hi", checks=list(checks)), run_id="r", **options)
        log = next(Path("runs/r").rglob("statelog.jsonl"))
        return summary.inputs[0].error_message, read_transcript(log)

    return run_trial


def statuses():
    return [result.status for result in check("r").per_input[0].results]


@pytest.mark.parametrize("name", STREAMS)
def test_text_thinking_calls_and_usage_are_told_apart(trial_of, name):
    error, transcript = trial_of(STREAMS[name], [{"noUnfinishedTools": True}])
    assert (error, transcript.response) == (None, "Room 12.")
    assert [(call.name, call.args) for call in transcript.tool_calls] == [(t, ARGS) for t in TOOLS]
    assert statuses() == ["passed"]
    if name not in ("chat", "responses", "a2a"):
        assert [call.result for call in transcript.tool_calls] == ["done", "done"]
    if name != "a2a":
        assert transcript.tokens == 2020
        assert transcript.cost_usd == pytest.approx((200 * 2.5 + 1800 * 1.25 + 20 * 10) / 1e6)


@pytest.mark.parametrize("name", ["ai_sdk", "responses", "langgraph_values"])
def test_a_remark_on_the_way_is_no_answer_but_was_said(trial_of, name):
    checks = [{"equals": "Room 12."}, {"notContains": "look"}, {"notContains": "Hmm"}]
    trial_of(STREAMS[name], [*checks, {"maxTurns": 1}])
    assert statuses() == ["passed", "failed", "passed", "passed"]


def without_its_end(name):
    ending_events = {"chat": 3, "ai_sdk": 2}.get(name, 1)
    return STREAMS[name][:-ending_events]


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_that_closes_early_fails_and_keeps_its_calls(trial_of, name):
    error, transcript = trial_of(without_its_end(name), [{"notContains": "x"}, {"noErrors": True}])
    assert "broke off" in error
    assert [call.name for call in transcript.tool_calls] == list(TOOLS)
    assert "passed" not in statuses()


ENDINGS = [
    ("chat", chunk("error")),
    ("responses", {"type": "response.failed", "response": {"error": {"message": "bad"}}}),
    ("ai_sdk", {"type": "error", "errorText": "bad"}),
    ("ai_sdk", {"type": "abort"}),
    ("ag_ui", {"type": "RUN_ERROR", "message": "bad"}),
    ("ag_ui", {"type": "RUN_FINISHED", "outcome": {"type": "cancelled"}}),
    ("langgraph_values", ("error", {"error": "ValueError", "message": "bad"})),
    ("adk", {"error": "ValueError: bad"}),
    ("adk", {"author": "shop", "invocationId": "e", "errorCode": "SAFETY"}),
    ("a2a", a2a_status("FAILED")),
    ("a2a", {"jsonrpc": "2.0", "error": {"code": -32603, "message": "bad"}}),
]


@pytest.mark.parametrize(("name", "ending"), ENDINGS, ids=[name for name, _ in ENDINGS])
def test_an_error_in_a_stream_is_the_agents_failure(trial_of, endpoint, name, ending):
    error, _ = trial_of([*without_its_end(name), ending])
    assert "holds an error" in error
    assert len(endpoint.seen) == 1


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "bad"}}, None),
        ({"__error__": {"error": "ValueError", "message": "bad"}}, None),
        ({"answer": "Half", "error": "bad"}, "answer"),
    ],
)
def test_so_is_an_error_in_a_200(trial_of, body, path):
    error, _ = trial_of(body, agent_body='{"q": {task}}', agent_output=path)
    assert "holds an error" in error
    assert "bad" in error


def test_an_answer_that_has_a_field_named_error_can_be_chosen(trial_of):
    assert trial_of({"error": "no such date"}, agent_output="$")[0] is None


@pytest.mark.parametrize(
    "ending",
    [
        ("error", {"error": "OpenAIRateLimitError", "message": "An internal error occurred"}),
        {"type": "RUN_ERROR", "message": "Wait.", "code": "429"},
        {"type": "error", "error": {"type": "overloaded_error", "message": "Wait."}},
    ],
)
def test_an_error_whose_code_is_a_rate_limit_is_an_outage(endpoint, quick_retries, ending):
    start = STREAMS["langgraph_values"][:1] if isinstance(ending, tuple) else []
    bodies = iter([server_sent([*start, ending]), server_sent(STREAMS["chat"])])
    url = endpoint(lambda _: Response(next(bodies), media_type="text/event-stream"))
    run(agent_url=url, inputs=suite("Hi"), run_id="r")
    assert output() == "Room 12."
    assert len(read("runs/r/outages.json")) == 1


def test_a_tool_that_fails_is_recorded_as_failed(trial_of):
    events = [
        {"type": "tool-input-available", "toolCallId": "1", "toolName": "refund", "input": {}},
        {"type": "tool-output-error", "toolCallId": "1", "errorText": "declined"},
        {"type": "text-delta", "id": "t", "delta": "Sorry."},
        {"type": "finish"},
    ]
    error, transcript = trial_of(events)
    assert error is None
    assert [(call.state, call.error) for call in transcript.tool_calls] == [("failed", "declined")]


@pytest.mark.parametrize(
    ("events", "status"),
    [
        ([{"type": "text-delta", "id": "t", "delta": "Hi"}, {"type": "finish"}], "passed"),
        ([a2a_status("COMPLETED", {"text": "Hi"})], "unknown"),
    ],
)
def test_no_calls_means_none_only_where_the_protocol_reports_them(trial_of, events, status):
    trial_of(events, [{"toolNotCalled": "refund"}])
    assert statuses() == [status]


DATA_STREAM = 'f:{"messageId":"m"}\n0:"Room "\ng:"Hmm."\n0:"12."\nd:{"finishReason":"stop"}\n'


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        ({"messages": protocols.langchain_messages()}, {}),
        (Response(json.dumps(STREAMS["adk"]), media_type="application/json"), {}),
        (Response(DATA_STREAM, media_type="text/plain"), {}),
        ({"message": {"messageId": "m", "parts": [{"text": "Room 12."}]}}, {}),
        (STREAMS["adk"], {"agent_output": "content.parts.0.text"}),
        (STREAMS["ai_sdk"], {"agent_output": "delta"}),
        ([chunk(content="<think>Hmm.</think>\nRoom 12."), "[DONE]"], {}),
        (
            [STREAMS["langgraph_values"][0], *(("values", {"a": a}) for a in ("No", "Room 12."))],
            {"agent_output": "a"},
        ),
    ],
    ids=[
        "LangGraph's wait",
        "ADK's run",
        "AI SDK 4",
        "A2A's message",
        "ADK with a path",
        "AI SDK with a path",
        "tags",
        "a graph's state",
    ],
)
def test_other_forms_of_these_protocols(trial_of, reply, options):
    error, transcript = trial_of(reply, **options)
    assert (error, transcript.response) == (None, "Room 12.")


def own(*kinds_and_texts):
    return [{"type": kind, "text": text} for kind, text in kinds_and_texts]


PARTS = [("part", "Room "), ("part", "12.")]


@pytest.mark.parametrize(
    ("events", "options"),
    [
        (own(("thinking", "Hmm."), ("tool_args", "{}"), *PARTS), {}),
        (own(*PARTS, ("whole", "Room 12.")), {}),
        (own(*PARTS, ("part", "Room 12.")), {}),
        (own(("part", "Ro"), ("part", "Room 1"), ("part", "Room 12.")), {}),
        (own(("note", "Hmm."), *PARTS), {"agent_events": "part"}),
        ([("note", {"text": "Hmm."}), ("say", {"text": "Room 12."})], {"agent_events": "say"}),
        ([{"text": "Hmm."}, {"text": "Room 12.", "last": True}], {"agent_events": "last=true"}),
        (own(("part", "Room 9."), ("part", "Room 12.")), {"agent_join": "replace"}),
        (
            [*own(*PARTS), {"type": "tool_error", "error": "x"}, {"type": "bye"}],
            {"agent_end": "bye"},
        ),
    ],
)
def test_the_answer_in_a_stream_of_the_servers_own(trial_of, events, options):
    error, transcript = trial_of(events, agent_output="text", **options)
    assert (error, transcript.response) == (None, "Room 12.")


@pytest.mark.parametrize(
    ("events", "options", "cause"),
    [
        (own(("note", "Hmm."), *PARTS), {}, "--agent-event"),
        (own(("part", "1"), ("part", "1")), {}, "--agent-join"),
        (own(*PARTS), {"agent_events": "prat"}, "no answer in the events prat"),
        (own(*PARTS), {"agent_end": "bye"}, "broke off"),
        ([*own(*PARTS), '{"type": "pa'], {}, "broke off"),
        ([*own(*PARTS), {"type": "error"}], {}, "holds an error"),
        ([*own(*PARTS), {"event": "workflow_failed"}], {}, "holds an error"),
        ([*own(*PARTS), {"finish_reason": "error"}], {}, "holds an error"),
    ],
)
def test_such_a_stream_is_not_guessed_at(trial_of, events, options, cause):
    assert cause in trial_of(events, agent_output="text", **options)[0]


def test_events_that_look_repeated_can_be_added_up(trial_of):
    _, transcript = trial_of(
        own(("part", "ha"), ("part", "ha")), agent_output="text", agent_join="add"
    )
    assert transcript.response == "haha"


@pytest.mark.parametrize(
    ("protocol", "latest"),
    [
        ("responses", lambda body: body["input"][2]["content"]),
        ("ai-sdk", lambda body: body["messages"][2]["parts"][0]["text"]),
        ("ag-ui", lambda body: body["messages"][2]["id"] and body["messages"][2]["content"]),
        ("langgraph", lambda body: body["input"]["messages"][2]["content"]),
        ("a2a-0.3", lambda body: body["params"]["message"]["parts"][0]["text"]),
    ],
)
def test_a_protocols_request_is_written_for_each_turn(endpoint, protocol, latest):
    url = endpoint(lambda _: {"choices": [{"message": {"content": "ok"}}]})
    run(agent_url=url, agent_protocol=protocol, inputs=suite("a", turns=["b"]))
    assert latest(endpoint.seen[1][0]) == "b"


def test_adk_gets_one_session_for_a_trial(endpoint):
    url = endpoint(lambda _: STREAMS["adk"][-1])
    run(
        agent_url=url, agent_protocol="adk", params={"appName": "s"}, inputs=suite("a", turns=["b"])
    )
    created, *turns = (body for body, _ in endpoint.seen)
    assert [turn["sessionId"] for turn in turns] == [created["sessionId"]] * 2


def test_a2a_carries_on_a_task_that_asked_for_more(endpoint):
    url = endpoint(lambda _: a2a_status("INPUT_REQUIRED", {"text": "Which order?"}))
    run(agent_url=url, agent_protocol="a2a", inputs=suite("a", turns=["b"]), run_id="r")
    assert [body["params"]["message"].get("taskId") for body, _ in endpoint.seen] == [None, "t"]
    assert endpoint.seen[0][1]["a2a-version"] == "1.0"
    assert output() == "Which order?"


def damaged(value, chance):
    if chance.random() < 0.08:
        return chance.choice([None, 7, "text", [], {}, [[1]], {"a": None}, True])
    if isinstance(value, dict):
        return {key: damaged(item, chance) for key, item in value.items()}
    return [damaged(item, chance) for item in value] if isinstance(value, list | tuple) else value


def test_no_reader_raises_on_damaged_events():
    chance, replies = random.Random(1), 0
    for stream in list(STREAMS.values()) * 150:
        named = (event if isinstance(event, tuple) else (None, event) for event in stream)
        events = [StreamEvent(damaged(data, chance), name) for name, data in named]
        for reader in READERS:
            if sum(reader.is_reply(event) for event in events):
                replies += reader.read_reply(events, "Hi").is_whole
    assert replies > 500
