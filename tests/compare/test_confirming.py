"""`compare`: trying again where the sides split, stopping, resuming and reusing."""

import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from agency_eval import InputError, check, compare, estimate, judge, load_result, run
from tests.conftest import AGENCY_EVAL
from tests.support.files import read, wait_until, write
from tests.support.runs import commit_all

# It notes each start outside the project. `fails` gives the tries, from 1, on which a task fails.
AGENT = """
import os, time
from agency_eval import statelog
def main(task, side="b", fails={}, says="fine", seconds=0):
    with open(os.environ["STARTS"], "a+") as log:
        log.write(f"{side} {task}\\n")
        log.seek(0)
        tries = log.read().splitlines().count(f"{side} {task}")
    cost = 1 if tries == 1 else 100 * int(os.getenv("DEAR", 0))
    statelog.llm_call("m", task, None, cost_usd=cost)
    time.sleep(seconds)
    return "wrong" if tries in fails.get(task, ()) else f"{says} {task} right"
"""
ALWAYS = list(range(1, 99))


@pytest.fixture(autouse=True)
def starts(linked, monkeypatch):
    log = write(linked / "starts", "")
    monkeypatch.setenv("STARTS", str(log))
    write("agent.py", AGENT)
    return lambda: Counter(log.read_text().splitlines())


def suite(size, **fields):
    fields = {"checks": [{"contains": "right"}]} | fields
    return write("suite.json", [{"id": f"q{n}", "task": f"q{n}", **fields} for n in range(size)])


def compared(inputs, a=None, b=None, **options):
    plain = {"side": "a", "fails": {}, "says": "fine"}
    options = {"run_id": "c", "parallel": 2, "fail_if": "worse"} | options
    return compare("agent.py", inputs, params=b, baseline_params=plain | (a or {}), **options)


def measure(verdict, name):
    return next(found for found in verdict.measures if found.name == name)


def test_a_broken_input_is_confirmed_and_an_unlucky_one_is_cleared(starts, monkeypatch):
    monkeypatch.setenv("DEAR", "1")
    a, b = {"fails": {"q3": [3], "q4": ALWAYS}}, {"fails": {"q1": ALWAYS, "q2": [1], "q3": ALWAYS}}
    verdict = compared(suite(100), a, b)
    assert (
        verdict.decision.text == "B is worse: it broke q1, which A passed 7 times of 7 and B never."
    )
    assert [(found.input_id, found.confirmed) for found in verdict.regressions] == [
        ("q1", True),
        ("q3", False),
    ]
    assert not verdict.gate.passed
    for side in "ab":
        assert [starts()[f"{side} q{n}"] for n in range(5)] == [1, 7, 5, 7, 1]
    assert [verdict.spend.trials, verdict.spend.extra_trials] == [232, 32]
    assert verdict.spend.fixed_trials == 1400
    assert verdict.spend.agent_cost_usd == 200 + 32 * 100
    later = judge("c-a", "c-b", fail_if="worse")
    assert later.decision == verdict.decision == load_result("runs/c.verdict.json").decision
    for found in (verdict, later):
        assert [measure(found, "passed").a, measure(found, "passed").b] == [0.99, 0.97]
        assert measure(found, "costUsd").b == 1
    assert not check("c-b").reliability


def test_one_unlucky_trial_does_not_fail_the_gate():
    verdict = compared(suite(5), b={"fails": {"q1": [1]}})
    assert verdict.gate.passed
    assert verdict.regressions == []
    assert judge("c-a", "c-b", fail_if="worse").gate.passed


def test_planned_trials_count_towards_confirming(starts):
    verdict = compared(suite(5), b={"fails": {"q1": ALWAYS, "q2": [1]}}, trials=2)
    assert [starts()[f"b q{n}"] for n in range(3)] == [2, 5, 5]
    assert measure(verdict, "passed").trials == (10, 10)


def test_a_critical_check_fails_the_gate_at_once():
    inputs = suite(3, checks=[{"contains": "right", "critical": True}])
    assert "critical" in compared(inputs, b={"fails": {"q1": [1]}}).decision.text


def test_the_command_judges_prints_and_reports(cli, server):
    sides = ("--param", "says=good", "--baseline-param", "says=bad", "--run-id", "c")
    args = ("compare", "--agent", "agent.py", "--inputs", suite(8, goal="g"), *sides)
    assert "Dry run: 16 trials, and up to 38 more" in cli(*args, "--dry-run").stdout
    assert "up to 24 calls" in cli(*args, "--dry-run").stdout
    assert not Path("runs").exists()
    done = cli(*args, "--fail-if", "not-better", "--report", "r.md", "--report", "r.html")
    assert done.returncode == 0
    assert done.stdout.startswith("B is better: it wins 100% of the judged pairs")
    assert "Ran 16 trials, cost $" in done.stdout
    assert "Ran 16 trials" in Path("r.md").read_text()
    assert len(server.calls) == 24
    assert cli("judge", "c-a", "c-b").stdout.startswith("B is better")
    assert len(server.calls) == 24


