"""One contract, against each service's wire format."""

import asyncio
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from agency_eval import UnfinishedError, judge
from tests.models.services import KEY, compare, in_turn, suite
from tests.support.files import make_run, record
from tests.support.server import DROP, Http, Text, prefers_good, vote


def test_a_verdict_with_its_usage(service):
    verdict = compare()
    usage, call = verdict.details.usage, service.calls[0]
    assert verdict.winner == "B"
    assert usage.calls == 3
    assert usage.input_tokens == 300
    assert usage.output_tokens == 60
    assert usage.cost_usd == 0 if call.wire == "ollama" else 0 < usage.cost_usd < 0.01
    assert call.path == service.path
    assert service.key in str(call.headers)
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


def cap_of(call):
    found = re.search(
        r'"(max_\w*tokens|maxOutputTokens|num_predict)": (\d+)', json.dumps(call.body)
    )
    return found[1], int(found[2])


def needing(tokens):
    return lambda call: prefers_good(call) if cap_of(call)[1] >= tokens else Text('{"expl', "cut")


def test_a_cut_off_reply_is_asked_for_with_a_higher_cap_and_then_cached(service):
    service.respond = needing(10_000)
    assert compare(samples=1).winner == "B"
    assert [cap_of(call)[1] for call in service.calls] == [4096, 8192, 16384]
    assert compare(samples=1).details.usage.calls == 0


def test_later_calls_start_from_a_cap_that_sufficed(server):
    server.respond = needing(10_000)
    assert judge(*suite(30), concurrency=1).usage.calls < 1.5 * 90


def test_a_reply_that_is_always_cut_off_names_the_cap_and_an_option_that_raises_it(service):
    service.respond = needing(20_000)
    with pytest.raises(UnfinishedError, match="cut off at the cap of 16,384 tokens") as failure:
        compare(samples=1)
    assert len(service.calls) == 3
    option, cap = re.search(r"--judge-option (\w+)=(\d+)", str(failure.value)).groups()
    assert compare(judge_options={option: int(cap)}).winner == "B"


def test_a_cap_that_the_user_set_is_never_raised(service):
    compare(samples=1)
    option, _ = cap_of(service.calls.pop())
    service.respond = needing(200)
    with pytest.raises(UnfinishedError, match="cap of 100 tokens"):
        compare(samples=1, judge_options={option: 100})
    assert len(service.calls) == 1


def test_a_higher_cap_that_is_turned_down_fails_only_its_input(server):
    def respond(call):
        if cap_of(call)[1] > 4096:
            return Http(400, {"error": {"message": "max_completion_tokens is too large: 8192"}})
        return Text("{", "cut") if "task q0" in call.user else prefers_good(call)

    server.respond = respond
    verdict = judge(*suite(3), concurrency=1)
    assert verdict.wins_b == 2
    assert "cut off at the cap of 4,096" in repr(verdict)
    assert {cap_of(call)[0] for call in server.calls} == {"max_completion_tokens"}


def test_the_budget_holds_the_higher_cap(server):
    server.respond = needing(20_000)
    with pytest.raises(UnfinishedError, match="--max-cost"):
        compare(samples=1, max_cost=0.06)
    assert [cap_of(call)[1] for call in server.calls] == [4096, 8192]


def test_only_what_follows_the_thinking_counts(service):
    service.respond = lambda call: Text(
        f"Maybe {json.dumps(vote('tie'))}. No.</think>{json.dumps(prefers_good(call))}"
    )
    assert compare().winner == "B"
    assert len(service.calls) == 3


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"temperature": 0}, "`temperature` is deprecated for this model"),
        ({"max_completion_tokens": -5}, "Invalid 'max_completion_tokens': below the minimum"),
        ({"thinkingConfig": {"thinkingBudget": 0}}, "thinking_budget can't be 0"),
        ({"presencePenalty": 1}, "Penalty is not enabled for this model"),
    ],
)
def test_an_option_that_is_rejected_stops_the_job(service, options, complaint):
    service.respond = lambda call: Http(400, {"error": {"message": complaint}})
    verdict = judge(*suite(5), concurrency=1, judge_options=options)
    assert len(service.calls) == 1
    assert f"--judge-option {next(iter(options))}" in verdict.stopped
    assert complaint in verdict.stopped


def test_one_inputs_400_is_not_blamed_on_an_option(server):
    rejected = Http(400, {"error": {"type": "invalid_request_error", "message": "a\nbad text"}})
    server.respond = lambda call: rejected if "task q0" in call.user else prefers_good(call)
    verdict = judge(*suite(3), judge_options={"n": 1, "thinking": {"type": "enabled"}})
    assert verdict.stopped is None
    assert verdict.wins_b == 2


def test_a_provider_gets_only_its_own_keys_and_headers(service, monkeypatch):
    for vendor in ("OPENAI", "ANTHROPIC"):
        headers = f"X-Gateway: {vendor}-gateway"
        if service.provider != vendor.lower():
            headers += f"\nauthorization: Bearer {vendor}-bearer"
            for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
                monkeypatch.setenv(f"{vendor}_{name}", f"{vendor}-{name}")
        monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", headers)
    compare(samples=1)
    sent = str(service.calls[0].headers)
    assert service.key in sent
    assert set(re.findall("(OPENAI|ANTHROPIC)-", sent)) <= {service.provider.upper()}


def test_a_gateways_token_is_never_shown(server, monkeypatch):
    monkeypatch.setenv(
        "OPENAI_CUSTOM_HEADERS", "X-Team: blue\nHelicone-Auth: Bearer g4teway-s3cret"
    )
    server.respond = lambda call: Http(401, {"error": "g4teway-s3cret has expired"})
    with pytest.raises(UnfinishedError, match=r"\[key removed\] has expired"):
        compare()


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
    assert f"Check {service.key_variable}" in verdict.stopped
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
        (Http(429, {"error": {"type": "budget_exceeded"}}), "no quota"),
        (Http(422, {"error": {"type": "budget_exceeded"}}), "no quota"),
        (Http(429, {"message": "Too many tokens per day, please wait."}), "no quota"),
        (Http(400, {"message": "The provided model identifier is invalid."}), "was not found"),
        (Http(403, [{"error": {"message": "Permission denied"}}]), r"403: Permission denied\)"),
        (Http(407), "proxy wants a password"),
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
    # The second is what it says without the `local` extra.
    assert re.search("Judge: local:|the local judge is not installed", cli(*args).stderr)
    for variable, name in (
        ("GEMINI_API_KEY", "gemini"),
        ("ANTHROPIC_API_KEY", "anthropic"),
        ("OPENAI_API_KEY", "openai"),
    ):
        keys[variable] = KEY
        assert f"Judge: {name}:" in cli(*args, env=keys).stderr
