"""What every world promises, whatever the agent or the user does meanwhile."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from agency_eval import InputError, UnfinishedError, compare, run
from agency_eval.worlds.fence import Fence
from tests.conftest import AGENCY_EVAL
from tests.support.files import read, wait_until, write
from tests.support.runs import PYTHON, commit_all, git, output, outputs, stored, suite
from tests.support.worlds import require_mounts

FINISHES = {"goal": None, "checks": [{"noErrors": True}]}


@pytest.mark.parametrize(
    "agent",
    [{"agent": "agent.py"}, {"agent_cmd": f"{PYTHON} agent.py {{task}}"}],
    ids=["forked", "started"],
)
def test_both_sides_get_one_hash_seed_and_each_trial_another(agent):
    write("agent.py", "main = lambda _: str(hash('x'))\nif __name__ == '__main__': print(main(0))")
    compare(**agent, inputs=suite("a", **FINISHES), trials=3, run_id="c", parallel=2)
    a, b = (
        [read(path)["evalOutputs"][0]["value"] for path in sorted(side.rglob("eval-record.json"))]
        for side in (Path("runs/c-a"), Path("runs/c-b"))
    )
    assert a == b
    assert len(set(a)) == 3


NAMES = ["a", "b", "A", "a/a", "a/b", "b/a/a", "c d", "é"]
DESCRIBES = "find . -path ./.git -prune -o -mindepth 1 -printf '%p %y %l\\n' | sort; grep -r . a b"


def scramble(chance):
    """Return a script that adds, replaces and removes files, folders and links."""
    steps = []
    for name in chance.choices(NAMES, k=5):
        above = f"rm -f '{name.partition('/')[0]}'; rm -f b/a; mkdir -p \"$(dirname '{name}')\""
        made = chance.choice([f"echo {chance.random()} >", "ln -s nowhere", "true", "echo same >"])
        steps.append(f"{above}; rm -rf '{name}'; {made} '{name}'")
    steps.append("find . -path ./.git -prune -o -type d -empty -print | xargs -r rmdir -p")
    return f"({'; '.join(steps)}) 2>/dev/null"


@pytest.mark.skipif(sys.platform != "linux", reason="it needs GNU find and letter case")
@pytest.mark.parametrize("seed", range(3))
def test_any_revision_is_what_git_checks_out_whatever_earlier_trials_did(isolation, seed):
    def by_hand(script):
        return subprocess.run(script, shell=True, capture_output=True, text=True).stdout.rstrip(
            "\n"
        )

    chance, outside = random.Random(seed), Path(os.environ["TMPDIR"])
    write(".gitignore", "")
    seen = []
    for _ in "ab":
        commit_all()
        by_hand(scramble(chance))
        seen.append(by_hand(DESCRIBES))
    tasks = [f"{DESCRIBES}; {scramble(chance)}; true" for _ in range(4)]
    inputs = write(outside / "suite.json", read(suite(*tasks, **FINISHES)))
    os.remove("suite.json")
    options = {"runs_dir": outside / "runs", "run_id": "c", "isolation": isolation}
    compare(agent_cmd="sh -c {task}", inputs=inputs, baseline="main", **options)
    assert by_hand(DESCRIBES) == seen[1]
    os.chdir(outside)
    assert [outputs(4, "c-a"), outputs(4, "c-b")] == [[seen[0]] * 4, [seen[1]] * 4]


def test_a_rename_of_letter_case_is_two_changes(isolation):
    write("notes.md", "n")
    agent = "sh -c 'ls *.md; mv notes.md Notes.md' {task}"
    run(agent_cmd=agent, inputs=suite("a", "b"), run_id="r", isolation=isolation)
    assert outputs(2) == ["notes.md"] * 2
    assert stored()["changedFiles"] == {"Notes.md": "added", "notes.md": "deleted"}


def test_a_file_that_the_user_adds_or_edits_meanwhile_reaches_no_trial(isolation):
    write(".gitignore", "built")
    write("prompts/one", "1")
    commit_all()
    write("prompts/built", "0")

    def edit(progress):
        if progress.done == 1:
            write("prompts/one", "edited")
            write("prompts/built", "again")
            write("prompts/two", "2")

    agent = "sh -c 'cat prompts/*' {task}"
    run(agent_cmd=agent, inputs=suite(*"abc"), run_id="r", isolation=isolation, on_progress=edit)
    assert outputs(3) == ["01"] * 3


def test_an_edit_of_a_file_that_is_read_in_place_stops_the_job(monkeypatch):
    require_mounts()
    monkeypatch.setattr("agency_eval.worlds.laying.MOST_PINNED", 0)
    write("prompt", "1")
    inputs = suite(*"abc", **FINISHES)
    commit_all()

    def edit(_progress):
        if Path("runs/c-a/inputs/q0").exists():
            write("prompt", "edited")

    agent = "sh -c 'sleep 0.2; cat prompt' {task}"
    with pytest.raises(UnfinishedError, match="prompt changed while trials ran"):
        compare(agent_cmd=agent, inputs=inputs, baseline="main", run_id="c", on_progress=edit)
    write("prompt", "1")
    compare(run_id="c", resume=True)
    assert outputs(3, "c-a") + outputs(3, "c-b") == ["1"] * 6


def test_nothing_outside_the_world_is_written(isolation, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    script = f"echo 1 > {outside}/file; echo 1 > ~/file; echo 1 > $TMPDIR/file; cat ~/file"
    run(agent_cmd="sh -c {task}", inputs=suite(script), run_id="r", isolation=isolation)
    assert output() == "1"
    assert [os.listdir(os.path.expandvars(x)) for x in (outside, "$HOME", "$TMPDIR")] == [[]] * 3


def test_kill_9_leaves_no_mount_process_or_folder(isolation, linked):
    mounts = Path("/proc/self/mountinfo").read_text() if isolation == "mount" else None
    script = (
        f"mkdir shut; touch shut/a; chmod 0 shut; setsid sleep 99 & touch {linked}/$$; sleep 99"
    )
    flags = ["--agent-cmd", "sh -c {task}", "--inputs", suite(script, script), "-n", "2"]
    job = subprocess.Popen([*AGENCY_EVAL, "run", *flags, "--isolation", isolation])
    wait_until(lambda: len(os.listdir(linked)) == 2)
    started = psutil.Process(job.pid).children(recursive=True)
    job.send_signal(signal.SIGKILL)
    job.wait()
    wait_until(lambda: not os.listdir(os.environ["TMPDIR"]))
    wait_until(lambda: not any(map(is_running, started)))
    assert mounts is None or Path("/proc/self/mountinfo").read_text() == mounts


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(not shutil.which("unshare"), reason="it needs a namespace to mount in")
def test_a_project_with_a_mount_inside_it():
    require_mounts()
    write("top.txt", "top ")
    script = "cat top.txt deep/volume/*; echo 1 | tee top.txt deep/volume/a deep/new > /dev/null"
    flags = f"run --agent-cmd 'sh -c {{task}}' --inputs {suite(script, script)} --run-id r"
    mounting = "mkdir -p deep/volume; mount -t tmpfs none deep/volume; echo in > deep/volume/a"
    command = (
        f"{mounting}; {' '.join(AGENCY_EVAL)} {flags} --isolation mount; grep in deep/volume/a"
    )
    subprocess.run(["unshare", "--map-root-user", "--mount", "sh", "-ec", command], check=True)
    assert outputs(2) == ["top in"] * 2
    assert sorted(stored()["changedFiles"]) == ["deep/new", "deep/volume/a", "top.txt"]


def test_with_no_mount_and_no_fence_it_runs_only_if_asked(monkeypatch, capsys):
    monkeypatch.setattr("agency_eval.worlds.isolation._why_not_mounted", lambda *_: "refused")
    assert run(agent_cmd="echo {task}", inputs=suite("a")).ok_count == 1
    assert "Trials run in copied worlds." in capsys.readouterr().err
    with pytest.raises(InputError, match=r"can't mount a world \(refused\).*sysctl"):
        run(agent_cmd="echo {task}", inputs="suite.json", isolation="mount")
    monkeypatch.setattr("agency_eval.worlds.linux.landlock_version", lambda: 0)
    with pytest.raises(InputError, match="--isolation copy to go on without a fence"):
        run(agent_cmd="echo {task}", inputs="suite.json")
    assert run(agent_cmd="echo {task}", inputs="suite.json", isolation="copy").ok_count == 1
    assert "with no fence" in capsys.readouterr().err


def test_the_fence_for_macos_quotes_its_paths_and_ends_with_what_is_allowed():
    rules = Fence(['/my "app"'], ["/my/.venv"], ["/world"]).seatbelt_profile().splitlines()
    assert rules[3] == r'(deny file-read-data process-exec (subpath "/my \"app\""))'
    assert rules[-1] == '(allow file-write* (subpath "/world"))'


def test_many_trials_at_a_time_fit_a_low_limit_on_open_files(cli):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    flags = ["--agent-cmd", "sh -c 'sleep 1; echo $0' {task}", "--inputs", suite(*"a" * 50)]
    done = cli(
        "run",
        *flags,
        "-n",
        50,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, hard)),
    )
    assert "50/50 inputs ok" in done.stdout


def test_what_a_library_makes_as_it_is_imported_is_there_for_each_trial(
    tmp_path_factory, monkeypatch, home
):
    site = tmp_path_factory.mktemp("libraries") / "site-packages"
    write(
        site / "cachy.py",
        "import pathlib\nCACHE = pathlib.Path.home() / '.cachy'\nCACHE.mkdir(exist_ok=True)",
    )
    monkeypatch.setenv("PYTHONPATH", str(site))
    write(
        "agent.py",
        """
