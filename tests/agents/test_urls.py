"""An agent that is an HTTP endpoint."""

import asyncio
import json
import socket
import socketserver
import threading
import time

import pytest
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, StreamingResponse

from agency_eval import InputError, check, run
from tests.support.files import read
from tests.support.runs import all_bytes, output, outputs, stored, suite


def completion(content, **more):
    return {"choices": [{"message": {"role": "assistant", "content": content, **more}}]}


def streamed(*events, kind="text/event-stream", form="data: {}\r\n\r\n"):
    async def lines():
        for event in events:
            if isinstance(event, Exception):
                raise event
            yield form.format(event if isinstance(event, str) else json.dumps(event))
            await asyncio.sleep(0)

    return StreamingResponse(lines(), media_type=kind)


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def test_by_default_it_is_sent_a_chat_request(endpoint):
    usage = {"model": "gpt-4o", "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    url = endpoint(lambda body: completion(body["messages"][-1]["content"].upper()) | usage)
    run(agent_url=url, inputs=suite("hi"), run_id="r", params={"model": "small"})
    assert endpoint.seen[0][0] == {
        "model": "small",
        "messages": [{"role": "user", "content": "hi"}],
    }
    assert output() == "HI"
    assert stored()["metrics"]["tokensInTotal"] == 7


def test_placeholders_are_filled_in_as_json_values(endpoint):
    tasks = ['a "quote", a \\ and {k}\n', {"city": "Oslo"}]
    run(
        agent_url=endpoint(lambda body: {"data": [{"text": body}]}),
        agent_body='{"bare": {task}, "quoted": "{task}", "within": "k is {k}", "k": {k}}',
        agent_output="data[0].text",
        params={"k": 3},
        inputs=suite(*tasks),
        run_id="r",
    )
    assert outputs(2) == [{"bare": t, "quoted": t, "within": "k is 3", "k": 3} for t in tasks]


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        (
            lambda: streamed(
                delta(role="assistant"), delta(content="é "), delta(content="42"), "[DONE]"
            ),
            None,
        ),
        (lambda: streamed({"type": "start"}, {"token": "é "}, {"token": "42"}), "token"),
        (lambda: streamed("é ", "42"), None),
        (lambda: streamed({"t": "é "}, {"t": "42"}, kind="application/x-ndjson", form="{}\n"), "t"),
        (lambda: streamed("é ", "42", kind="text/plain", form="{}"), None),
    ],
    ids=["OpenAI's", "events of JSON", "events of text", "JSON lines", "plain text"],
)
def test_a_stream_is_read_to_its_end(endpoint, reply, path):
    run(agent_url=endpoint(lambda _: reply()), agent_output=path, inputs=suite("a"), run_id="r")
    assert output() == "é 42"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda: JSONResponse(completion("fine"), 404), "HTTP 404"),
        (lambda: RedirectResponse("/elsewhere"), "HTTP 307: /elsewhere"),
        (lambda: {"answer": "x"}, "--agent-output"),
        (lambda: streamed(delta(content="half"), {"error": "overloaded"}), "overloaded"),
    ],
    ids=["404", "redirect", "another shape", "error event"],
)
def test_a_bad_reply_fails_the_trial_and_is_not_retried(endpoint, reply, cause):
    summary = run(agent_url=endpoint(lambda _: reply()), inputs=suite("a"))
    assert cause in summary.inputs[0].error_message
    assert len(endpoint.seen) == 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: PlainTextResponse("overloaded", 503), "HTTP 503: overloaded"),
        (lambda: streamed(delta(content="half"), RuntimeError()), "broke off"),
    ],
    ids=["503", "cut"],
)
def test_after_an_outage_the_trial_starts_again(endpoint, quick_retries, fault, cause):
    replies = iter([fault(), completion("at last")])
    run(agent_url=endpoint(lambda _: next(replies)), inputs=suite("a"), run_id="r")
    assert output() == "at last"
    assert cause in read("runs/r/outages.json")[0]["outages"][0]["error"]


def test_a_reply_that_trickles_times_out(endpoint):
    async def trickle():
        while True:
            yield "."
            await asyncio.sleep(0.05)

    url = endpoint(lambda _: StreamingResponse(trickle()))
    assert "timed out" in run(agent_url=url, inputs=suite("a"), timeout=0.3).inputs[0].error_message


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (b"HTTP/1.1 200 OK\r\nX-Slow: ", "timed out"),
        (b"HTTP/1.1 400 Bad\r\nContent-Length: 999\r\n\r\nno such model", "400: no such model"),
    ],
    ids=["headers", "an error's body"],
)
def test_the_timeout_covers_all_of_a_reply(start, cause):
    dripped_all = []

    class Drip(socketserver.BaseRequestHandler):
        def handle(self):
            if self.request.recv(2**16):
                self.request.sendall(start)
                for _ in range(200):
                    self.request.sendall(b".")
                    time.sleep(0.05)
                dripped_all.append(True)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Drip) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        summary = run(agent_url=url, inputs=suite("a"), timeout=0.5)
        server.shutdown()
    assert cause in summary.inputs[0].error_message
    assert not dripped_all


