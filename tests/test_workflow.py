"""The shell steps of the example workflow, with a `gh` of our own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.conftest import ROOT
from tests.support.files import write
from tests.support.runs import commit_all, git

FAKE_GH = """#!/bin/sh
case "$*" in
  *--paginate*) if grep -qs "Made by agency-eval" "$COMMENT"; then echo 7; fi ;;
  *PATCH*issues/comments/7*) echo updated >> "$COMMENT.log"; cp summary.md "$COMMENT" ;;
  *issues/1/comments*) echo posted >> "$COMMENT.log"; cp summary.md "$COMMENT" ;;
esac
"""


@pytest.fixture
def step(server, tmp_path_factory):
    """Runs a step in a shallow clone of a pull request that is merged into a base that moved on."""
    write("agent.py", "from greeting import WORD\nmain = lambda task: f'{WORD} {task}'")
    write("greeting.py", "WORD = 'hello'")
    write("evals/suite.yaml", "- {task: t, goal: g, checks: [{contains: t}, {contains: hello}]}")
    commit_all()
    git("switch", "-c", "change")
    write("agent.py", "from greeting import WORD\nmain = lambda task: WORD")
    commit_all()
    git("switch", "main")
    write("greeting.py", "WORD = 'bye'")
    write("evals/suite.yaml", "- {task: t, goal: g, checks: [{contains: t}, {contains: bye}]}")
    commit_all()
    git("merge", "--no-ff", "change")

    workflow = yaml.safe_load((ROOT / "examples/github-workflow.yml").read_text())
    steps = {s.get("name", s.get("uses")): s for s in workflow["jobs"]["compare"]["steps"]}
    depth = steps["actions/checkout@v7"]["with"]["fetch-depth"]
    clone, tools = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("tools")
    git("clone", f"--depth={depth}", Path.cwd().as_uri(), clone)
    write(tools / "gh", FAKE_GH).chmod(0o755)
    path = os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "PR": "1", "COMMENT": str(Path("comment").resolve())}
    env["RUNNER_TEMP"] = str(tmp_path_factory.mktemp("runner"))

    def run(name, **more):
        command = ["bash", "-ec", steps[name]["run"]]
        return subprocess.run(command, cwd=clone, env=env | more, capture_output=True, text=True)

    return run


def test_a_missing_key_is_named(step):
    assert step("Check for the key", HAS_KEY="true").returncode == 0
    assert "::error::Nothing was compared" in step("Check for the key", HAS_KEY="false").stdout


def test_only_the_pull_requests_own_change_counts_and_the_comment_is_never_stale(step, tmp_path):
    assert step("Compare with the base").returncode == 1
    assert step("Post or update the comment").returncode == 0
    # The older base says "hello", so against it no trial of either side would pass.
    assert "B is worse: it broke" in Path("comment").read_text()
    assert step("Post or update the comment", RUNNER_TEMP=str(tmp_path)).returncode == 0
    assert "Nothing was compared" in Path("comment").read_text()
    assert Path("comment.log").read_text().split() == ["posted", "updated"]
