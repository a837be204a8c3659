"""Projects with nothing wrong, which must be compared and not refused."""

import pytest

from tests.setups.project import SUITE
from tests.support.files import read

SH = "--agent-cmd 'sh agent.sh {task}'"
SAYS = {"agent.sh": "cat prompt.txt", "prompt.txt": "good"}
RUDE = {"prompt.txt": "bad"}


@pytest.mark.parametrize("fields", [{}, {"files": "seed"}], ids=["project", "files"])
def test_a_program_that_needs_a_clean_repository(project, fields):
    agent = 'git rev-parse HEAD && test -z "$(git status --short)" && echo %s'
    project.commit({"agent.sh": agent % "good", "seed/a": "", "suite.json": [SUITE[0] | fields]})
    project.prove(SH, regression={"agent.sh": agent % "bad"})


def test_a_new_wrapper(project):
    project.commit({"bot.py": "answer = 'good'"})
    project.write({"harness.py": "import bot\ndef main(task): return bot.answer"})
    project.stops("--agent harness.py", cause="main has no harness.py.* --harness harness.py")
    project.prove("--agent harness.py --harness harness.py", {"bot.py": "answer = 'baad'"})


SERVICE = """
import json, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
class Bot(BaseHTTPRequestHandler):
    def do_POST(self):
        open("requests.txt", "ab").write(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"text": open("prompt.txt").read()}).encode())
HTTPServer(("127.0.0.1", int(sys.argv[1])), Bot).serve_forever()
"""


def test_a_service_and_its_last_revision(project):
    checks = [{"contains": "good"}, {"command": "grep hello requests.txt"}]
    suite = [SUITE[0] | {"checks": checks}]
    project.commit({"service.py": SERVICE, "prompt.txt": "good", "suite.json": suite})
    agent = (
        "--agent-url http://127.0.0.1:{port}/ --agent-body '{\"q\": {task}}' --agent-output text"
    )
    project.prove(f"{agent} --serve 'python service.py {{port}}'", regression=RUDE)
    project.stops(f"{agent} --serve 'python absent.py'", cause="the service exited.*absent.py")


def test_from_a_git_hook_in_a_worktree(project):
    project.commit({f"app/{name}": text for name, text in (SAYS | {"suite.json": SUITE}).items()})
    project.sh("git worktree add -q -b work ../tree")
    hooks_variables = project.sh(
        "printf '#!/bin/sh\\nenv | grep ^GIT_\\n' > .git/hooks/pre-commit; "
        "chmod +x .git/hooks/pre-commit; cd ../tree; git commit -q --allow-empty -m nothing"
    )
    project.env |= dict(line.split("=", 1) for line in hooks_variables.splitlines())
    assert "GIT_DIR" in project.env
    project.root = project.here = project.folder / "tree/app"
    project.prove(SH, regression=RUDE)


def test_a_repository_that_git_calls_unsafe(project):
    project.commit(SAYS)
    project.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    project.stops(SH, cause="dubious ownership.*safe.directory")


def test_a_tracked_file_that_looks_like_one_of_our_results(project):
    rules = '{"checksVersion": 1, "tone": "%s"}'
    project.commit({"agent.sh": "cat rules.json", "rules.json": rules % "good"})
    project.prove(SH, regression={"rules.json": rules % "bad"})


def test_yesterdays_b_is_reused_once_it_is_committed(project):
    project.commit(SAYS)
    project.write({"prompt.txt": "very good", "notes/new.txt": "untracked"})
    assert project.compare(f"{SH} --run-id monday").returncode == 0
    project.commit()
    project.prove(f"{SH} --reuse monday-b", regression=RUDE)
    assert project.compare(f"{SH} --reuse last --run-id tuesday").returncode == 1
    assert ["q", 1] in read(project.root / "runs/tuesday-a/config.json")["reused"]


@pytest.mark.parametrize("way", ["mount", "copy"])
def test_a_user_who_is_not_root(nobodys_project, way):
    project = nobodys_project(way)
    agent = """
import os, pathlib, shutil
def main(task):
    shutil.rmtree("data")
    pathlib.Path.home().joinpath("memory").write_text(task)
    assert not os.access("read-only.txt", os.W_OK)
    return open("prompt.txt").read()
"""
    project.commit(SAYS | {"agent.py": agent, "data/a": "", ".gitignore": "data\nread-only.txt"})
    project.sh("touch read-only.txt; chmod a-w read-only.txt")
    project.prove("--agent agent.py", regression=RUDE)
