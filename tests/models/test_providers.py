"""One contract, against each service's wire format."""

import asyncio
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from agency_eval import UnfinishedError, judge
from tests.support.files import make_run, record
from tests.support.server import DROP, Http, Server, Text, prefers_good, vote

KEY = "sk-secret-0123456789"
# The judge: its URL's variable and suffix, its key's variable, and the path that it posts to.
PROVIDERS = {
    "openai:gpt-6.1-terra": ("OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY", "/v1/chat/completions"),
    "azure:gpt-4o": (
        "AZURE_OPENAI_ENDPOINT",
        "/",
        "AZURE_OPENAI_API_KEY",
        "/openai/v1/chat/completions",
    ),
    "openrouter:openai/gpt-4o": (
        "OPENROUTER_BASE_URL",
        "/v1",
        "OPENROUTER_API_KEY",
        "/v1/chat/completions",
    ),
    "anthropic:claude-sonnet-5-6": ("ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY", "/v1/messages"),
    "gemini:gemini-4-hydrogen": (
        "GOOGLE_GEMINI_BASE_URL",
        "",
        "GEMINI_API_KEY",
        "/v1beta/models/gemini-4-hydrogen:generateContent",
    ),
    "ollama:llama3:8b": ("OLLAMA_HOST", "", "OLLAMA_API_KEY", "/api/chat"),
}


@pytest.fixture(params=PROVIDERS)
def service(request, monkeypatch, quick_retries):
    url_variable, suffix, key_variable, path = PROVIDERS[request.param]
    with Server() as server:
        monkeypatch.setenv(url_variable, server.url + suffix)
        monkeypatch.setenv(key_variable, KEY)
        monkeypatch.setenv("AGENCY_EVAL_JUDGE", request.param)
        server.path = path
        yield server


def compare(**options):
    return judge(record("a.json", "bad"), record("b.json", "good"), goal="g", **options)


def in_turn(*answers):
    waiting = list(answers)
    return lambda call: waiting.pop(0) if waiting else prefers_good(call)


def test_a_verdict_with_its_usage(service):
    verdict = compare()
    usage, call = verdict.details.usage, service.calls[0]
    assert verdict.winner == "B"
    assert usage.calls == 3
    assert usage.input_tokens == 300
    assert usage.output_tokens == 60
    assert usage.cost_usd == 0 if call.wire == "ollama" else 0 < usage.cost_usd < 0.01
    assert call.path == service.path
    assert KEY in str(call.headers)
    body = json.dumps(call.body)
    assert '"additionalProperties": false' in body
    assert "temperature" not in body
    if call.wire == "ollama":
        assert call.body["truncate"] is False
        assert call.body["shift"] is False
        assert call.body["options"]["num_ctx"] == 8192


def test_options_are_sent_when_asked_for(service):
    compare(judge_options={"temperature": 0.5})
    assert '"temperature": 0.5' in json.dumps(service.calls[0].body)


def test_passing_faults_are_retried(service):
    service.respond = in_turn(
        Http(500), Http(429), DROP, Http(200, "<html>"), Text("{}"), Text('{"expl', "cut")
    )
    assert compare(samples=1).winner == "B"
    assert len(service.calls) == 7


def test_a_reply_that_is_always_cut_off_says_so(service):
    service.respond = lambda call: Text('{"explanation": "It na', "cut")
    with pytest.raises(UnfinishedError, match="cut off"):
        compare(samples=1)
    assert len(service.calls) == 8


def test_a_reply_without_usage_has_an_unknown_cost(service):
    service.respond = lambda call: Text(json.dumps(vote("tie")), usage=False)
    assert compare().details.usage.cost_usd is None


def test_a_server_that_rejects_the_schema_is_asked_for_plain_json(service):
    def respond(call):
        has_schema = '"additionalProperties": false' in json.dumps(call.body)
        return (
            Http(400, {"error": "structured outputs are not supported"})
            if has_schema
            else prefers_good(call)
        )

    service.respond = respond
    assert compare().winner == "B"


