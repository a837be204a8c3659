"""Real frameworks, unchanged, against a loopback server."""

import json
import subprocess
import sys

import pytest

from agency_eval import check, run, statelog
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
