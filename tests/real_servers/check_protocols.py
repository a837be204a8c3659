"""Each protocol against its makers' own server. `make servers-test` installs them and runs this."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from agency_eval import run
from agency_eval.records.transcript import read_transcript
from tests.real_servers.model import respond
from tests.support.files import wait_until, write
from tests.support.protocols import ARGS, TOOLS
from tests.support.web_agent import serving

INSTALLED = Path(__file__).parents[2] / ".venv-servers"
COMMANDS = {
    "starlette": "uvicorn starlette_app:app --host 127.0.0.1 --port {port}",
    "node": "node ai_sdk.mjs {port}",
    "langgraph": "langgraph dev --no-browser --no-reload --host 127.0.0.1 --port {port}",
    "adk": "adk api_server --session_service_uri memory:// --host 127.0.0.1 --port {port} .",
}
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def address_of(tmp_path_factory):
    """Starts a server when it is first asked for, with a home of its own and no real key."""
    folder = tmp_path_factory.mktemp("servers")
    shutil.copytree(Path(__file__).with_name("servers"), folder, dirs_exist_ok=True)
    (folder / "node_modules").symlink_to(INSTALLED / "node_modules")
    ports = {}
    with contextlib.ExitStack() as stack:
        model = stack.enter_context(serving(respond))
        env = NO_TELEMETRY | {"PATH": f"{INSTALLED}/bin:{os.environ['PATH']}", "HOME": str(folder)}
        env |= {"OPENAI_BASE_URL": model, "OPENAI_API_KEY": "none"}
        env |= {"GOOGLE_GEMINI_BASE_URL": model, "GOOGLE_API_KEY": "none"}

        def start(name):
            if name not in ports:
                with socket.create_server(("127.0.0.1", 0)) as unused:
                    ports[name] = unused.getsockname()[1]
                words = COMMANDS[name].format(port=ports[name]).split()
                server = subprocess.Popen(words, cwd=folder, env=env, start_new_session=True)
                stack.enter_context(server)
                stack.callback(os.killpg, server.pid, signal.SIGKILL)
                wait_until(lambda: is_listening(ports[name]), 180)
            return f"http://127.0.0.1:{ports[name]}"

        yield start


MODES = ("values", "updates", "messages", "messages-tuple", "events", ["values", "messages-tuple"])


@pytest.mark.parametrize(
    ("protocol", "server", "path", "params"),
    [
        ("ai-sdk", "node", "/", {}),
        ("ai-sdk", "starlette", "/ui", {}),
        ("ag-ui", "starlette", "/ag-ui", {}),
        ("a2a", "starlette", "/a2a", {}),
        ("a2a-0.3", "starlette", "/a2a", {}),
        ("langgraph", "langgraph", "/runs/wait", {}),
        *(("langgraph", "langgraph", "/runs/stream", {"stream_mode": mode}) for mode in MODES),
        ("adk", "adk", "/run_sse", {"appName": "shop"}),
        ("adk", "adk", "/run_sse", {"appName": "shop", "streaming": True}),
    ],
    ids=str,
)
def test_an_answer_a_failure_and_a_conversation(address_of, protocol, server, path, params):
    inputs = [{"id": task, "task": task} for task in ("answer", "fail")]
    inputs.append({"id": "count", "turns": ["count", "count"]})
    summary = run(
        agent_url=address_of(server) + path,
        agent_protocol=protocol,
        params=params,
        inputs=write("suite.json", {"goal": "g", "inputs": inputs}),
        run_id="r",
    )
    errors = {item.input_id: item.error_message for item in summary.inputs}
    answer, count = (
        read_transcript(f"runs/r/inputs/{name}/agent/statelog.jsonl")
        for name in ("answer", "count")
    )
    assert (errors["answer"], answer.response, count.response) == (None, "Room 12.", "Turn 2")
    assert "holds an error" in errors["fail"]
    if not protocol.startswith("a2a"):
        assert [(call.name, call.args) for call in answer.tool_calls] == [(t, ARGS) for t in TOOLS]
    if server != "starlette":
        assert answer.tokens == 2020
        assert answer.cost_usd > 0