def test_pairs_are_judged_while_agents_still_run(server, starts):
    seen = []
    server.respond = lambda call, usual=server.respond: seen.append(starts().total()) or usual(call)
    progress = []
    compared(
        suite(30, goal="g"),
        b={"says": "good", "seconds": 0.1},
        on_progress=lambda now: progress.append((now.done, now.cost_usd, now.findings)),
    )
    assert seen[0] < 40
    assert progress[-1][:2] == (30, pytest.approx(60, abs=0.1))
    assert any("B is better" in findings for done, _, findings in progress if done < 30)


@pytest.mark.parametrize(
    ("fields", "a", "b"),
    [
        ({"goal": "g"}, {}, {"says": "good"}),
        ({}, {"fails": {f"q{n}": [1] for n in range(200)}}, {}),
    ],
    ids=["by the judge", "by the checks"],
)
def test_stopping_early_stops_the_agents(model, starts, fields, a, b):
    verdict = compared(
        suite(200, **fields), a, b, stop_early=True, judge=model, fail_if="not-better"
    )
    assert verdict.gate.passed
    assert verdict.complete
    assert starts().total() == verdict.spend.trials < 80
    later = judge("c-a", "c-b", judge=model, inputs="suite.json", fail_if="not-better")
    assert later.gate.passed
    assert later.measures[0].p_value == verdict.measures[0].p_value
    assert check("c-b", inputs="suite.json").passed


def test_stopping_early_does_not_stop_on_equal_sides(model, starts):
    assert compared(suite(30, goal="g"), stop_early=True, judge=model).decision.outcome == "unclear"
    assert starts().total() == 60


def test_the_budget_covers_the_agents_and_a_resume_goes_on(starts, cli):
    verdict = compared(suite(10), b={"fails": {"q1": ALWAYS}}, max_cost=7.5, parallel=4)
    assert starts().total() == 7
    assert verdict.spend.agent_cost_usd == 7
    assert verdict.gate.could_not_tell
    assert "--resume c" in verdict.stopped
    assert estimate(compare, run_id="c", resume=True).trials == 13
    spent = starts().total()
    assert cli("compare", "--resume", "c").returncode == 3
    assert starts().total() == spent
    done = cli("compare", "--resume", "c", "--max-cost", "30")
    assert done.returncode == 1
    assert done.stdout.startswith("B is worse: it broke q1")
    assert starts().total() == 20 + 10


def test_an_input_that_is_not_yet_confirmed_does_not_pass_the_gate(monkeypatch):
    monkeypatch.setenv("DEAR", "1")
    verdict = compared(suite(1), b={"fails": {"q0": ALWAYS}}, max_cost=250)
    assert [found.confirmed for found in verdict.regressions] == [False]
    assert not verdict.complete
    assert verdict.gate.could_not_tell
    assert judge("c-a", "c-b", fail_if="worse").gate.could_not_tell


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_interruptions_repeat_no_finished_trial_or_call(blow, server, starts, cli):
    fails = json.dumps({"q1": ALWAYS})
    args = ["--agent", "agent.py", "--inputs", suite(40, goal="g"), "--run-id", "c", "-n", "2"]
    args += ["--param", f"fails={fails}", "--param", "says=good", "--param", "seconds=0.02"]
    args += [f"--baseline-param={pair}" for pair in ("side=a", "fails={}", "says=bad")]
    finished = {}
    for round_ in range(3):
        before = starts().total()
        command = [*AGENCY_EVAL, "compare", *(["--resume", "c"] if round_ else args)]
        job = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        wait_until(lambda before=before: starts().total() > before + 10)
        time.sleep(random.Random(round_).uniform(0, 0.05))
        job.send_signal(blow)
        assert "Traceback" not in job.communicate()[1]
        records = Path("runs").rglob("eval-record.json")
        finished = {path: read(path)["traceId"] for path in records} | finished
    done = cli("compare", "--resume", "c")
    assert done.stdout.startswith("B is better overall, but also worse: it broke q1")
    assert finished == {path: read(path)["traceId"] for path in finished}
    calls = len(server.calls)
    assert cli("compare", "--resume", "c").stdout.splitlines()[0] == done.stdout.splitlines()[0]
    assert len(server.calls) == calls <= 120 + 3 * 16


