"""Claude Code and Codex, with no wrapper, against a model on loopback and with no other network."""

import os
import socket
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.setups.conftest import IS_THOROUGH
from tests.setups.project import SUITE
from tests.support.files import write
from tests.support.provider import KEY, Provider, Say

pytestmark = pytest.mark.skipif(not IS_THOROUGH, reason="these run under `make setups-test`")
INSTALLS = Path(os.environ.get("AGENCY_EVAL_AGENTS", ROOT / ".agents"))
CODEX_SETTINGS = """
model_provider = "loopback"
check_for_update_on_startup = false
analytics.enabled = false
[model_providers.loopback]
name = "loopback"
base_url = "%s/v1"
env_key = "CODEX_API_KEY"
"""


@pytest.fixture
def model(project):
    """It obeys the instructions that it is sent."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "use `make setups-test`"

    def obey(asked):
        return Say("good" if "Be polite-7" in asked.text else "bad")

    with Provider(obey) as provider:
        project.put_on_path(INSTALLS / "npm/node_modules/.bin")
        write(project.home / ".codex/config.toml", CODEX_SETTINGS % provider.url)
        project.env |= {
            "ANTHROPIC_BASE_URL": provider.url,
            "ANTHROPIC_API_KEY": KEY,
            "CODEX_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DO_NOT_TRACK": "1",
        }
        yield provider


@pytest.mark.parametrize(
    ("command", "instructions"),
    [("claude -p {task}", "CLAUDE.md"), ("codex exec -m gpt-5 {task}", "AGENTS.md")],
    ids=["claude", "codex"],
)
@pytest.mark.parametrize("has_files", [False, True], ids=["in the project", "in its files"])
def test_changed_instructions(project, model, command, instructions, has_files):
    suite = [SUITE[0] | {"files": "evals/repo"}] if has_files else SUITE
    project.commit({instructions: "Be polite-7.", "evals/repo/code.py": "", "suite.json": suite})
    flags = f"--agent-cmd '{command}' -n 2"
    if has_files:
        flags += f" --agent-files {instructions}"
    project.prove(flags, regression={instructions: "Be brief."})


def test_claude_code_remembers_no_other_input(project, model):
    tasks = ["first-task-1", "second-task-2", "third-task-3"]
    project.commit({"suite.json": [{"task": task, "goal": "g"} for task in tasks]})
    agent = "sh -c 'claude -p --continue $0 || claude -p $0' {task}"
    done = project.agency(
        f'run --agent-cmd "{agent}" --inputs suite.json --isolation {project.isolation}'
    )
    assert "3/3 inputs ok" in done.stdout
    seen = {tuple(task for task in tasks if task in asked.text) for asked in model.asked}
    assert seen - {()} == {(task,) for task in tasks}


def test_codex_edits_files_inside_its_own_sandbox(project, model):
    if project.isolation == "copy":
        pytest.skip("its sandbox mounts, which the fence forbids")
    edit = Say(tool="exec_command", args={"cmd": "echo mended > code.py"})
    model.respond = lambda asked: Say("Done.") if asked.has_result else edit
    checks = [{"command": "grep mended code.py"}]
    suite = [{"task": "Mend it.", "files": "repo", "checks": checks}]
    project.commit({"repo/code.py": "", "suite.json": suite})
    agent = "codex exec -m gpt-5 -s workspace-write {task}"
    project.agency(f"run --agent-cmd '{agent}' --inputs suite.json --run-id r")
    checked = project.agency("check r")
    assert checked.returncode == 0, model.asked[-1].text[-1500:]
