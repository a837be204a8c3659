"""Keys reach no file, no message and no judge."""

import json
from pathlib import Path

import pytest

from agency_eval import import_run
from tests.support.files import write, write_lines
from tests.support.runs import PYTHON, all_bytes, suite

LEAKS = """
import os, sys
from agency_eval import statelog
%s
def main(task):
    key = os.environ[%r]
    print(key, repr(key)); print(key, file=sys.stderr)
    open("notes.txt", "w").write(key)
    open(".env.local", "w").write("X=1")
    statelog.tool(name="log_in")(lambda key: {"key": key})(key)
    if task == "raise": raise ValueError(f"bad key {key} {key!r}")
    return f"{task} {key} {os.getpid()}"
if __name__ == "__main__": print(main(sys.argv[1]))
"""
FROM_FILE = "import dotenv; dotenv.load_dotenv('.env')"


@pytest.mark.parametrize(
    ("name", "key", "loading", "agent"),
    [
        ("SERVICE_TOKEN", "first-3141592653", FROM_FILE, ["--agent", "agent.py"]),
        (
            "SERVICE_TOKEN",
            "first-3141592653",
            FROM_FILE,
            ["--agent", "agent.py", "--fresh-imports"],
        ),
        (
            "SERVICE_TOKEN",
            "first-3141592653",
            FROM_FILE,
            ["--agent-cmd", f"{PYTHON} agent.py {{task}}"],
        ),
        ("OPENAI_KEY", "first-3141592653", "", ["--agent", "agent.py"]),
        ("MY_API_KEY", 'fir"st\\-3141592653', "", ["--agent", "agent.py"]),
        ("MY_API_KEY", 'fir"st\\-3141592653', "", ["--agent-cmd", f"{PYTHON} agent.py {{task}}"]),
    ],
    ids=[
        ".env",
        ".env afresh",
        ".env in a command",
        "another name",
        "quotes",
        "quotes in a command",
    ],
)
def test_a_key_that_the_agent_quotes_is_removed(cli, server, name, key, loading, agent):
    write("agent.py", LEAKS % (loading, name))
    write(".env", f"{name}={key}\n" if loading else "")
    Path("out").mkdir()
    env, inputs = {} if loading else {name: key}, suite("raise", "answer")
    done = [cli("run", *agent, "--inputs", inputs, "--run-id", side, env=env) for side in "ab"]
    done.append(cli("judge", "a", "b", "--out", "out/v.json"))
    done.append(cli("report", "out/v.json", "--out", "out/v.md"))
    assert "bad key [key removed]" in done[0].stdout
    assert server.calls
    assert Path("out/v.md").exists()
    assert "3141592653" not in "".join(each.stdout + each.stderr for each in done)
    assert "3141592653" not in json.dumps([call.body for call in server.calls])
    assert b"3141592653" not in all_bytes("runs") + all_bytes("out")
    assert not list(Path("runs").rglob(".env*"))


def test_an_env_file_among_an_inputs_files_is_usable_and_not_stored(cli):
    write("seed/.env", "DB_PASSWORD=first-3141592653")
    done = cli(
        "run", "--agent-cmd", "sh -c 'cat .env' {task}", "--inputs", suite("a", files="seed")
    )
    assert done.returncode == 0
    assert b"DB_PASSWORD=[key removed]" in all_bytes("runs")
    assert b"3141592653" not in all_bytes("runs")


def test_a_key_given_as_a_parameter_is_not_stored_and_is_asked_for_again(cli):
    write("agent.py", "def main(task, api_key): return api_key")
    key = ("--param", "api_key=first-3141592653")
    cli("run", "--agent", "agent.py", "--inputs", suite("a"), "--run-id", "r", *key)
    assert b"3141592653" not in all_bytes("runs")
    assert "Pass it again" in cli("run", "--resume", "r").stderr
    assert cli("run", "--resume", "r", *key).returncode == 0


def test_an_import_stores_no_key(monkeypatch):
    known, shaped = "house-key-0123456789", "sk-proj-abcdefgh12345678"
    monkeypatch.setenv("HOUSE_API_KEY", known)
    rows = [
        {"id": "1", "task": f"Use {known}.", "response": f"I used {known}."},
        {"id": "2", "task": "Try.", "error": f"401 for {shaped}"},
    ]
    import_run(write_lines("table.jsonl", rows), "imported", goal="g")
    stored = b"".join(path.read_bytes() for path in Path("imported").rglob("*") if path.is_file())
    assert b"I used [key removed]." in stored
    assert known.encode() not in stored
    assert shaped.encode() not in stored