from cachy import CACHE
def main(task): return [(CACHE / task).touch(), len(list(CACHE.iterdir()))]
""",
    )
    run("agent.py", suite("a", "b"), run_id="r")
    assert outputs(2) == [[None, 1]] * 2
    assert not any(home.iterdir())


def test_a_link_may_not_hide_a_difference():
    write("data/prompt", "old")
    inputs = suite("a", **FINISHES)
    commit_all()
    write("data/prompt", "new")
    with pytest.raises(InputError, match="data/prompt differs between the versions"):
        compare(agent_cmd="echo {task}", inputs=inputs, baseline="main", link="data")


def test_reuse_last_skips_other_versions_and_runs_that_crashed(linked):
    write("agent.sh", f"test -e {linked}/down && exit 1; cat word")
    options = {"agent_cmd": "sh agent.sh {task}", "inputs": suite("a", "b", **FINISHES)}
    write("word", "old")
    commit_all()
    run(**options, run_id="fits")
    down = write(linked / "down", "")
    run(**options, run_id="crashed")
    down.unlink()
    write("word", "new")
    run(**options, run_id="other")
    git("commit", "--allow-empty", "-m", "another commit of the same files")
    assert compare(**options, baseline="main", reuse="last", run_id="c").spend.reused_trials == 2
    assert outputs(2, "c-a") == ["old"] * 2
    assert stored(run_id="c-a")["traceId"] == stored(run_id="fits")["traceId"]
    assert compare(**options, baseline="main", reuse="crashed").spend.reused_trials == 0
    with pytest.raises(InputError, match=r"files have changed \(word\)"):
        compare(**options, baseline="main", reuse="other")


def test_a_check_may_not_guard_a_link():
    write("data/shop.db", "")
    inputs = suite("a", checks=[{"filesUnchanged": "*.db"}])
    with pytest.raises(InputError, match=r"fits data/shop\.db, but --link"):
        run(agent_cmd="echo {task}", inputs=inputs, link="data")


def test_the_projects_instructions_replace_an_inputs_own():
    write("AGENTS.md", "old")
    write("seed/AGENTS.md", "the input's")
    options = {"agent_cmd": "sh -c 'cat AGENTS.md' {task}", "baseline": "main"}
    inputs = suite("a", files="seed", **FINISHES)
    commit_all()
    write("AGENTS.md", "new")
    compare(**options, inputs=inputs, agent_files="AGENTS.md", run_id="c")
    assert [output(run_id="c-a"), output(run_id="c-b")] == ["old", "new"]
    write("seed/AGENTS.md", "changed too")
    with pytest.raises(InputError, match=r"--agent-files seed/AGENTS\.md"):
        compare(**options, inputs=inputs, agent_files="AGENTS.md")
    with pytest.raises(InputError, match=r"AGENT\.md: no such file"):
        compare(**options, inputs=inputs, agent_files="AGENT.md")


def test_a_baseline_that_only_mentions_a_word_of_ignored_code_goes_on():
    write(".gitignore", "scratch\ndist")
    write("agent.sh", "echo 'config not found; no such file for dist' >&2; echo fine")
    inputs = suite("a", **FINISHES)
    commit_all()
    write("scratch/config.py", "")
    write("dist/app.js", "")
    verdict = compare(agent_cmd="sh agent.sh {task}", inputs=inputs, baseline="main")
    assert "A lacks the code that git ignores: dist and scratch/config.py" in verdict.notes[0]


@pytest.mark.skipif(not shutil.which("unshare"), reason="it stands in for an agent's own sandbox")
def test_an_agents_own_sandbox_starts_inside_a_mounted_world():
    require_mounts()
    agent = "unshare --map-root-user --mount sh -c 'mount -t tmpfs none /mnt && echo $0' {task}"
    run(agent_cmd=agent, inputs=suite("inside"), run_id="r")
    assert output() == "inside"


@pytest.mark.parametrize("file", ["random.py", "random/__init__.py"])
def test_the_agents_own_module_hides_one_that_its_host_has_loaded(file):
    write(file, "WORD = 'mine'")
    write("agent.py", "import random\nmain = lambda _: random.WORD")
    run("agent.py", suite("a"), run_id="r")
    assert output() == "mine"
