"""Writing a suite to run, and reading what its run stored."""

import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.files import read, write

PYTHON = shlex.quote(sys.executable)


def suite(*tasks, **fields):
    inputs = [{"id": f"q{n}", "task": task, "goal": "g", **fields} for n, task in enumerate(tasks)]
    return write("suite.json", {"inputs": inputs})


def stored(input_id="q0", run_id="r"):
    return read(f"runs/{run_id}/inputs/{input_id}/agent/eval-record.json")


def output(input_id="q0", run_id="r"):
    return stored(input_id, run_id)["evalOutputs"][-1]["value"]


def outputs(count, run_id="r"):
    return [output(f"q{n}", run_id) for n in range(count)]


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def git(*arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def commit_all():
    if not Path(".git").exists():
        git("init", "-b", "main")
    git("add", "-A")
    git("commit", "-m", "work")
    return git("rev-parse", "HEAD")
