"""The baseline of `compare` is really the baseline, and the user's repository is never changed."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from agency_eval import AgencyEvalError, InputError, compare
from tests.conftest import AGENCY_EVAL
from tests.support.files import read, wait_until, write
from tests.support.runs import PYTHON, commit_all, git, output, outputs
from tests.support.worlds import require_mounts

IMPORTS = "import sys\nfrom core.words import WORD\ndef main(task): return WORD\n"
IMPORTS += "if __name__ == '__main__': print(WORD)"


def suite(size=1):
    inputs = [{"id": f"q{n}", "task": "t", "checks": [{"noErrors": True}]} for n in range(size)]
    return write("suite.json", inputs)


def answers(agent="agent.py", **options):
    compare(
        None if "agent_cmd" in options else agent,
        suite(),
        **{"baseline": "main", "run_id": "c"} | options,
    )
    return [output(run_id="c-a"), output(run_id="c-b")]


def package(folder, word):
    write(f"{folder}/core/__init__.py", "")
    write(f"{folder}/core/words.py", f"WORD = {word!r}")


def state():
    files = (path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "runs")
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_each_kind_of_change_is_undone_and_nothing_of_the_users_is_touched():
    write(
        "agent.py",
        "import glob\nmain = lambda _: {n: open(n).read() for n in "
        "glob.glob('**/*.md', recursive=True)}",
    )
    for name in ("same", "committed", "staged", "edited", "deleted", "gone/inner"):
        write(f"{name}.md", "old")
    suite()
    commit_all()
    git("checkout", "-b", "work")
    write("committed.md", "new")
    shutil.rmtree("gone")
    commit_all()
    for name in ("staged", "added", "edited", "new/untracked"):
        write(f"{name}.md", "new")
    git("add", "staged.md", "added.md")
    os.remove("deleted.md")
    os.utime("same.md", (1, 1))  # Git would refresh its index for this.
    before = state()
    verdict = compare("agent.py", "suite.json", baseline="main", run_id="c")
    assert state() == before
    names = ("same", "committed", "staged", "edited", "deleted", "gone/inner")
    assert output(run_id="c-a") == {f"{name}.md": "old" for name in names}
    assert sorted(output(run_id="c-b").values()) == ["new"] * 5 + ["old"]
    assert verdict.notes == ["A lacks the files that git doesn't track: new/untracked.md."]
    assert read("runs/c-a/config.json")["provenance"]["git"]["commit"] == git("rev-parse", "main")


@pytest.mark.parametrize("agent", [{}, {"agent_cmd": f"{PYTHON} agent.py {{task}}"}])
def test_a_package_on_pythonpath_is_the_revisions(agent, monkeypatch):
    package("src", "old")
    write("agent.py", IMPORTS)
    commit_all()
    package("src", "new")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("src"))
    assert answers(**agent) == ["old", "new"]


@pytest.fixture
def site(tmp_path_factory):
    """The site-packages of another environment, which can also import all that ours can."""
    venv.create(folder := tmp_path_factory.mktemp("venv"))
    site = next(folder.glob("lib/*/site-packages"))
    ours = [path for path in sys.path if path.endswith("site-packages")]
    write(site / "ours.pth", f"import site; list(map(site.addsitedir, {ours!r}))")
    return site


FINDER = """
import importlib.util, sys
MAPPING = {'core': %r}
class Finder:
    def find_spec(self, name, path, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py')
sys.meta_path.append(Finder())
"""


@pytest.mark.parametrize("kind", ["--agent", "--agent-cmd"])
@pytest.mark.parametrize("install", ["path", "finder"])
def test_an_editable_install_is_the_revisions(site, kind, install):
    package("src", "old")
    write("app/agent.py", IMPORTS)
    commit_all()
    package("src", "new")
    write(
        site / "__editable___core_finder.py",
        FINDER % os.path.abspath("src/core") * (install == "finder"),
    )
    line = os.path.abspath("src") if install == "path" else "import __editable___core_finder"
    write(site / "__editable__.core.pth", line)
    python = site.parents[2] / "bin/python"
    agent = "app/agent.py" if kind == "--agent" else f"{python} app/agent.py {{task}}"
    command = [python, "-m", "agency_eval"] if kind == "--agent" else AGENCY_EVAL
    flags = [kind, agent, "--inputs", suite(), "--baseline", "main", "--run-id", "c"]
    subprocess.run([*command, "compare", *flags], check=True)
    assert [output(run_id="c-a"), output(run_id="c-b")] == ["old", "new"]


def test_a_package_that_is_installed_as_a_copy_stops_it(site):
    for folder in ("src", site):
        package(folder, "old")
    write(site / "core-1.dist-info/METADATA", "Name: core\nVersion: 1\n")
    write(site / "core-1.dist-info/RECORD", "core/words.py,,\n")
    write(site / "core-1.dist-info/direct_url.json", {"url": Path.cwd().as_uri(), "dir_info": {}})
    write("agent.py", IMPORTS)
    commit_all()
    package("src", "new")
    with pytest.raises(InputError, match=r"core is installed as a copy.*pip install -e"):
        answers(agent_cmd=f"{site.parents[2]}/bin/python agent.py {{task}}")
    write(tool := site.parents[2] / "bin/bot", "").chmod(0o755)
    os.symlink(tool, linked_tool := site.parents[3] / f"{site.parents[2].name}-bot")
    with pytest.raises(InputError, match="core is installed as a copy"):
        answers(agent_cmd=f"{linked_tool} {{task}}")


@pytest.mark.parametrize("reading", ["WORD = %s\nmain = lambda _: WORD", "main = lambda _: %s"])
def test_an_absolute_path_is_the_revisions_or_stops_it(reading):
    write("prompt.txt", "old")
    write("agent.py", reading % f"open({os.path.abspath('prompt.txt')!r}).read()")
    commit_all()
    write("prompt.txt", "new")
    with pytest.raises(AgencyEvalError, match=r"used the real .*prompt\.txt"):
        answers(isolation="copy", run_id="copied")
    require_mounts()
    assert answers(isolation="mount") == ["old", "new"]


def test_both_sides_see_todays_ignored_files_dependencies_and_suite(cli):
    write(".gitignore", ".env\ndata/\nnode_modules/")
    write("requirements.txt", "left==1")
    write("suite.json", [{"id": "gone", "task": "t", "goal": "g"}])
    write(
        "agent.py",
        "main = lambda _: [open(n).read() for n in ('.env', 'data/a', 'node_modules/b')]",
    )
    commit_all()
    for name in (".env", "data/a", "node_modules/b", "requirements.txt"):
        write(name, "today")
    done = cli(
        "compare", "--agent", "agent.py", "--inputs", suite(), "--baseline", "main", "--run-id", "c"
    )
    assert output(run_id="c-a") == output(run_id="c-b") == ["today"] * 3
    assert "(requirements.txt), and both sides use today's" in done.stdout


def test_a_workspace_package_in_node_modules_is_the_revisions():
    write(".gitignore", "node_modules/")
    write("packages/core/word", "old")
    Path("node_modules").mkdir()
    os.symlink("../packages/core", "node_modules/core")
    commit_all()
    write("packages/core/word", "new")
    assert answers(agent_cmd="sh -c 'cat node_modules/core/word' {task}") == ["old", "new"]
    assert os.readlink("node_modules/core") == "../packages/core"


def test_a_subfolder_of_a_large_repository(monkeypatch):
    monkeypatch.setattr("agency_eval.worlds.laying.MOST_PINNED", 5)
    for number in range(20):
        write(f"libs/other/{number}.txt", "")
    package("libs", "old")
    write("apps/bot/agent.py", "import sys\nsys.path.append('../../libs')\n" + IMPORTS)
    commit_all()
    package("libs", "new")
    monkeypatch.chdir("apps/bot")
    assert answers() == ["old", "new"]
    assert Path("../../libs/core/words.py").read_text() == "WORD = 'new'"


def test_a_submodule_is_the_revisions(tmp_path, tmp_path_factory):
    os.chdir(library := tmp_path_factory.mktemp("library"))
    write("words.py", "WORD = 'old'")
    commit_all()
    os.chdir(tmp_path)
    write("agent.py", IMPORTS)
    commit_all()
    git("-c", "protocol.file.allow=always", "submodule", "add", str(library), "core")
    commit_all()
    write("core/words.py", "WORD = 'new'")
    git("-C", "core", "commit", "-am", "new")
    assert answers() == ["old", "new"]


@pytest.mark.parametrize(
    ("case", "complaint"),
    [
        ("no repository", "is in no git repository"),
        ("no revision", "no such revision. Check the name"),
        ("shallow", "The clone is shallow"),
        ("no agent", "has no agent.py"),
        ("no module", "in the baseline"),
        ("no function", "in the baseline: agent.py has no function 'main'"),
    ],
)
def test_a_baseline_that_can_not_be_had_exits_2_before_anything_runs(case, complaint, cli):
    write("agent.py" if case == "no function" else "other.py", "")
    if case != "no repository":
        commit_all()
        git("tag", "v1")
    write("agent.py", "main = str")
    if case == "shallow":
        commit_all()
        git("clone", "--depth=1", Path.cwd().as_uri(), "clone")
        os.chdir("clone")
    agent = "agent:main" if case == "no module" else "agent.py"
    revision = "v2" if case == "no revision" else "v1"
    done = cli("compare", "--agent", agent, "--inputs", suite(), "--baseline", revision)
    assert done.returncode == 2
    assert complaint in done.stderr
    assert not Path("runs").exists()


def test_an_agent_that_was_renamed():
    write("old.py", "main = lambda _: 'old'")
    commit_all()
    os.remove("old.py")
    write("agent.py", "main = lambda _: 'new'")
    assert answers(baseline_agent="old.py") == ["old", "new"]


def test_another_agent_needs_no_repository():
    assert answers(
        agent_cmd="echo new {task}", baseline=None, baseline_agent="echo old {task}"
    ) == [
        "old t",
        "new t",
    ]


def test_an_edit_while_it_runs_does_not_reach_b():
    source = "import time\nmain = lambda _: time.sleep(0.05) or open('word').read() + '%s'"
    write("agent.py", source % "")
    write("word", "old")
    commit_all()
    write("word", "new")
    flags = ["--agent", "agent.py", "--inputs", suite(10), "--baseline", "main", "--run-id", "c"]
    job = subprocess.Popen([*AGENCY_EVAL, "compare", *flags])
    wait_until(Path("runs/c-a").exists)
    write("word", "later")
    write("agent.py", source % "!")
    assert job.wait() == 0
    assert outputs(10, "c-b") == ["new"] * 10


def test_a_resume_keeps_the_commit_though_the_branch_has_moved():
    write("agent.py", "main = lambda _: 'old'")
    suite()
    commit_all()
    write("agent.py", "main = lambda _: 'new'")
    answers()
    shutil.rmtree("runs/c-a/inputs/q0")
    os.remove("runs/c-a/summary.json")
    commit_all()
    compare(run_id="c", resume=True, baseline="main")
    assert output(run_id="c-a") == "old"


@pytest.mark.parametrize("baseline", ["main", None])
def test_equal_sides_measure_the_noise(baseline):
    write("agent.py", "main = str")
    commit_all()
    verdict = compare("agent.py", suite(), baseline=baseline)
    assert verdict.notes == ["A and B are the same in every way, so this measures the noise."]


def test_a_command_whose_python_names_the_projects_path():
    require_mounts()
    package("src", "old")
    write("agent.py", f"import sys\nsys.path.append({os.path.abspath('src')!r})\n{IMPORTS}")
    write("run.sh", f"{PYTHON} agent.py")
    commit_all()
    package("src", "new")
    assert answers(agent_cmd="sh run.sh {task}") == ["old", "new"]


def test_a_package_from_another_worktree_stops_it(monkeypatch, tmp_path_factory):
    package("src", "old")
    write("agent.py", IMPORTS)
    commit_all()
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("src"))
    git("worktree", "add", str(worktree := tmp_path_factory.mktemp("work") / "tree"))
    os.chdir(worktree)
    package("src", "new")
    with pytest.raises(InputError, match="in another worktree"):
        answers()


@pytest.mark.parametrize("case", ["absolute", "overlooked", "past a large folder"])
def test_a_commands_file_is_the_revisions(case, monkeypatch):
    monkeypatch.setattr("agency_eval.worlds.laying.MOST_PINNED", 3 if "large" in case else 99)
    for name in ("lib/word", *(f"lib/inner/{n}" for n in range(9)), "app/keep"):
        write(name, "old")
    commit_all()
    git("update-index", "--assume-unchanged", "lib/word" if case == "overlooked" else "app/keep")
    write("lib/word", "new")
    path = os.path.abspath("lib/word") if case == "absolute" else "../lib/inner/../word"
    os.chdir("app")
    assert answers(agent_cmd=f"sh -c 'cat $0' {path} {{task}}") == ["old", "new"]


def test_a_command_check_is_todays_on_both_sides():
    write("agent.py", "main = lambda _: open('out', 'w').write('good')")
    commit_all()
    write("agent.py", "main = lambda _: open('out', 'w').write('bad')")
    write("verify.sh", "grep good out")
    inputs = write("suite.json", [{"task": "t", "checks": [{"command": "sh verify.sh"}]}])
    assert compare("agent.py", inputs, baseline="main").decision.outcome == "worse"


def test_a_baseline_that_never_succeeds_passes_no_gate():
    write("other.py", "")
    commit_all()
    write("bot.py", "print('fine')")
    verdict = compare(
        agent_cmd=f"{PYTHON} -m bot {{task}}", inputs=suite(), baseline="main", fail_if="worse"
    )
    assert verdict.gate.could_not_tell
