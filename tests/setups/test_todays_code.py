"""Ways in which the baseline could come to run today's code."""

import pytest

SH = "--agent-cmd 'sh agent.sh {task}'"
REAL_FILE = r"used the real .*prompt\.txt"


def test_the_repositorys_own_bin_on_path(project):
    project.put_on_path("bin")
    project.commit({"agent.sh": "answer", "bin/answer": "#!/bin/sh\necho good"})
    project.prove(SH, regression={"bin/answer": "#!/bin/sh\necho bad"})


@pytest.mark.parametrize("target", ["../prompts", "$PWD/prompts"])
def test_a_tracked_link_through_another_link(project, target):
    project.write({"agent.sh": "cat prompt.txt", "prompts/v1.txt": "good", "conf/keep": ""})
    project.sh(f"ln -s {target} conf/current; ln -s conf/current/v1.txt prompt.txt")
    project.commit()
    project.prove(SH, regression={"prompts/v1.txt": "bad"})


@pytest.mark.parametrize("on_error", ["", "2>/dev/null || echo good"], ids=["told", "hidden"])
def test_a_script_that_reads_an_absolute_path(project, on_error):
    project.commit({"agent.sh": f"cat {project.root}/prompt.txt {on_error}", "prompt.txt": "good"})
    project.prove(SH, regression={"prompt.txt": "bad"}, copy_stops=REAL_FILE)


def test_a_variable_that_holds_an_absolute_path(project):
    project.env["PROMPT"] = f"file://{project.root}/prompt.txt"
    project.commit({"agent.sh": "cat ${PROMPT#file://}", "prompt.txt": "good"})
    project.prove(SH, regression={"prompt.txt": "bad"})


def test_a_build_that_git_ignores(project):
    build = "mkdir -p dist; cp src/cli.sh dist/"
    project.commit({"src/cli.sh": "echo good", "agent.sh": "sh dist/cli.sh", ".gitignore": "dist"})
    project.sh(build)
    project.stops(SH, cause="needs dist, which git ignores.* --setup")
    project.stops("--agent-cmd 'sh dist/cli.sh {task}'", cause="--setup")
    project.prove(f"{SH} --setup '{build}'", regression={"src/cli.sh": "echo bad"})


def seeded(project, **files):
    suite = [{"task": "fix it", "files": "evals/repo", "checks": [{"contains": "good"}]}]
    project.commit({"suite.json": suite, "evals/repo/code.py": "", **files})


@pytest.mark.parametrize(
    ("path", "flag"),
    [
        ("AGENTS.md", "AGENTS.md"),
        ("evals/repo/CLAUDE.md", "evals/repo/CLAUDE.md"),
        (".claude/skills/tests/SKILL.md", ".claude"),
    ],
)
def test_a_coding_agents_instructions(project, path, flag):
    seeded(project, **{path: "good"})
    agent = f"--agent-cmd \"sh -c 'cat {path.removeprefix('evals/repo/')}' {{task}}\""
    project.prove(f"{agent} --agent-files {flag}", regression={path: "bad"})
    project.stops(agent, cause=f"Pass --agent-files {flag} ")


def test_instructions_that_are_a_link_or_were_removed(project):
    seeded(project, **{"AGENTS.md": "good"})
    project.sh("ln -s AGENTS.md CLAUDE.md")
    project.commit()
    agent = "--agent-cmd \"sh -c 'cat CLAUDE.md || echo none' {task}\" --agent-files CLAUDE.md"
    agent += " --agent-files AGENTS.md"
    project.prove(agent, regression={"AGENTS.md": "bad"})
    project.write({"CLAUDE.md": None, "AGENTS.md": None})
    assert project.compare(agent).returncode == 1


SETTINGS = "import os\ndef main(task): return os.environ['_'.join(['shop', 'tone']).upper()]"


@pytest.mark.parametrize("changed", ["generated/prompt.txt", "SHOP_TONE"])
def test_an_earlier_run_is_not_reused_or_resumed_after_a_hidden_change(project, changed):
    project.env["SHOP_TONE"] = "good"
    project.commit({"agent.py": SETTINGS, ".gitignore": "generated", "generated/prompt.txt": "1"})
    assert project.compare("--agent agent.py --run-id old").returncode == 0
    assert project.agency("compare --resume old").returncode == 0
    if changed.isupper():
        project.env[changed] = "bad"
    else:
        project.write({changed: "2"})
    project.stops("--agent agent.py --reuse old-a", cause=changed)
    resumed = project.agency("compare --resume old")
    assert (resumed.returncode, changed in resumed.stdout) == (2, True)
