"""Where services differ: their replies, their errors, their queues and their prices."""

import asyncio
import json
import sys

import pytest

from agency_eval import InputError, Message, Request, UnfinishedError, judge
from agency_eval.core.prices import cost_usd
from agency_eval.models.selection import select_model
from tests.models.services import compare, estimate_pair, in_turn, suite
from tests.support.files import write
from tests.support.server import Http, Text, prefers_good, vote

TIE = json.dumps(vote("tie"))
LONG_GOAL = "Be right. " * 500


def saying(**members):
    return lambda call: Text(TIE, extra=members)


def cost(**options):
    return compare(samples=1, **options).details.usage.cost_usd


@pytest.mark.parametrize(
    ("content", "finish_reason"),
    [
        (TIE, "eos"),
        (TIE, "eos_token"),
        (TIE, None),
        ([TIE[:9], {"type": "output_text", "text": TIE[9:]}], "stop"),
        (vote("tie"), "stop"),
        (
            [
                {"type": "thinking", "thinking": [{"type": "text", "text": json.dumps(vote("A"))}]},
                {"type": "text", "text": TIE[:9]},
                {"type": "text", "text": TIE[9:]},
            ],
            "stop",
        ),
    ],
)
def test_a_compatible_servers_reply_is_read(server, content, finish_reason):
    choice = {"message": {"content": content}, "finish_reason": finish_reason}
    server.respond = saying(choices=[choice])
    assert compare(samples=1).winner == "tie"
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("usage", "is_priced"),
    [
        ({"prompt_tokens": 100.0, "completion_tokens": "20"}, True),
        ({"prompt_tokens": 100, "completion_tokens": 20, "cost": -1}, True),
        ({"prompt_tokens": "many"}, False),
        ([], False),
    ],
)
def test_odd_usage_loses_no_verdict(server, usage, is_priced):
    usual = cost(cache=False)
    server.respond = saying(usage=usage)
    assert cost() == (usual if is_priced else None)
    assert len(server.calls) == 2


@pytest.mark.parametrize("reason", ["content_filter: RECITATION", "content_filter", "SAFETY"])
def test_a_refusal_without_a_message_is_paid_for_once(server, reason):
    server.respond = saying(choices=[{"finish_reason": reason}])
    with pytest.raises(UnfinishedError, match=rf"refused \({reason}\)"):
        compare(samples=1)
    assert len(server.calls) == 1


def test_successes_that_cannot_be_read_count_against_the_budget(server, quick_retries):
    server.respond = lambda call: Http(200, 'data: {"choices": []}')
    verdict = judge(*suite(3), max_cost=0.05, concurrency=1)
    assert "--max-cost 0.05 is reached" in verdict.stopped
    assert len(server.calls) == 2


def test_a_streamed_reply_is_refused_before_any_call(server):
    with pytest.raises(InputError, match="--judge-option stream"):
        compare(judge_options={"stream": True})
    assert server.calls == []


@pytest.mark.parametrize(
    ("written", "cap"),
    [("max completion tokens reached before generating a valid document", 8192), ("grammar", 4096)],
)
def test_a_reply_that_groq_turns_into_an_error_is_asked_for_again(server, written, cap):
    error = {"message": "Failed", "code": "json_validate_failed", "failed_generation": written}
    server.respond = in_turn(Http(400, {"error": error}))
    assert compare(samples=1).winner == "B"
    assert server.calls[1].body["max_completion_tokens"] == cap
    assert "response_format" in server.calls[1].body


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (429, "billing_not_active"),
        (400, "billing_hard_limit_reached"),
        (429, "Your team has either used all available credits or reached its spending limit"),
        (429, "Insufficient balance"),
        (400, "This organization has been disabled"),
        (400, "User location is not supported for the API use"),
    ],
)
def test_an_account_that_cannot_be_served_stops_the_job(server, quick_retries, status, cause):
    server.respond = lambda call: Http(status, {"error": cause})
    assert cause in judge(*suite(3), concurrency=1).stopped
    assert len(server.calls) == 1


def test_a_success_that_is_no_reply_gets_no_invented_status(server, quick_retries):
    server.respond = lambda call: Http(200, "<html>Sign in</html>")
    with pytest.raises(UnfinishedError, match="the answer holds no reply: <html>Sign in"):
        compare(samples=1)


def test_openrouter_keeps_the_schema_and_the_users_routing(serve):
    server = serve("openrouter")
    no_backend = Http(404, {"error": {"message": "No endpoints for the requested parameters"}})
    server.respond = lambda call: (
        no_backend if "max_completion_tokens" in call.body else prefers_good(call)
    )
    compare(samples=1)
    compare(samples=1, judge_options={"max_completion_tokens": 900, "provider": {"zdr": True}})
    assert [call.body["max_tokens"] for call in server.calls] == [4096, 900]
    assert all("response_format" in call.body for call in server.calls)
    assert server.calls[1].body["provider"] == {"require_parameters": True, "zdr": True}