def test_resuming_refuses_what_would_mix_versions():
    compared(suite(2))
    with pytest.raises(InputError, match="--param was"):
        compare(run_id="c", resume=True, baseline_params={"side": "other"})
    with pytest.raises(InputError, match="has --trials 1"):
        compare(run_id="c", resume=True, trials=3)
    with pytest.raises(InputError, match="compare --resume c"):
        run(run_id="c-a", resume=True, trials=3)
    with pytest.raises(InputError, match="no comparison 'c-a'"):
        compare(run_id="c-a", resume=True)
    write("agent.py", AGENT + "# edited")
    with pytest.raises(InputError, match=r"agent\.py"):
        compare(run_id="c", resume=True)


@pytest.mark.parametrize("made_by", ["run", "compare"])
def test_a_reused_baseline_runs_only_what_it_lacks(starts, made_by):
    suite(5)
    commit_all()
    if made_by == "run":
        run("agent.py", "suite.json", run_id="old-a", params={"side": "a"})
    write("agent.py", AGENT.replace('else f"{says}', 'or (task == "q2") else f"{says}'))
    options = {"baseline": "main", "baseline_params": {"side": "a"}}
    if made_by == "compare":
        compare("agent.py", "suite.json", run_id="old", **options)
    before = starts()
    assert estimate(compare, "agent.py", suite(6), reuse="old-a", **options).trials == 7
    verdict = compare("agent.py", "suite.json", reuse="old-a", run_id="c", **options)
    assert {key: n for key, n in (starts() - before).items() if key[0] == "a"} == {
        "a q5": 1,
        "a q2": 4,
    }
    assert verdict.spend.reused_trials == 5
    with pytest.raises(InputError, match="durations uncompared"):
        compare("agent.py", "suite.json", reuse="old-a", max_increase={"durationMs": 9}, **options)
    assert verdict.decision.outcome == "worse"
    assert "durationMs" in verdict.experiment.not_compared
    assert "durationMs" in judge("c-a", "c-b").experiment.not_compared


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("params", "--param was"),
        ("edit", r"files have changed \(agent\.py"),
    ],
)
def test_another_version_is_not_reused(change, complaint, starts):
    suite(2)
    commit_all()
    if change != "params":
        write("agent.py", AGENT + "# edited")
    run(
        "agent.py", "suite.json", run_id="old", params={"says": "x"} if change == "params" else None
    )
    with pytest.raises(InputError, match=complaint):
        compare("agent.py", "suite.json", baseline="main", reuse="old")
    assert starts().total() == 2
    assert sorted(os.listdir("runs")) == [".gitignore", "old"]


def test_without_a_terminal_a_long_job_prints_a_line(cli):
    done = cli("compare", "--agent", "agent.py", "--inputs", suite(6), "--param", "seconds=1")
    assert "/6 inputs, " in done.stderr
    assert "So far: No difference found." in done.stderr


def test_the_findings_so_far_catch_up_while_a_trial_is_slow(linked):
    go = linked / "go"
    write(
        "agent.py",
        f"""
import os, time
def main(task, says="right"):
    while task == "slow" and not os.path.exists({str(go)!r}):
        time.sleep(0.05)
    return says
""",
    )
    tasks = ["slow", *map(str, range(20))]
    write("suite.json", [{"task": task, "checks": [{"contains": "right"}]} for task in tasks])

    def release_on_a_finding(progress):
        if progress.findings.startswith("B is better"):
            go.touch()

    options = {"parallel": 4, "timeout": 20, "on_progress": release_on_a_finding}
    verdict = compare("agent.py", "suite.json", baseline_params={"says": "no"}, **options)
    assert "it passes 100% of trials" in verdict.decision.text


@pytest.mark.filterwarnings("ignore::agency_eval.AgencyEvalWarning")
def test_a_suite_that_measures_nothing_is_refused(starts):
    with pytest.raises(InputError, match="nothing could be decided"):
        compared(suite(2, checks=[]), no_grade=True)
    assert not starts()


@pytest.mark.parametrize(
    ("case", "complaint"),
    [
        ("folder", "was in other"),
        ("removed", "notes.txt"),
        ("timeout", "--timeout"),
        ("variable", "DEAR"),
    ],
)
def test_a_run_that_differs_in_any_way_is_not_reused(case, complaint, monkeypatch):
    write("other/agent.py", AGENT)
    write("notes.txt", "n")
    inputs = suite(1)
    commit_all()
    if case == "removed":
        os.remove("notes.txt")
    agent = "other/agent.py" if case == "folder" else "agent.py"
    run(agent, inputs, run_id="old", timeout=9 if case == "timeout" else None)
    if case == "variable":
        monkeypatch.setenv("DEAR", "1")
    with pytest.raises(InputError, match=complaint):
        compare("agent.py", inputs, baseline="main", reuse="old")


def test_a_resume_may_repeat_some_of_the_flags():
    compared(suite(2), b={"says": "good"})
    assert compare(run_id="c", resume=True, params={"says": "good"}).complete