def test_a_trial_keeps_its_cookies_and_has_no_others(endpoint):
    def respond(_):
        reply = JSONResponse(completion("ok"))
        if "cookie" not in endpoint.seen[-1][1]:
            reply.set_cookie("chat", f"n{len(endpoint.seen)}", secure=True)
        return reply

    run(agent_url=endpoint(respond), inputs=suite("a", turns=["b"]), trials=2, parallel=1)
    cookies = [headers.get("cookie") for _, headers in endpoint.seen]
    assert cookies == [None, "chat=n1", None, "chat=n3"]


def test_429_is_waited_out_and_is_not_the_agents_time(endpoint):
    replies = iter([PlainTextResponse("", 429, {"Retry-After": "1"}), completion("at last")])
    run(agent_url=endpoint(lambda _: next(replies)), inputs=suite("a"), run_id="r", timeout=0.9)
    assert output() == "at last"
    assert stored()["durationMs"] < 1000


def test_a_limit_that_never_lifts_leaves_the_trial_unfinished(endpoint, cli):
    url = endpoint(lambda _: PlainTextResponse("", 429, {"Retry-After": "99999"}))
    assert cli("run", "--agent-url", url, "--inputs", suite("a"), "--run-id", "r").returncode == 3
    assert read("runs/r/summary.json")["errorCount"] == 0


def test_headers_take_values_from_the_environment_which_are_never_stored(endpoint, cli):
    url = endpoint(lambda _: PlainTextResponse(endpoint.seen[-1][1]["authorization"], 401))
    args = ("run", "--agent-url", url, "--inputs", suite("a"), "--run-id", "r")
    args += ("--agent-header", "Authorization: Bearer $LOGIN")
    assert "$LOGIN is not set" in cli(*args).stderr
    done = cli(*args, env={"LOGIN": "first-3141592653"})
    cli("run", "--resume", "r", "--retry-failed", env={"LOGIN": "again-3141592653"})
    assert [headers["authorization"][7:12] for _, headers in endpoint.seen] == ["first", "again"]
    assert b"3141592653" not in all_bytes("runs") + done.stdout.encode()


def test_each_turn_is_one_request_with_the_trials_id(endpoint):
    run(
        agent_url=endpoint(lambda body: {"reply": body["said"].upper()}),
        agent_body='{"said": {task}, "all": {messages}, "session": {conversation}}',
        agent_output="reply",
        inputs=suite("a", turns=["b"]),
        trials=2,
    )
    bodies = [body for body, _ in endpoint.seen]
    assert [message["content"] for message in bodies[1]["all"]] == ["a", "A", "b"]
    assert bodies[0]["session"] == bodies[1]["session"] != bodies[2]["session"]


def test_tool_calls_in_a_reply_are_checked_and_unseen_ones_are_not_taken_as_none(endpoint):
    parts = [{"name": "refund", "arguments": '{"id"'}, {"arguments": ": 7}"}]
    chunks = [delta(tool_calls=[{"index": 0, "function": part}]) for part in parts]
    url = endpoint(lambda b: streamed(*chunks) if "call" in str(b) else completion("done"))
    run(
        agent_url=url,
        inputs=suite("call", "hide", checks=[{"toolNotCalled": "refund"}]),
        run_id="r",
    )
    assert [item.results[0].status for item in check("r").per_input] == ["failed", "unknown"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"agent_url": "localhost:8000"}, "not an http or https URL"),
        ({"agent_body": '{"q": 1}'}, "needs {task}"),
        ({"agent_body": '{"q": {task}'}, "not JSON"),
        ({"agent_body": '{"q": {task}, "m": {model}}'}, "--param model=VALUE"),
        ({"agent_headers": ["no colon"]}, "Name: value"),
        ({"agent_protocol": "adk"}, "--param appName="),
        ({"agent_protocol": "a2a", "agent_body": '{"q": {task}}'}, "Drop one"),
        ({"agent_headers": ["X-Team: a", "x-team: b"]}, "two values"),
        ({}, "nothing answers"),
    ],
)
def test_bad_usage_is_refused_before_any_request(options, complaint):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=complaint):
            run(inputs=suite("a"), **{"agent_url": url} | options)