@pytest.mark.parametrize("status", [403, 200])
def test_a_request_that_openrouter_blocks_fails_only_its_input(serve, status):
    blocked = Http(status, {"error": {"code": 403, "message": "Request blocked: PII detected"}})
    serve("openrouter").respond = lambda c: blocked if "task q0" in c.user else prefers_good(c)
    verdict = judge(*suite(3))
    assert verdict.stopped is None
    assert verdict.wins_b == 2
    assert "PII detected" in repr(verdict)


@pytest.mark.parametrize("is_in_a_choice", [False, True])
def test_openrouter_gives_the_backends_own_cause(serve, is_in_a_choice):
    raw = json.dumps({"error": {"message": "the real cause"}})
    error = {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}
    choices = [{"message": {"content": ""}, "finish_reason": "error", "error": error}]
    answer = Http(200, {"choices": choices}) if is_in_a_choice else Http(400, {"error": error})
    serve("openrouter").respond = lambda call: answer
    with pytest.raises(UnfinishedError, match="400: Provider returned error: the real cause"):
        compare(samples=1)


def test_claude_gives_the_cause_of_a_refusal(serve):
    details = {"type": "refusal", "category": "cyber", "explanation": "It looks like malware."}
    serve("anthropic").respond = saying(stop_reason="refusal", stop_details=details)
    with pytest.raises(UnfinishedError, match=r"refused \(cyber: It looks like malware"):
        compare(samples=1)


@pytest.mark.parametrize(
    "members",
    [
        {"candidates": [{"finishReason": "PUP_LIMITED_DISABLED"}]},
        {"candidates": [], "promptFeedback": {"blockReason": "PUP_LIMITED_DISABLED"}},
    ],
)
def test_a_disabled_gemini_account_stops_the_job(serve, members):
    server = serve("gemini")
    server.respond = saying(**members)
    assert "disabled (PUP_LIMITED_DISABLED)" in judge(*suite(3), concurrency=1).stopped
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("provider", "members"),
    [
        ("gemini", {"candidates": [{"finishReason": "ESCALATION"}]}),
        ("anthropic", {"stop_reason": "model_context_window_exceeded"}),
    ],
)
def test_a_final_ending_is_paid_for_once(serve, provider, members):
    server = serve(provider)
    server.respond = saying(**members)
    with pytest.raises(UnfinishedError, match=r"refused|too long"):
        compare(samples=1)
    assert len(server.calls) == 1


def test_ollama_is_sent_only_as_many_calls_as_it_serves(serve, monkeypatch):
    server = serve("ollama")
    server.latency = 0.02
    judge(*suite(5), cache=False)
    assert server.peak == 1
    assert len(server.calls) == 15
    monkeypatch.setenv("OLLAMA_NUM_PARALLEL", "3")
    judge("a", "b")
    assert server.peak == 3


def test_calls_that_time_out_in_any_servers_queue_lower_the_concurrency(server, quick_retries):
    one_at_a_time = asyncio.Lock()

    async def respond(call):
        async with one_at_a_time:
            await asyncio.sleep(0.05)
        return prefers_good(call)

    compare(samples=1)  # So that no import counts against the deadline.
    server.respond = respond
    verdict = judge(*suite(20), call_timeout=0.5, concurrency=32)
    assert verdict.wins_b == 20
    assert verdict.usage.calls < 2 * 60


@pytest.mark.parametrize(
    ("url", "model", "seller"),
    [
        ("https://api.deepseek.com", "deepseek-chat", "deepseek"),
        ("https://api.groq.com/openai/v1", "openai/gpt-oss-120b", "groq"),
        ("https://api.x.ai/v1", "grok-4", "x-ai"),
        ("https://api.cerebras.ai/v1", "gpt-oss-120b", "cerebras"),
        ("https://gateway.example.test/v1", "gpt-4o", "openai"),
    ],
)
def test_a_model_has_its_endpoints_price(monkeypatch, url, model, seller):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    usage = estimate_pair(judge=f"openai:{model}", samples=1)
    tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    assert 0 < usage.cost_usd == pytest.approx(cost_usd(model, seller, **tokens))


@pytest.mark.parametrize(
    ("name", "options"),
    [("openai:gpt-oss-120b", {}), ("openai:gpt-3.5-turbo", {"service_tier": "priority"})],
)
def test_a_price_that_may_be_too_low_is_unknown(server, name, options):
    with pytest.raises(InputError, match="no price is known"):
        compare(judge=name, judge_options=options, max_cost=1)


def test_a_call_is_priced_by_the_tier_and_the_model_that_served_it(server):
    priority, standard = {"service_tier": "priority"}, cost(cache=False)
    assert cost(judge_options=priority, cache=False) == pytest.approx(2 * standard)
    planned = [estimate_pair(judge_options=given, cache=False) for given in ({}, priority)]
    assert planned[1].cost_usd == pytest.approx(2 * planned[0].cost_usd)
    server.respond = saying(service_tier="flex")
    assert cost(judge_options=priority, cache=False) == pytest.approx(standard / 2)
    server.respond = saying(model="gpt-6.1-terra")
    assert cost(judge="openai:my-alias") == pytest.approx(standard)
    server.respond = saying(model="some-backend")
    assert cost() == pytest.approx(standard)


