"""A version's set-up, and an input's set-up, teardown and parameters."""

from pathlib import Path

import pytest

from agency_eval import AgencyEvalWarning, InputError, UnfinishedError, check, compare, run
from tests.support.files import is_gone, read, write
from tests.support.runs import commit_all, output, outputs, stored, suite


def sh(script):
    write("agent.sh", script)
    return "sh agent.sh {task}"


def test_steps_run_around_the_agent_and_the_checks_and_count_toward_nothing(isolation, linked):
    def noting(word):
        return {"run": f"echo {word} >> {linked}/log; echo {word} > {word}.txt"}

    own = {"setup": noting("own"), "teardown": noting("own-end")}
    checks = [{"command": noting("check")["run"]}, {"filesUnchanged": "*"}]
    inputs = [{"id": "q0", "task": "t", "checks": checks, **own}]
    top = {"setup": noting("top"), "teardown": noting("top-end")}
    write("suite.json", {"inputs": inputs, **top})
    agent = sh(f"cat top.txt own.txt; echo agent >> {linked}/log")
    run(agent_cmd=agent, inputs="suite.json", run_id="r", isolation=isolation)
    assert (linked / "log").read_text() == "top\nown\nagent\ncheck\nown-end\ntop-end\n"
    assert output() == "top\nown"
    assert stored()["changedFiles"] == {}
    assert check("r").passed


def test_a_server_that_a_setup_starts_lasts_until_the_teardown(isolation, linked):
    is_alive = f"kill -0 $(cat {linked}/pid)"
    steps = {"setup": {"run": f"sleep 99 & echo $! > {linked}/pid"}, "teardown": {"run": is_alive}}
    inputs = suite("a", checks=[{"command": is_alive}], **steps)
    run(agent_cmd=sh(f"{is_alive} && echo up"), inputs=inputs, run_id="r", isolation=isolation)
    assert output() == "up"
    assert check("r").passed
    assert is_gone(linked / "pid")


@pytest.mark.parametrize("step", ["setup", "teardown"])
def test_a_failed_step_leaves_the_trial_unfinished(step, linked):
    inputs = suite("a", **{step: {"run": f"ls {linked}/ready"}})
    with pytest.raises(UnfinishedError, match=f"its {step} exited with code .*ready"):
        run(agent_cmd="echo {task}", inputs=inputs, run_id="r")
    assert read("runs/r/summary.json")["inputs"] == []
    write(linked / "ready", "")
    assert run(run_id="r", resume=True).ok_count == 1


def test_a_python_check_sees_the_state_before_the_teardown(isolation, linked):
    write("rules.py", f"import os\ndef check(record): return not os.listdir({str(linked)!r})")
    steps = {"teardown": {"run": f"rm -f {linked}/*"}, "checks": [{"python": "rules.py"}]}
    agent = sh(f"touch {linked}/refund; echo done")
    run(agent_cmd=agent, inputs=suite("a", **steps), run_id="r", isolation=isolation)
    assert check("r").per_input[0].results[0].status == "failed"
    later = check("r", [{"command": "true"}]).per_input[0].results[-1]
    assert (later.status, "teardown has run" in later.detail) == ("unknown", True)


def test_each_check_finds_the_files_as_the_agent_left_them(isolation):
    write("hidden/test.sh", "")
    write("kept", "")
    spoils = {"run": "grep mine made && ls kept && rm made kept && touch litter", "files": "hidden"}
    looks = "grep mine made && ls kept && ! ls litter && ! ls test.sh"
    inputs = suite("a", "b", checks=[{"command": spoils}, {"command": looks}])
    run(agent_cmd=sh("echo mine | tee made"), inputs=inputs, run_id="r", isolation=isolation)
    assert check("r").passed


def test_bare_text_and_a_stored_runs_setup_are_never_run(linked):
    touch = f"touch {linked}/ran"
    with pytest.warns(AgencyEvalWarning, match="`setup` is not run"):
        run(agent_cmd="echo {task}", inputs=suite("a", setup=touch), run_id="r")
    assert read("runs/r/inputs/q0/input.json")["metadata"] == {"setup": touch}
    config = read("runs/r/config.json")
    config["inputs"][0] |= {"setup": [{"run": touch}], "teardown": [{"run": touch}]}
    write("runs/r/config.json", config)
    with pytest.warns(AgencyEvalWarning, match="set-ups .* are left out"):
        run(agent_cmd="echo {task}", inputs="runs/r")
    assert not (linked / "ran").exists()
    with pytest.raises(InputError, match="bare text"):
        run(agent_cmd="echo {task}", inputs=write("top.json", {"setup": touch, "inputs": []}))


