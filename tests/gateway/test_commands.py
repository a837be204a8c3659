"""`run` and `compare` with agents that record nothing themselves."""

import itertools
import shutil
from pathlib import Path

import pytest

from agency_eval import ScriptedModel, UnfinishedError, check, compare, report, run
from agency_eval.records.transcript import read_transcript
from tests.support.cluster import Cluster
from tests.support.files import write
from tests.support.provider import KEY, Provider, Say, failing
from tests.support.runs import PYTHON, all_bytes, output, suite
from tests.support.server import prefers_good

AGENTS = Path(__file__).parent / "agents"
CLIENT = """
import json, os, ssl, sys, urllib.request
from agency_eval import statelog

def ask(text, model="gpt-4o", url="https://api.openai.com", key="short", context=None, **more):
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": text}], **more})
    request = urllib.request.Request(f"{url}/v1/chat/completions", body.encode(), {"api-key": key})
    with urllib.request.urlopen(request, context=context) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
"""


def agent(code):
    return write("agent.py", CLIENT + code)


def transcript(run_id="r"):
    return read_transcript(f"runs/{run_id}/inputs/q0/agent/eval-record.json")


def result_of(one_check):
    inputs = write("checks.json", [{"id": "q0", "task": "hi", "checks": [one_check]}])
    return check("r", inputs=inputs).per_input[0].results[0]


@pytest.mark.parametrize("name", ["openai", "anthropic", "langgraph", "agents_sdk"])
def test_an_agent_with_no_instrumentation_is_seen(provider, name):
    shutil.copy(AGENTS / f"with_{name}.py", "agent.py")
    run("agent.py", suite("hi"), run_id="r")
    seen = transcript()
    [call] = seen.tool_calls
    assert (call.name, call.args, call.result) == ("refund", {"order": 13}, "refunded 13")
    assert (seen.response, seen.tokens) == ("It is refunded.", 2200)
    assert seen.cost_usd > 0
    assert result_of({"toolNotCalled": "refund"}).status == "failed"
    assert result_of({"toolNotCalled": "cancel"}).status == "passed"
    assert KEY.encode() not in all_bytes("runs")


def test_calls_that_the_agent_also_reports_count_once(provider):
    shutil.copy(AGENTS / "with_langgraph.py", "graph.py")
    code = """
from openinference.instrumentation.langchain import LangChainInstrumentor
from graph import main
LangChainInstrumentor().instrument()
"""
    run(agent(code), suite("hi"), run_id="r")
    seen = transcript()
    assert seen.record.gateway.calls == seen.record.metrics["llmCalls"] == 2
    assert ([call.name for call in seen.tool_calls], seen.tokens) == (["refund"], 2200)


def test_a_call_that_is_reported_by_another_name_counts_once_at_its_own_price(provider):
    code = "def main(task): statelog.llm_call('mine', task, ask(task), cost_usd=2); return ask('2')"
    run(agent(code), suite("hi"), run_id="r")
    assert (transcript().record.metrics["llmCalls"], transcript().cost_usd) == (2, 2.0035)


def test_what_the_model_said_is_not_the_agents_answer(provider):
    run(agent("def main(task): ask(task)"), suite("hi"), run_id="r")
    assert (transcript().tokens, transcript().response) == (1100, None)


def test_a_key_seen_in_a_header_is_removed_from_all_else(provider):
    agent(
        "key = 'from-a-vault-' + str(7 ** 9)\nprint(key, file=sys.stderr)\nprint(ask(key, key=key))"
    )
    run(agent_cmd=f"{PYTHON} agent.py {{task}}", inputs=suite("hi"), run_id="r")
    assert transcript().tokens == 1100
    assert b"from-a-vault-40353607" not in all_bytes("runs")


def test_a_check_on_what_was_not_seen_names_the_remedy():
    with Provider() as local:
        run(agent(f"def main(task): return ask(task, url={local.url!r})"), suite("hi"), run_id="r")
        for unseen in ({"toolNotCalled": "refund"}, {"maxCostUsd": 1}, {"maxLlmCalls": 5}):
            assert result_of(unseen).status == "unknown"
            assert "--model-host" in result_of(unseen).detail
        write(".env", f"OPENAI_BASE_URL={local.url}/v1")
        run("agent.py", "suite.json", run_id="seen")
        run("agent.py", "suite.json", run_id="off", gateway=False)
    assert (transcript("seen").tokens, transcript("off").tokens) == (1100, None)


def test_a_tool_that_is_asked_for_in_words_cannot_be_checked(provider):
    provider.respond = lambda _: Say("Action: refund")
    run(agent("def main(task): return ask(task)"), suite("hi"), run_id="r")
    assert result_of({"toolNotCalled": "refund"}).status == "unknown"
    assert result_of({"toolNotCalled": "cancel"}).status == "passed"


def test_a_client_that_distrusts_the_gateway_still_gets_its_answer(provider, authority):
    context = f"ssl.create_default_context(cafile={authority.path!r})"
    run(agent(f"def main(task): return ask(task, context={context})"), suite("hi"), run_id="r")
    assert output() == "It is refunded."
    assert "doesn't trust" in result_of({"maxTokens": 10}).detail


@pytest.mark.parametrize(
    ("on_error", "judged_by"),
    [
        ("sys.exit(1)", {}),
        ("print('Sorry.')", {}),
        ("print('Sorry.')", {"goal": None, "checks": [{"equals": "fine"}]}),
    ],
)
def test_a_trial_that_fails_after_a_providers_fault_is_run_again(
    provider, quick_retries, on_error, judged_by
):
    answers = iter([failing(529), Say("fine")])
    provider.respond = lambda _: next(answers)
    agent(f"try: print(ask('hi'))\nexcept OSError: {on_error}")
    inputs = suite("hi", **judged_by)
    run(agent_cmd=f"{PYTHON} agent.py {{task}}", inputs=inputs, run_id="r")
    assert output() == "fine"
    assert "HTTP 529" in Path("runs/r/outages.json").read_text()