@pytest.mark.parametrize(
    "stated",
    [
        {"cost": 0.25},
        {"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}},
        {"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}},
        {"cost": {"total_cost": 0.25}},
        {"cost_in_usd_ticks": 2_500_000_000},
    ],
)
def test_a_replys_own_cost_is_taken(server, stated):
    server.respond = saying(usage={"prompt_tokens": 1, "completion_tokens": 1, **stated})
    assert cost() == pytest.approx(0.25)


@pytest.mark.parametrize(
    "counts",
    [
        {"completion_tokens": 20, "total_tokens": 620},
        {"completion_tokens": 20},
        {"completion_tokens": 520, "total_tokens": 620},
        {"completion_tokens": 520},
    ],
)
def test_thinking_is_counted_once(server, counts):
    details = {"prompt_tokens": 100, "completion_tokens_details": {"reasoning_tokens": 500}}
    server.respond = saying(usage=details | counts)
    assert compare(samples=1).details.usage.output_tokens == 520


def test_only_a_prompt_that_will_be_read_again_is_left_to_be_cached(server):
    async def converse():
        model = select_model("openai", {})
        await model.reply(Request(system=LONG_GOAL, history=(Message("user", "Hi"),), user="So?"))
        await model.close()

    compare(LONG_GOAL, samples=1)
    compare(LONG_GOAL, samples=1, judge="openai:gpt-4o")
    asyncio.run(converse())
    sent = [call.body.get("prompt_cache_options") for call in server.calls]
    assert sent == [{"mode": "explicit"}, None, None]


def test_a_deployment_that_charges_for_a_cache_write_does_so_once(serve):
    server = serve("azure")
    usage = {"prompt_tokens": 2000, "prompt_tokens_details": {"cache_write_tokens": 2000}}
    server.respond = saying(model="gpt-6.1-terra", usage=usage)
    compare(LONG_GOAL, judge="azure:house", concurrency=1)
    assert ["prompt_cache_options" in call.body for call in server.calls] == [False, True, True]


def test_a_server_without_the_cache_option_still_gets_the_schema(server):
    server.respond = in_turn(Http(400, {"error": "Unknown parameter: prompt_cache_options"}))
    assert compare(LONG_GOAL, samples=1).winner == "B"
    assert "prompt_cache_options" not in server.calls[1].body
    assert "response_format" in server.calls[1].body


def test_bedrock_signs_with_a_profiles_keys_and_region(serve, monkeypatch):
    server = serve("bedrock")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: token")
    monkeypatch.setenv("AWS_PROFILE", "house")
    monkeypatch.delenv("AWS_REGION")
    profile = "region = eu-north-1\naws_access_key_id = AKIDHOUSE\naws_secret_access_key = none\n"
    write("aws_config_file", f"[profile house]\n{profile}")
    assert compare(samples=1).winner == "B"
    (call,) = server.calls
    signature = {name.lower(): value for name, value in call.headers.items()}["authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256 Credential=AKIDHOUSE/")
    assert "/eu-north-1/bedrock/" in signature
    assert "gateway" not in str(call.headers).lower()
    assert "anthropic_version" in call.body


@pytest.mark.parametrize("provider", ["bedrock", "vertex"])
def test_a_cloud_without_credentials_stops_the_job(serve, monkeypatch, provider):
    server = serve(provider)
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK", raising=False)
    monkeypatch.setenv("AWS_REGION", "ap-south-1")  # The SDK keeps a session for each region.
    write("account.json", "{}")
    verdict = judge(*suite(3), concurrency=1)
    assert "could not sign in" in verdict.stopped
    assert server.key_variable in verdict.stopped
    assert verdict.usage.calls == 1


@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("bedrock", "AWS_REGION"),
        ("vertex", "CLOUD_ML_REGION"),
        ("vertex", "ANTHROPIC_VERTEX_PROJECT_ID"),
    ],
)
def test_a_clouds_missing_setting_is_named(serve, monkeypatch, provider, variable):
    serve(provider)
    monkeypatch.delenv(variable)
    with pytest.raises(InputError, match=f"Set {variable}"):
        compare()


@pytest.mark.parametrize(("provider", "library"), [("bedrock", "boto3"), ("vertex", "google")])
def test_a_clouds_missing_extra_is_named(offline, monkeypatch, provider, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf"agency-eval\[{provider}\]"):
        compare(judge=f"{provider}:claude")


def test_vertex_costs_more_in_a_region(serve, monkeypatch):
    serve("vertex")
    anywhere = cost(cache=False)
    monkeypatch.setenv("CLOUD_ML_REGION", "europe-west1")
    assert cost() == pytest.approx(1.1 * anywhere)
