"""Real frameworks, unchanged, against a loopback server."""

import json
import subprocess
import sys

import pytest

from agency_eval import check, import_run, run, statelog
from tests.support.files import write
from tests.support.server import Http, Text

PYDANTIC_AI = """
from pydantic_ai import Agent

Agent.instrument_all()
agent = Agent("openai-chat:gpt-4o-mini")

@agent.tool_plain
def weather(city: str) -> str:
    return "sunny"

async def main(task):
    return (await agent.run(task)).output
"""
OPENINFERENCE = "from openinference.instrumentation.openai import OpenAIInstrumentor\n"
OPENTELEMETRY = "from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor\n"
INSTRUMENT = "OpenAIInstrumentor().instrument()\n"


def asks_for_weather(call):
    if call.body["messages"][-1]["role"] == "tool":
        return Text("It is sunny.")
    function = {"name": "weather", "arguments": json.dumps({"city": "Lima"})}
    message = {
        "role": "assistant",
        "tool_calls": [{"id": "1", "type": "function", "function": function}],
    }
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "gpt-4o-mini"}
    body["choices"] = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
    return Http(
        200, body | {"usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}}
    )


@pytest.mark.parametrize(
    "also", ["", OPENINFERENCE + INSTRUMENT], ids=["alone", "over an instrumented SDK"]
)
def test_pydantic_ai_is_recorded_once_by_a_run(server, also):
    server.respond = asks_for_weather
    write("agent.py", also + PYDANTIC_AI)
    summary = run("agent.py", goal="Weather in Lima?", run_id="r")
    assert summary.ok_count == 1, summary
    record = statelog.eval_record("runs/r/inputs/input-1/agent/statelog.jsonl")
    metrics = record.metrics
    assert metrics["llmCalls"] == 2
    assert metrics["tokensInTotal"] == 200
    assert metrics["tokensOutTotal"] == 40
    assert metrics["costUsdTotal"] == pytest.approx(200 * 0.15e-6 + 40 * 0.6e-6) == summary.cost_usd
    assert check(
        "runs/r", [{"toolCalled": {"name": "weather", "args": {"city": "Lima"}, "times": 1}}]
    ).passed


@pytest.mark.parametrize(
    "instrumentor", [OPENINFERENCE, OPENTELEMETRY], ids=["openinference", "opentelemetry"]
)
def test_the_openai_sdk_is_recorded_beside_a_tracer_set_up_later(server, instrumentor):
    server.respond = lambda call: Text("Lima")
    script = f"""
import openai
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from agency_eval import statelog
{instrumentor}{INSTRUMENT}
def ask():
    messages = [{{"role": "user", "content": "Peru?"}}]
    openai.OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages)

with statelog.trace("a.jsonl"):
    ask()
    provider, theirs = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(export.SimpleSpanProcessor(theirs))
    trace.set_tracer_provider(provider)
    ask()
ask()
print(len(theirs.get_finished_spans()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2\n"
    metrics = statelog.eval_record("a.jsonl").metrics
    assert metrics["llmCalls"] == 2
    assert metrics["tokensInTotal"] == 200
    assert metrics["costUsdTotal"] > 0


LANGGRAPH = """
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openinference.instrumentation.langchain import LangChainInstrumentor

LangChainInstrumentor().instrument()

@tool
@watched
def weather(city: str) -> str:
    "Gives the weather."
    return "sunny"

model, graph = ChatOpenAI(model="gpt-4o-mini").bind_tools([weather]), StateGraph(MessagesState)
graph.add_node("ask", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([weather]))
graph.add_edge(START, "ask").add_edge("tools", "ask").add_conditional_edges("ask", tools_condition)

def main(task):
    return graph.compile().invoke({"messages": [("user", task)]})["messages"][-1].content
"""
AGENTS_SDK = """
from agents import Agent, Runner, function_tool, set_default_openai_api
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

OpenAIAgentsInstrumentor().instrument()
set_default_openai_api(%r)

@function_tool
@watched
def weather(city: str) -> str:
    return "sunny"

async def main(task):
    return (await Runner.run(Agent("a", model="gpt-4o-mini", tools=[weather]), task)).final_output
"""
UNWATCHED, WATCHED = "watched = lambda f: f\n", "from agency_eval.statelog import tool as watched\n"
EXPORTING = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
import json
provider, kept = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(export.SimpleSpanProcessor(kept))
trace.set_tracer_provider(provider)
import agent
agent.main("Weather in Lima?")
def wire(span):
    kinds = {str: "stringValue", int: "intValue"}
    plain = [(k, v) for k, v in span.attributes.items() if type(v) in kinds]
    pairs = [{"key": k, "value": {kinds[type(v)]: v}} for k, v in plain]
    return {"scope": {"name": span.instrumentation_scope.name}, "spans": [{
        "traceId": hex(span.context.trace_id), "spanId": hex(span.context.span_id),
        "parentSpanId": span.parent and hex(span.parent.span_id), "attributes": pairs,
        "startTimeUnixNano": span.start_time, "endTimeUnixNano": span.end_time}]}
print(json.dumps({"resourceSpans": [{"scopeSpans": list(map(wire, kept.get_finished_spans()))}]}))
"""


def asks_in_either_api(call):
    if not call.path.endswith("/responses"):
        return asks_for_weather(call)
    item = {
        "type": "function_call",
        "call_id": "1",
        "name": "weather",
        "arguments": '{"city":"Lima"}',
    }
    if call.body["input"][-1].get("type") == "function_call_output":
        text = {"type": "output_text", "text": "It is sunny.", "annotations": []}
        item = {"type": "message", "role": "assistant", "status": "completed", "content": [text]}
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    usage |= {
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    body = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-4o-mini", "tools": []}
    return Http(200, body | {"output": [{"id": "i", **item}], "usage": usage})


def has_each_call_once(transcript):
    calls = [(call.name, call.args, call.result) for call in transcript.tool_calls]
    assert calls == [("weather", {"city": "Lima"}, "sunny")]
    assert [type(step).__name__ for step in transcript.steps] == ["LlmCall", "ToolCall", "LlmCall"]
    assert transcript.cost_usd == pytest.approx(200 * 0.15e-6 + 40 * 0.6e-6)
    return transcript.response == "It is sunny."


@pytest.mark.parametrize(
    "source",
    [
        UNWATCHED + LANGGRAPH,
        WATCHED + OPENINFERENCE + INSTRUMENT + LANGGRAPH,
        UNWATCHED + AGENTS_SDK % "responses",
        WATCHED + OPENINFERENCE + INSTRUMENT + AGENTS_SDK % "responses",
        UNWATCHED + AGENTS_SDK % "chat_completions",
        WATCHED + PYDANTIC_AI.replace("def weather", "@watched\ndef weather"),
    ],
    ids=[
        "LangGraph",
        "LangGraph twice",
        "Agents",
        "Agents twice",
        "Agents' chat",
        "pydantic-ai twice",
    ],
)
def test_each_call_is_recorded_once_and_in_order(server, source):
    server.respond = asks_in_either_api
    write("agent.py", source)
    run("agent.py", goal="Weather in Lima?", run_id="r")
    found = check("r", [has_each_call_once]).per_input[0].results[0]
    assert found.detail == ""


def test_two_instrumentors_traces_are_imported_as_one_input(server):
    server.respond = asks_for_weather
    write("agent.py", UNWATCHED + OPENINFERENCE + INSTRUMENT + LANGGRAPH)
    write("spans.json", subprocess.check_output([sys.executable, "-c", EXPORTING], text=True))
    assert import_run("spans.json", "r", goal="g").input_count == 1
    assert check("r", [has_each_call_once]).per_input[0].results[0].detail == ""


def test_the_responses_api_is_recorded_under_openinference(server):
    server.respond = asks_in_either_api
    asking = (
        "openai.OpenAI().responses.create(model='m', input=[{'role': 'user', 'content': t}]).id"
    )
    write("agent.py", f"import openai\n{OPENINFERENCE}{INSTRUMENT}main = lambda t: {asking}")
    assert run("agent.py", goal="Weather?").cost_usd > 0


CLAUDE = """
import anthropic, sys
from agency_eval import statelog
%s
with statelog.trace("a.jsonl"):
    for _ in range(2):
        messages = [{"role": "user", "content": "Peru?"}]
        client = anthropic.Anthropic(base_url=sys.argv[1], api_key="x")
        reply = client.messages.create(model="claude-haiku-4-5", max_tokens=9, messages=messages)
        %s
"""
INSTRUMENT_CLAUDE = (
    "from openinference.instrumentation.anthropic import AnthropicInstrumentor\n"
    "AnthropicInstrumentor().instrument()"
)
BY_HAND = 'statelog.llm_call(reply.model, messages, "Lima", input_tokens=60, output_tokens=20)'


@pytest.mark.parametrize(
    "parts",
    [("", BY_HAND), (INSTRUMENT_CLAUDE, ""), (INSTRUMENT_CLAUDE, BY_HAND)],
    ids=["by hand", "instrumented", "both"],
)
def test_anthropics_own_spans_count_once_and_thinking_is_no_answer(server, parts):
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "text", "text": "Lima"},
    ]
    usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 20}
    reply = {"id": "m", "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
    server.respond = lambda _: Http(200, reply | {"content": blocks, "usage": usage})
    subprocess.run([sys.executable, "-c", CLAUDE % parts, server.url], check=True)
    record = statelog.eval_record("a.jsonl")
    assert record.metrics["llmCalls"] == 2
    assert record.metrics["tokensInTotal"] == 200
    assert [record.eval_values[0].value, record.eval_outputs[0].value] == ["Peru?", "Lima"]


@pytest.mark.parametrize("source", [LANGGRAPH, AGENTS_SDK % "responses"], ids=["graph", "agents"])
def test_a_tool_that_is_marked_by_another_name_counts_once(server, source):
    server.respond = asks_in_either_api
    write("agent.py", WATCHED + source.replace("@watched", "@watched(name='forecast')"))
    run("agent.py", goal="Weather in Lima?", run_id="r")
    called = [{"toolCalled": {"name": name, "times": 1}} for name in ("weather", "forecast")]
    assert check("r", [*called, lambda transcript: len(transcript.tool_calls) == 1]).passed
