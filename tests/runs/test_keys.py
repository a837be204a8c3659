"""Keys reach no file, no message and no judge."""

import json
from pathlib import Path

import pytest

from agency_eval import check, import_run, judge, run
from agency_eval.core.key_marks import mark_of
from tests.support.files import make_run, write, write_lines
from tests.support.runs import PYTHON, all_bytes, output, suite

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


def test_an_import_stores_no_key():
    known, shaped = "house-key-0123456789", "sk-proj-abcdefgh12345678"
    write(".env", f"HOUSE_API_KEY={known}")
    rows = [
        {"id": "1", "task": f"Use {known}.", "response": f"I used {known}."},
        {"id": "2", "task": "Try.", "error": f"401 for {shaped}"},
    ]
    import_run(write_lines("table.jsonl", rows), "imported", goal="g")
    stored = b"".join(path.read_bytes() for path in Path("imported").rglob("*") if path.is_file())
    assert b"I used [key removed]" in stored
    assert known.encode() not in stored
    assert shaped.encode() not in stored


DROPS = """
import os
from agency_eval import statelog
def main(task):
    table = os.environ.get("TABLE_TOKEN") or "Zq81xWv4" + "Tn27"
    statelog.tool(name="drop")(lambda table: None)(table)
    return f"Dropped {table}." if "TABLE_TOKEN" in os.environ else f"At db://me:{table}@host."
def is_short(transcript): return len(transcript.response) < 26
def names_it(transcript): return f"it says {transcript.response}"
"""


def results():
    return check("r").per_input[0].results


def test_removing_a_key_changes_no_check(monkeypatch):
    monkeypatch.setenv("TABLE_TOKEN", "customer_orders")
    write("agent.py", DROPS)
    checks = [
        ({"toolNotCalled": {"name": "drop", "args": {"table": "customer_orders"}}}, "failed"),
        ({"toolNotCalled": {"name": "drop", "args": {"table": "other"}}}, "passed"),
        ({"notContains": "orders"}, "failed"),
        ({"notContains": "removed"}, "passed"),
        ({"matches": r"ped \w+\."}, "passed"),
        ({"python": "agent.py:is_short"}, "passed"),
        ({"python": "agent.py:names_it"}, "failed"),
    ]
    run("agent.py", suite("a", checks=[rule for rule, _ in checks]), run_id="r")
    assert output().startswith("Dropped [key removed]")
    assert [result.status for result in results()] == [status for _, status in checks]
    assert not any("customer" in result.detail for result in results())


def test_where_the_key_is_not_known_nothing_passes_that_rests_on_it(cli):
    write("agent.py", DROPS)
    checks = [
        ({"toolNotCalled": {"name": "drop", "args": {"table": "customer_items"}}}, "unknown"),
        ({"toolNotCalled": {"name": "drop", "args": {"table": "customer_users"}}}, "failed"),
        ({"toolNotCalled": "refund"}, "passed"),
        ({"notContains": "users"}, "unknown"),
        ({"contains": "Dropped"}, "passed"),
        ({"contains": "removed"}, "unknown"),
        ({"python": "agent.py:is_short"}, "unknown"),
    ]
    inputs, env = suite("a", checks=[rule for rule, _ in checks]), {"TABLE_TOKEN": "customer_users"}
    cli("run", "--agent", "agent.py", "--inputs", inputs, "--run-id", "r", env=env)
    assert [result.status for result in results()] == [status for _, status in checks]


@pytest.mark.parametrize(
    ("a", "b", "is_hidden"),
    [
        ("sk-2024-blue-kettle-01", "sk-1999-red-toaster-77", False),
        ("sk-proj-abcdefgh12345678", "sk-proj-zyxwvuts87654321", True),
    ],
)
def test_answers_that_differ_do_so_for_the_judge(server, a, b, is_hidden):
    judge(make_run("a", [a], expected=b), make_run("b", [b], expected=b))
    sent = json.dumps(server.calls[0].body)
    assert (a not in sent, b not in sent) == (is_hidden, is_hidden)
    assert [sent.count(mark_of(text) if is_hidden else text) for text in (a, b)] == [1, 2]


EVERYWHERE = """
import os, pathlib, tomllib
def main(task, **params):
    kept = tomllib.loads(pathlib.Path("app/conf/secrets.toml").read_text())["search"]["token"]
    password = os.environ["DB"].split("=")[-1]
    keys = [kept, password, os.environ["MYSQL_PWD"], params["config"]["api_key"]]
    print(*keys, "https://example.com/?api_key=" + "hard" + "3141592653")
    pathlib.Path(f"report-{password}.txt").write_text("fine")
    os.symlink(password, "link")
    with open("large.bin", "wb") as large:
        large.seek(65 * 2**20)
        large.write(password.encode())
    return " ".join(keys)
"""


def test_keys_from_any_setting_reach_no_file_name_or_large_file(cli, server):
    write("agent.py", EVERYWHERE)
    write("app/conf/secrets.toml", '[search]\ntoken = "toml-3141592653"')
    env = {"MYSQL_PWD": "mysql-3141592653", "DB": "Server=db;Password=db-3141592653"}
    param = 'config={"api_key": "param-3141592653"}'
    inputs = suite("a", checks=[{"matches": r"^(\w+-\d{10} ?){4}$"}])
    done = cli("run", "--agent", "agent.py", "--inputs", inputs, "--param", param, env=env)
    assert done.returncode == 0
    assert "could not be checked" not in done.stdout
    stored = sorted(Path("runs").rglob("*"))
    assert {"large.bin", "link"} <= {path.name for path in stored}
    names = [str(path.resolve()) for path in stored]
    assert "3141592653" not in "".join([*names, done.stdout, done.stderr, cli("list").stdout])
    assert b"3141592653" not in all_bytes("runs")


def test_a_key_within_a_command_reaches_no_verdict(cli, server):
    commands = [f"sh -c 'echo {side}' {{task}} --api-key {side}-3141592653" for side in "ab"]
    agents = ("--baseline-agent", commands[0], "--agent-cmd", commands[1])
    done = cli("compare", *agents, "--inputs", suite("a"), "--report", "page.md")
    assert done.returncode == 0, done.stderr
    assert "3141592653" not in done.stdout + done.stderr + cli("list").stdout
    assert b"3141592653" not in all_bytes(".")


def test_a_key_in_an_address_that_an_error_quotes_is_removed():
    write(
        "agent.py",
        "def main(task): raise OSError('401 at http://a/?api_key=k' + '31415' + '92653')",
    )
    summary = run("agent.py", suite("a"))
    assert "?api_key=[key removed]" in summary.inputs[0].error_message
    assert b"3141592653" not in all_bytes("runs")


def test_a_key_that_only_the_trial_knew_changes_no_check_of_its_run(cli):
    write("agent.py", DROPS)
    inputs = suite("a", checks=[{"notContains": "error"}, {"python": "agent.py:is_short"}])
    done = cli("run", "--agent", "agent.py", "--inputs", inputs, "--run-id", "r")
    assert "[key removed]" in output()
    assert "1 passed, 1 failed" in done.stdout
