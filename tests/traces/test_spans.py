"""What spans' attributes mean, in a running program."""

import json

import pytest
from opentelemetry import trace

from agency_eval import check, statelog

tracer = trace.get_tracer("a framework")


def span(operation, **attributes):
    named = {f"gen_ai.{key.replace('__', '.')}": value for key, value in attributes.items()}
    return tracer.start_as_current_span(
        "s", attributes={"gen_ai.operation.name": operation, **named}
    )


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def metrics_of(host=None, **attributes):
    with statelog.trace("a.jsonl"), span("chat", **attributes) as call:
        call.set_attributes({"server.address": host} if host else {})
    return statelog.eval_record("a.jsonl").metrics


def test_an_agents_own_messages_beat_a_guardrails():
    own = {"input__messages": said("user", "Peru?"), "output__messages": said("assistant", "Lima")}
    guard = {
        "input__messages": said("user", "Safe?"),
        "output__messages": said("assistant", "SAFE"),
    }
    with statelog.trace("a.jsonl"), span("invoke_agent", **own), span("chat", **guard):
        pass
    record = statelog.eval_record("a.jsonl")
    assert [record.eval_values[0].value, record.eval_outputs[0].value] == ["Peru?", "Lima"]


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"cache_write_input_tokens": 28_000, "total_tokens": 30_500}, [30_000, 500]),
        ({"cache_write_input_tokens": 28_000}, [30_000, 500]),
        ({"cache_read_input_tokens": 1000, "total_tokens": 3500}, [3000, 500]),
        ({"cache_read_input_tokens": 1000, "total_tokens": 2500}, [2000, 500]),
        ({"total_tokens": 9000}, [2000, 7000]),
    ],
    ids=["cache apart", "no total", "small cache apart", "cache within", "thinking"],
)
def test_every_token_is_counted_once(usage, tokens):
    usage = {"input_tokens": 2000, "output_tokens": 500} | usage
    metrics = metrics_of(**{f"usage__{key}": value for key, value in usage.items()})
    assert [metrics["tokensInTotal"], metrics["tokensOutTotal"]] == tokens


@pytest.mark.parametrize(
    ("provider", "host", "model", "cost"),
    [
        ("aws.bedrock", None, "anthropic.claude-3-5-sonnet-20241022-v2:0", 0.018),
        ("groq", None, "llama-3.3-70b-versatile", 0.00138),
        ("openrouter", None, "anthropic/claude-sonnet-4.5", 0.018),
        ("openai", "openrouter.ai", "anthropic/claude-sonnet-4.5", 0.018),
        ("openai", "api.groq.com", "llama-3.3-70b-versatile", 0.00138),
        ("ollama", None, "deepseek-r1:8b", 0),
        ("openai", None, "deepseek-r1:8b", 0),
        ("openai", "localhost", "deepseek-chat", 0),
    ],
)
def test_a_call_is_priced_by_its_provider(provider, host, model, cost):
    used = {"usage__input_tokens": 1000, "usage__output_tokens": 1000}
    metrics = metrics_of(host, provider__name=provider, request__model=model, **used)
    assert metrics["costUsdTotal"] == pytest.approx(cost)


def test_calls_that_only_look_alike_are_all_counted():
    @statelog.tool
    def search():
        with span("execute_tool", tool__name="search"):
            pass

    with statelog.trace("a.jsonl"):
        search()
        search()
        for _ in range(2):
            with span("chat", request__model="m", usage__output_tokens=5):
                pass
        for model, tokens in (("m", 6), ("other", 5), ("m", 5), ("m", 5), ("m", 5)):
            statelog.llm_call(model, "q", "a", output_tokens=tokens, cost_usd=1)
    metrics = statelog.eval_record("a.jsonl").metrics
    assert metrics["toolCounts"] == {"search": 2}
    assert metrics["llmCalls"] == metrics["costUsdTotal"] == 5


@pytest.mark.parametrize(
    ("order", "result", "count"),
    [(7, "sent", 1), (8, "sent", 2), (7, "sent, and closed", 2)],
    ids=["the same", "other arguments", "another result"],
)
def test_a_call_with_two_names_counts_once_and_is_found_by_either(order, result, count):
    @statelog.tool
    def refund(order, is_urgent=False):
        return "sent"

    reported = {"tool__call__arguments": '{"order": 7}', "tool__call__result": result}
    with statelog.trace("a.jsonl"), span("execute_tool", tool__name="Refund", **reported):
        statelog.eval_output(refund(order))
    once = [{"toolCalled": {"name": name, "times": 1}} for name in ("Refund", "refund")]
    assert check("a.jsonl", once).passed
    assert check("a.jsonl", [lambda transcript: len(transcript.tool_calls) == count]).passed
    assert check("a.jsonl", [lambda transcript: transcript.tool_call_count == count]).passed


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("gcp.gen_ai", "gemini-2.5-flash"),
        ("gcp.vertex_ai", "gemini-2.5-flash"),
        ("azure.ai.inference", "gpt-4o"),
        ("az.ai.inference", "gpt-4o"),
        ("azure.ai.openai", "gpt-4o"),
        ("aws.bedrock", "global.anthropic.claude-sonnet-4-6"),
        ("mistral_ai", "mistral-large-latest"),
        ("x_ai", "grok-3"),
    ],
)
def test_each_name_of_a_provider_has_its_prices(provider, model):
    used = {"usage__input_tokens": 1000, "usage__output_tokens": 100}
    assert metrics_of(provider__name=provider, request__model=model, **used)["costUsdTotal"] > 0


def reply(*parts):
    return {"output__messages": json.dumps([{"role": "assistant", "parts": parts}])}


@pytest.mark.parametrize(
    "attributes",
    [
        reply({"type": "refusal", "content": "I won't."}),
        {"completion__0__role": "assistant", "completion__0__refusal": "I won't."},
    ],
)
def test_a_refusal_is_the_answer(attributes):
    metrics_of(**attributes)
    assert check("a.jsonl", [{"equals": "I won't."}]).passed


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (
            {"type": "server_tool_call", "server_tool_call": {"type": "search", "q": "Peru"}},
            {"type": "server_tool_call_response", "server_tool_call_response": "Lima"},
        ),
        (
            {"type": "tool_call", "arguments": '{"q": "Peru"}', "builtin": True},
            {"type": "tool_call_response", "result": "Lima", "builtin": True},
        ),
    ],
)
def test_a_tool_that_the_service_ran_is_one_call(call, result):
    named = {"id": "1", "name": "search"}
    attributes = reply(call | named, result | named, {"type": "text", "content": "Lima."})
    with statelog.trace("a.jsonl"), span("chat", **attributes), span("chat", **attributes):
        pass
    wanted = {"name": "search", "args": {"q": "Peru"}, "succeeded": True, "times": 1}
    assert check("a.jsonl", [{"toolCalled": wanted}, {"equals": "Lima."}]).passed


@tracer.start_as_current_span("s", attributes={"gen_ai.operation.name": "execute_tool"})
def decorated_before_any_trace():
    pass


def test_a_function_that_was_decorated_before_any_trace_is_recorded():
    with statelog.trace("a.jsonl"):
        decorated_before_any_trace()
    assert statelog.eval_record("a.jsonl").metrics["toolEnds"] == 1