def test_a_table_holds_steps_and_parameters_as_json():
    row = 'a,q0,g,"{""run"": ""echo made > f""}","{""tone"": ""brief""}"'
    write("suite.csv", f"task,id,goal,setup,params\n{row}\n")
    run(agent_cmd="sh -c 'echo $0 $(cat f)' {tone} {task}", inputs="suite.csv", run_id="r")
    assert output() == "brief made"


def test_an_inputs_parameters_reach_the_agent_and_not_the_judge(server):
    write("agent.py", "def main(task, user, model='m'): return [user[:3], model]")
    people = [{"user": "ann-7781"}, {"user": "bob-7781", "model": "own"}]
    inputs = [{"id": f"q{n}", "task": "t", "goal": "g", "params": p} for n, p in enumerate(people)]
    write("suite.json", inputs)
    compare("agent.py", "suite.json", baseline_params={"model": "flag"}, run_id="c")
    assert outputs(2, "c-b") == [["ann", "m"], ["bob", "own"]]
    assert outputs(2, "c-a") == [["ann", "flag"], ["bob", "flag"]]
    assert server.calls
    assert not any("7781" in call.user for call in server.calls)
    with pytest.raises(InputError, match="unexpected keyword argument 'usr'"):
        run("agent.py", suite("a", params={"user": "a", "usr": "b"}))
    with pytest.raises(InputError, match=r"input q0: .* has no \{user\}"):
        run(agent_cmd="echo {task}", inputs="suite.json")


def test_a_versions_setup_runs_once_and_its_trials_start_from_the_result(isolation, home, linked):
    write("word", "old")
    agent = sh("cat built ~/.cache/model; echo spoilt | tee built > ~/.cache/model; ! ls stale")
    write("stale", "")
    inputs = suite("a", "b", goal=None, checks=[{"noErrors": True}])
    commit_all()
    write("word", "new")
    setup = f"mkdir ~/.cache; tee built ~/.cache/model < word; rm stale; echo 1 >> {linked}/log"
    options = {"baseline": "main", "run_id": "c", "isolation": isolation}
    compare(agent_cmd=agent, inputs=inputs, setup=setup, **options)
    assert outputs(2, "c-a") + outputs(2, "c-b") == ["oldold"] * 2 + ["newnew"] * 2
    assert (linked / "log").read_text() == "1\n1\n"
    assert not any(home.iterdir())


def test_a_failed_setup_stops_before_any_run_is_made():
    with pytest.raises(InputError, match="--setup failed: exited with code 3: no compiler"):
        run(agent_cmd="echo {task}", inputs=suite("a"), setup="echo no compiler; exit 3")
    assert not Path("runs").exists()


def test_large_writes_outside_the_project_are_reported(isolation, capsys):
    agent = sh("truncate -s 200M ~/weights.bin; echo done")
    run(agent_cmd=agent, inputs=suite("a", "b", "c"), isolation=isolation)
    said = capsys.readouterr().err
    assert said.count("weights.bin, and each starts without it") == 1
    assert "--setup, or share it with --link" in said


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"serve": "true"}, "--serve goes with --agent-url"),
        ({"link": "absent"}, "--link absent: no such file"),
        ({"link": "."}, "holds the current folder"),
        ({"harness": "absent"}, "--harness absent: no such file"),
        ({"agent_files": "AGENTS.md"}, "inputs that have `files`"),
        ({"cwd": ".", "setup": "true"}, "--setup needs each version"),
        ({"agent_cmd": None, "agent_url": "http://127.0.0.1:1", "serve": "true"}, "go together"),
        ({"agent_cmd": None, "agent_url": "http://127.0.0.1:1", "setup": "true"}, "with --serve"),
    ],
)
def test_flags_that_make_no_sense_are_refused(options, complaint):
    with pytest.raises(InputError, match=complaint):
        run(**{"agent_cmd": "echo {task}", "inputs": suite("a")} | options)
