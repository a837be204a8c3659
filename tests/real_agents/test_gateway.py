"""Real frameworks and coding agents, unchanged, are seen by the gateway."""

import shutil
import subprocess
from pathlib import Path

import pytest

from agency_eval import UnfinishedError, compare, run
from agency_eval.records.transcript import read_transcript
from tests.support.provider import HOSTS, KEY, PlayingProxy, Say
from tests.support.runs import all_bytes, commit_all, suite

AGENTS = Path(__file__).parent / "agents"
CLAUDE = "claude -p {task} --allowedTools Bash"
CODEX = "codex exec -m gpt-5 -s danger-full-access {task}"


def transcript(run_id="r"):
    return read_transcript(f"runs/{run_id}/inputs/q0/agent/eval-record.json")


def uses_the_shell(asked):
    if asked.has_result:
        return Say("It is refunded.")
    if "/messages" in asked.path:
        return Say(tool="Bash", args={"command": "echo refunded 13"})
    return Say(tool="exec_command", args={"cmd": "echo refunded 13"})


@pytest.mark.parametrize("name", ["gemini.py", "litellm.py", "mcp.py", "ai_sdk.mjs"])
def test_a_framework(provider, installs, name):
    shutil.copy(AGENTS / f"with_{name}", ".")
    Path("node_modules").symlink_to(installs / "npm/node_modules")
    program = "node" if name.endswith("js") else "python"
    run(agent_cmd=f"{program} with_{name} {{task}}", inputs=suite("hi"), run_id="r")
    seen = transcript()
    [call] = seen.tool_calls
    assert (call.name, call.args, call.state) == ("refund", {"order": 13}, "succeeded")
    assert (seen.response, seen.tokens, seen.is_traced) == ("It is refunded.", 2200, True)
    assert seen.cost_usd > 0


@pytest.mark.parametrize(("command", "shared"), [(CLAUDE, 2), (CODEX, 1)], ids=["claude", "codex"])
def test_a_coding_agent(provider, monkeypatch, command, shared):
    """Codex puts a random id in each tool's result, so only its first call is shared."""
    monkeypatch.setenv("CODEX_API_KEY", KEY)
    provider.respond = uses_the_shell
    inputs = suite("hi", goal=None, checks=[{"contains": "refunded"}])
    commit_all()
    verdict = compare(agent_cmd=command, inputs=inputs, baseline="HEAD", run_id="c")
    seen = transcript("c-b")
    assert "refunded 13" in seen.tool_calls[0].result
    assert (seen.response, seen.tokens, seen.is_traced) == ("It is refunded.", 2200, True)
    assert verdict.spend.shared_calls == shared
    assert KEY.encode() not in all_bytes("runs")


def test_a_coding_agent_is_held_to_its_budget(provider):
    provider.respond = lambda _: Say(tool="Bash", args={"command": "true"})
    with pytest.raises(UnfinishedError, match="is reached"):
        run(agent_cmd=CLAUDE, inputs=suite("hi"), max_cost=0.05)
    assert 0 < len(provider.asked) * 0.006 <= 0.05


def test_a_grpc_client_works_and_counts_as_unread(authority, monkeypatch):
    authority.issue_cert(*HOSTS).private_key_and_cert_chain_pem.write_to_path("host.pem")
    script = shutil.copy(AGENTS / "with_grpc.py", ".")
    with subprocess.Popen(["python", script, "0", "host.pem"], stdout=subprocess.PIPE) as host:
        try:
            with PlayingProxy(int(host.stdout.readline())) as proxy:
                monkeypatch.setenv("https_proxy", proxy.url)
                monkeypatch.setenv("PRIVATE_AUTHORITY", authority.path)
                run(agent_cmd="python with_grpc.py {task}", inputs=suite("hi"), run_id="r")
        finally:
            host.kill()
    assert transcript().response == "hi"
    assert "gRPC" in transcript().unread_cause