def test_a_bad_key_stops_the_job_and_is_never_shown(service, capsys):
    service.respond = lambda call: Http(401, {"error": {"message": f"Incorrect key {KEY}"}})
    verdict = judge(
        make_run("a", ["x"] * 50), make_run("b", ["y"] * 50), concurrency=1, out="v.json"
    )
    assert len(service.calls) == 1
    assert "_API_KEY" in verdict.stopped
    assert KEY not in repr(verdict) + Path("v.json").read_text() + capsys.readouterr().err


def test_an_overflow_or_a_refusal_fails_only_its_input(service):
    def respond(call):
        if "task q0" in call.user or ("task q1" in call.user and call.wire == "ollama"):
            return Http(400, {"error": {"message": "prompt is too long"}})
        return Text("", "refused") if "task q1" in call.user else prefers_good(call)

    service.respond = respond
    verdict = judge(make_run("a", ["bad"] * 3), make_run("b", ["good"] * 3))
    assert len(verdict.not_counted) == 2
    assert verdict.wins_b == 1
    assert len(service.calls) == 9
    assert verdict.stopped is None


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (Http(429, {"error": {"type": "insufficient_quota"}}), "no quota"),
        (Http(429, {"error": {"code": "project_spend_limit_exceeded"}}), "no quota"),
        (
            Http(429, {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}),
            "no quota",
        ),
        (
            Http(429, {"error": {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}]}}),
            "no quota",
        ),
        (Http(402), "no quota"),
        (Http(200, {"error": {"code": 402, "message": "no credit"}}), "no quota"),
        (Http(400, {"error": {"message": "API key not valid"}}), "did not accept the key"),
        (Http(404), "was not found"),
        (Http(307, headers={"Location": "/elsewhere"}), "was not found"),
        (Http(500, headers={"x-should-retry": "false"}), "HTTP 500"),
        (Http(429, headers={"Retry-After": "86400"}), "asks for a wait"),
    ],
)
def test_errors_that_are_not_retried(server, answer, complaint):
    server.respond = lambda call: answer
    with pytest.raises(UnfinishedError, match=complaint):
        compare(samples=1)
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        (Http(429, headers={"Retry-After": "1"}), 1),
        (Http(429, headers={"retry-after-ms": "1500", "Retry-After": "9"}), 1.5),
        (Http(429, {"error": {"details": [{"retryDelay": "34.07s"}]}}), 34.07),
    ],
)
def test_the_wait_that_a_service_asks_for_is_kept(server, monkeypatch, answer, seconds):

    waits = []
    monkeypatch.setattr(
        "agency_eval.models.retry.asyncio",
        SimpleNamespace(sleep=lambda s: asyncio.sleep(0, waits.append(s))),
    )
    server.respond = in_turn(answer, answer)
    assert compare(samples=1).winner == "B"
    assert [seconds <= wait <= 1.1 * seconds for wait in waits] == [True, True]


def test_an_older_server_gets_the_older_name_for_the_cap(server):
    complaint = Http(400, {"error": {"message": "unknown field max_completion_tokens"}})
    server.respond = lambda call: (
        complaint if "max_completion_tokens" in call.body else prefers_good(call)
    )
    assert compare().winner == "B"
    assert server.calls[-1].body["max_tokens"] == 4096


def test_the_first_key_that_is_set_chooses_the_judge(cli):
    args = "judge", record("a.json", "x"), record("b.json", "y"), "--goal", "g", "--dry-run"
    keys = {}
    assert "Judge: local:HuggingFaceTB/SmolLM3-3B" in cli(*args).stderr
    for variable, name in (
        ("GEMINI_API_KEY", "gemini"),
        ("ANTHROPIC_API_KEY", "anthropic"),
        ("OPENAI_API_KEY", "openai"),
    ):
        keys[variable] = KEY
        assert f"Judge: {name}:" in cli(*args, env=keys).stderr
