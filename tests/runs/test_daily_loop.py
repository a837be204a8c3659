"""Choosing inputs, passing parameters, resuming one version, and finding a run again."""

import subprocess
from pathlib import Path

import pytest

from agency_eval import InputError, run
from tests.conftest import AGENCY_EVAL
from tests.support.files import read, write
from tests.support.runs import commit_all, git, output, suite

TAGGED = [
    {"id": "late", "task": "a", "tags": ["refunds"], "checks": [{"contains": "a"}]},
    {"id": "lost", "task": "b", "tags": ["refunds"], "checks": [{"contains": "x"}]},
    {"id": "hello", "task": "c", "checks": [{"contains": "c"}]},
]


@pytest.fixture(autouse=True)
def agent(isolated):
    write("agent.py", "def main(task, **params): return params or task")


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"only": ["refunds"]}, ["late", "lost"]),
        ({"only": ["hello,late"]}, ["late", "hello"]),
        ({"only": ["hello", "refunds"], "limit": 1}, ["late"]),
        ({"limit": 2}, ["late", "lost"]),
    ],
)
def test_only_and_limit_choose_inputs_also_on_resuming(options, ids):
    run("agent.py", write("suite.json", TAGGED), run_id="r", **options)
    assert [row.input_id for row in run(run_id="r", resume=True).inputs] == ids


def test_an_unknown_id_or_tag_is_refused():
    with pytest.raises(InputError, match=r"no input has that id or tag. Did you mean 'refunds'"):
        run("agent.py", write("suite.json", TAGGED), only=["refund"])


def test_a_run_ends_with_its_checks(cli):
    done = cli("run", "--agent", "agent.py", "--inputs", write("suite.json", TAGGED))
    assert done.returncode == 0
    assert "3/3 inputs ok" in done.stdout
    assert "lost" in done.stdout.partition("Summary:")[2]


@pytest.mark.parametrize(
    "command", [["check", "a"], ["score", "a"], ["judge", "a", "b"], ["rank", "a", "b", "c"]]
)
def test_a_run_is_found_by_its_id(cli, server, command):
    for run_id in "abc":
        run("agent.py", suite("good", checks=[{"contains": "good"}]), run_id=run_id)
    assert cli(*command).returncode == 0
    Path("runs").rename("elsewhere")
    assert cli(*command).returncode == 2
    assert cli(*command, "--runs-dir", "elsewhere").returncode == 0


def test_only_a_runs_folder_that_we_made_ignores_itself():
    inputs = suite("a")
    commit_all()
    run("agent.py", inputs)
    assert git("status", "--porcelain") == ""
    Path("kept").mkdir()
    run("agent.py", inputs, runs_dir="kept")
    assert git("status", "--porcelain") == "?? kept/"


def test_parameters_reach_a_function_and_a_command(cli):
    params = ("--param", "model=small", "--param", "k=3", "--inputs", suite("{model}"))
    cli("run", "--agent", "agent.py", *params, "--run-id", "f")
    cli("run", "--agent-cmd", "echo {task} --model={model} {k}", *params, "--run-id", "c")
    assert output(run_id="f") == {"model": "small", "k": 3}
    assert output(run_id="c") == "{model} --model=small 3"


def test_a_parameter_that_would_change_nothing_is_refused():
    write("plain.py", "def main(task): return task")
    with pytest.raises(InputError, match="unexpected keyword argument 'model'"):
        run("plain.py", suite("a"), params={"model": "small"})
    with pytest.raises(InputError, match=r"has no {model}"):
        run(agent_cmd="echo {task}", inputs="suite.json", params={"model": "small"})


def test_a_run_stores_its_parameters_parallelism_and_commit():
    inputs, commit = suite("a"), commit_all()
    run("agent.py", inputs, run_id="clean", params={"k": 1}, parallel=3)
    write("agent.py", "main = str")
    run("agent.py", inputs, run_id="edited")
    clean, edited = (read(f"runs/{x}/config.json")["provenance"] for x in ("clean", "edited"))
    assert clean["params"] == {"k": 1}
    assert clean["parallel"] == [3]
    assert clean["git"] == {"commit": commit, "clean": True}
    assert edited["git"] == {"commit": commit, "clean": False}


def test_resume_refuses_other_parameters():
    run("agent.py", suite("a"), run_id="r", params={"model": "large"})
    with pytest.raises(InputError, match=r"--param was {'model': 'large'}"):
        run(run_id="r", resume=True, params={"model": "small"})


@pytest.mark.parametrize(
    "agent", [{"agent": "reads.py"}, {"agent_cmd": "sh -c 'echo $MODEL' {task}"}]
)
def test_resume_refuses_a_changed_variable(agent, monkeypatch):
    write("reads.py", "import os\nmain = lambda _: os.getenv('MODEL')")
    monkeypatch.setenv("MODEL", "large")
    run(**agent, inputs=suite("a"), run_id="r")
    monkeypatch.setenv("TERM_SESSION_ID", "another")
    monkeypatch.setenv("UNRELATED", "1")
    monkeypatch.setenv("AGENCY_EVAL_UNWATCHED", "UNRELATED")
    run(run_id="r", resume=True)
    monkeypatch.delenv("MODEL")
    with pytest.raises(InputError, match=r"variables have changed \(MODEL\)"):
        run(run_id="r", resume=True)


def test_resume_refuses_a_changed_file_outside_the_agents_folder(monkeypatch):
    write("lib/core.py", "WORD = 'one'")
    write(
        "app/agent.py",
        "import sys\nsys.path.append('../lib')\nimport core\nmain = lambda _: core.WORD",
    )
    monkeypatch.chdir("app")
    run("agent.py", suite("a"), run_id="r")
    assert output() == "one"
    write("../lib/core.py", "WORD = 'two'")
    with pytest.raises(InputError, match=r"\.\./lib/core.py"):
        run(run_id="r", resume=True)


@pytest.mark.parametrize("name", ["run.log", "output.txt"])
def test_the_runs_own_output_does_not_block_a_resume(cli, name):
    with open(name, "w") as log:
        command = [*AGENCY_EVAL, "run", "--agent", "agent.py", "--inputs", suite("a")]
        subprocess.run([*command, "--run-id", "r"], stdout=log, check=True)
    assert cli("run", "--resume", "r").returncode == 0


@pytest.mark.parametrize("name", ["../lib/prompt.txt", ".prompts/first"])
def test_resume_refuses_a_changed_file_that_a_command_may_read(name, monkeypatch):
    Path("app").mkdir()
    commit_all()
    monkeypatch.chdir("app")
    write(name, "one")
    git("add", name)
    run(agent_cmd=f"sh -c 'cat {name}' {{task}}", inputs=suite("a"), run_id="r")
    write(name, "two")
    with pytest.raises(InputError, match=name.removeprefix("../")):
        run(run_id="r", resume=True)


@pytest.mark.parametrize("name", ["run.csv", "run.json", "run.html"])
def test_a_report_in_the_project_does_not_block_a_resume(cli, name):
    run("agent.py", suite("a"), run_id="r")
    assert cli("report", "runs/r", "-o", name).returncode == 0
    assert cli("run", "--resume", "r").returncode == 0
