"""A full disk, a folder that can't be written, a closed pipe and a cap on memory."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import AGENCY_EVAL
from tests.runs.test_suites import BOMB
from tests.support.files import make_run, record, write


def limited(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


def test_a_full_disk_keeps_the_earlier_verdict_and_leaves_no_scraps(cli, server):
    make_run("a", ["x" * 9000])
    make_run("b", ["y" * 9000])
    write("v.json", "earlier")
    done = cli("judge", "a", "b", "-o", "v.json", **limited(resource.RLIMIT_FSIZE, 8000))
    assert done.returncode == 3
    assert "v.json: can't be written" in done.stderr
    assert Path("v.json").read_text() == "earlier"
    assert sorted(os.listdir()) == ["a", "b", "v.json"]


def test_a_run_stopped_by_a_full_disk_resumes(cli):
    write("agent.py", "main = str")
    write("s.json", [{"task": "t" * 2000, "goal": "g"}])
    done = cli(
        "run",
        "--agent",
        "agent.py",
        "--inputs",
        "s.json",
        "--run-id",
        "r",
        "--no-gateway",  # Its file of certificates would meet the limit before any trial.
        **limited(resource.RLIMIT_FSIZE, 4000),
    )
    assert done.returncode == 3
    assert "--resume" in done.stderr
    assert cli("run", "--resume", "r").stdout.startswith("Run r completed: 1/1")


@pytest.mark.skipif(
    sys.platform != "linux", reason="/proc is a folder that not even root can write"
)
@pytest.mark.parametrize(
    "args",
    [
        ["judge", "a.json", "a.json", "--goal", "g", "-o", "/proc/v.json"],
        ["run", "--agent", "agent.py", "--goal", "g", "--runs-dir", "/proc/runs"],
        ["import", "t.csv", "--goal", "g", "-o", "/proc/run"],
    ],
    ids=lambda args: args[0],
)
def test_a_read_only_folder_is_found_first(cli, server, args):
    record("a.json", "x")
    write("agent.py", "main = str")
    write("t.csv", "task,response\na,b")
    done = cli(*args)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_closed_pipe_changes_neither_the_exit_code_nor_the_files(server, stream):
    make_run("a", ["good"] * 9)
    make_run("b", ["bad"] * 9)
    reading, writing = os.pipe()
    os.close(reading)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: writing}
    done = subprocess.run(
        [*AGENCY_EVAL, "judge", "a", "b", "--fail-if", "worse", "--report", "r.md"], **streams
    )
    os.close(writing)
    assert done.returncode == 1
    assert os.path.exists("r.md")
    assert b"Error" not in (done.stderr or b"")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(
    "args",
    [
        ["extract", "huge.jsonl"],
        ["judge", "huge.eval.json", "huge.eval.json", "--goal", "g"],
        ["import", "huge.csv", "-o", "r"],
        *(
            ["run", "--agent", "agent.py", "--inputs", name]
            for name in ("bomb.yaml", "huge.csv", "many.jsonl")
        ),
    ],
    ids=lambda args: f"{args[0]} {args[-1]}",
)
def test_input_past_a_limit_is_refused_in_little_memory(cli, server, args):
    for name in ("huge.jsonl", "huge.eval.json", "huge.csv"):
        os.truncate(write(name, ""), 2**32)
    write("bomb.yaml", BOMB)
    write("agent.py", "main = str")
    write("many.jsonl", '{"task": "t", "goal": "g"}\n' * 200_001)
    done = cli(*args, **limited(resource.RLIMIT_AS, 400 * 2**20))
    assert done.returncode == 2
    assert done.stderr.replace("Working.\n", "").count("\n") == 1
    assert any(limit in done.stderr for limit in (" MB", "200,000 inputs"))