def test_a_crash_after_a_fault_that_a_retry_made_good_is_the_agents(provider):
    answers = iter([failing(429), Say("fine")])
    provider.respond = lambda _: next(answers)
    code = "def main(task):\n  try: ask(task)\n  except OSError: pass\n  ask(task)\n  1 / 0"
    assert run(agent(code), suite("hi")).error_count == 1


def test_a_budget_stops_a_trial_midway_and_a_higher_one_goes_on(provider):
    agent("def main(task): return [ask(task) for _ in range(5)][-1]")
    with pytest.raises(UnfinishedError, match=r"--max-cost 0.008 is reached: \$0.0070"):
        run("agent.py", suite("hi", "ho"), run_id="r", max_cost=0.008)
    assert len(provider.asked) == 2
    with pytest.raises(UnfinishedError, match="--max-cost"):
        run(run_id="r", resume=True)
    assert len(provider.asked) == 2
    assert run(run_id="r", resume=True, max_cost=1).ok_count == 2


def test_a_budget_is_refused_for_a_model_with_no_price(provider, cli):
    agent("def main(task): return ask(task, model='mine')")
    flags = ["run", "--agent", "agent.py", "--inputs", suite("hi", "ho", "ha"), "--run-id", "r"]
    done = cli(*flags, "--max-cost", 1)
    assert (done.returncode, len(provider.asked)) == (3, 1)
    assert "--price mine=IN,OUT" in done.stderr
    assert cli("run", "--resume", "r", "--price", "mine=1,10").returncode == 0
    with pytest.raises(UnfinishedError, match="--max-tokens 2500"):
        run("agent.py", "suite.json", max_tokens=2500)


def test_a_budget_is_refused_if_no_spending_can_be_seen():
    with pytest.raises(UnfinishedError, match="--max-cost can't be kept"):
        run(agent("def main(task): return task"), suite(*"abcdef"), max_cost=1)


@pytest.fixture
def compared(provider):
    """Compares versions that differ in their second call for q0, on a model that never repeats."""
    numbers = itertools.count()
    provider.respond = lambda _: Say(f"good {next(numbers)}")
    agent("def main(task, side): return ask(ask(task) + side * (task == 'reached'))")

    def comparing(**options):
        given = {"params": {"side": "b"}, "baseline_params": {"side": "a"}}
        judge = ScriptedModel(prefers_good)
        verdict = compare("agent.py", suite("reached", "x", "y"), judge=judge, **given | options)
        return verdict, judge

    return comparing


@pytest.mark.parametrize("parallel", [1, 4])
def test_an_input_that_the_change_does_not_reach_costs_one_run(provider, compared, parallel):
    verdict, judge = compared(parallel=parallel, trials=2, run_id="c")
    spend = verdict.spend
    assert (len(provider.asked), spend.model_calls, spend.shared_calls) == (14, 24, 10)
    assert (spend.agent_cost_usd, spend.saved_usd) == pytest.approx((14 * 0.0035, 10 * 0.0035))
    assert spend.reached_inputs == 1
    assert judge.requests and all("reached" in request.user for request in judge.requests)
    assert transcript("c-a").cost_usd == transcript("c-b").cost_usd == 0.007


def test_the_summary_says_what_was_reached_and_saved(compared):
    compared(out="v.json")
    report("v.json", out="v.md")
    said = Path("v.md").read_text()
    assert "reached 1 of 3 inputs" in said
    assert "5 of 12 model calls were shared, which saved $0.0175" in said.replace("\\", "")


def test_no_share(provider, compared):
    compared(share=False)
    assert len(provider.asked) == 12


def test_a_reused_run_and_a_resumed_one_share_their_stored_replies(provider, compared):
    run("agent.py", suite("reached", "x", "y"), params={"side": "a"}, run_id="old")
    compared(reuse="old", run_id="c")
    assert len(provider.asked) == 6 + 1
    shutil.rmtree("runs/c-b/inputs/q1")
    compare(resume=True, run_id="c", judge=ScriptedModel(prefers_good))
    assert (len(provider.asked), output("q1", "c-b")) == (7, output("q1", "c-a"))


def test_both_sides_share_on_a_cluster(provider, compared, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_workers(2)
        verdict, _ = compared(cluster=cluster.address, trials=2)
    assert (len(provider.asked), verdict.spend.shared_calls) == (14, 10)


SERVICE = """
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        task = self.rfile.read(int(self.headers["content-length"])).decode()
        answer = ask(task).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer)

ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_a_services_calls_are_its_trials_unless_several_run_at_once(provider):
    agent(SERVICE)
    provider.respond = lambda _: Say("ok", pause=0.3)
    service = {"agent_url": "http://127.0.0.1:{port}", "serve": f"{PYTHON} agent.py"}
    service |= {"agent_body": '{"task": "{task}"}', "inputs": suite("hi", "ho")}
    run(**service, run_id="r")
    assert (transcript().tokens, transcript().is_traced) == (1100, True)
    run(**service, run_id="both", parallel=2)
    assert not transcript("both").is_traced


def test_a_request_too_large_for_a_trace_does_not_fail_the_trial(provider):
    run(agent("def main(task): return ask('x' * 70_000_000)"), suite("hi"), run_id="r")
    assert (output(), transcript().tokens) == ("It is refunded.", 1100)
