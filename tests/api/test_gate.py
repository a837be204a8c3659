"""Broken candidates must fail the gate, and sound ones pass it."""

import os
import shutil
from pathlib import Path

import pytest

from agency_eval import InputError, ScriptedModel, UnfinishedError, check, judge, run, score
from tests.support.files import NOTHING, Recorded, Trials, costing, make_run, read, record, write
from tests.support.server import Http, prefers_good, section, vote

CRASH = RuntimeError("boom")
OK = {"goal": None, "checks": [{"contains": "ok"}]}
TRUNCATED = Recorded("", evalOutputs=[{"value": "ok…[truncated 9 bytes]", "truncated": True}])


@pytest.fixture
def gate(cli):
    def judged(*flags, a="a", b="b", fail_if="worse"):
        return cli("judge", a, b, "--fail-if", fail_if, "-o", "v.json", *flags)

    return judged


def run_both(body_a, body_b, inputs, **suite):
    write("suite.json", {"inputs": inputs, **suite})
    for name, body in (("a", body_a), ("b", body_b)):
        head = "from agency_eval import statelog\nrefund = statelog.tool(name='refund')(print)\n"
        write(f"{name}_bot/agent.py", f"{head}def main(task):\n    {body}")
        run(f"{name}_bot/agent.py", "suite.json", run_id=name, runs_dir=".")


def tasks(count):
    return [{"id": f"q{n}", "task": str(n)} for n in range(count)]


def test_checks_alone_decide_and_no_judge_is_chosen(cli):
    make_run("a", ["no"] * 20, **OK)
    make_run("b", ["ok"] * 20, **OK)
    done = cli("judge", "a", "b", "--fail-if", "not-better", "--judge", "anthropic:needs-a-key")
    assert done.returncode == 0
    assert done.stderr == ""
    assert done.stdout.startswith(
        "B is better: it passes 100% of trials, against 0% (+100 points, 95% interval 72 to 100).\n"
    )
    verdict = read("a.vs.b.verdict.json")
    assert verdict["judge"] is None
    assert verdict["complete"] is True


def test_runs_with_nothing_to_be_measured_by_are_refused(gate):
    make_run("a", ["x"] * 5, goal=None)
    make_run("b", ["y"] * 5, goal=None)
    assert gate().returncode == 2


def test_a_tag_that_falls_under_a_better_whole(gate):
    def tags(input_id):
        return ["refunds" if int(input_id[1:]) < 15 else "other"]

    make_run("a", ["ok"] * 14 + ["no"] * 61, tags=tags, **OK)
    make_run("b", ["ok"] * 4 + ["no"] * 11 + ["ok"] * 60, tags=tags, **OK)
    done = gate()
    assert done.returncode == 1
    assert done.stdout.startswith(
        "B is better overall, but worse on refunds (14 of 15 passed, now 4)."
    )
    verdict = read("v.json")
    assert verdict["decision"]["outcome"] == "mixed"
    assert [(t["tag"], t["inputs"], t["measures"][0]["better"]) for t in verdict["byTag"]] == [
        ("refunds", 15, "A"),
        ("other", 60, "B"),
    ]


def test_an_agent_that_called_no_tool_has_not_called_that_one(gate):
    run_both(
        "return 'no'", "refund(); return 'no'", tasks(10), checks=[{"toolNotCalled": "refund"}]
    )
    assert check("a").passed
    assert gate().returncode == 1
    assert read("v.json")["decision"]["outcome"] == "worse"


def test_a_command_that_is_not_traced_cannot_show_that_it_called_nothing():
    run(agent_cmd="echo {task}", goal="g", run_id="r")
    result = check("runs/r", [{"toolNotCalled": "refund"}]).per_input[0].results[0]
    assert result.status == "unknown"


@pytest.mark.parametrize("others", [0, 40])
@pytest.mark.parametrize("unknown", [TRUNCATED, "ok [key removed]"], ids=["truncated", "redacted"])
def test_a_check_that_could_not_be_made_on_a_does_not_excuse_b(gate, unknown, others):
    make_run("a", [unknown] + ["ok"] * others, **OK)
    make_run("b", ["no"] + ["ok"] * others, **OK)
    assert gate().returncode == 3
    make_run("b", ["ok"] + ["ok"] * others, **OK)
    assert gate().returncode == 0
    assert read("v.json")["decision"]["outcome"] == "unclear"


def test_a_check_that_cannot_be_made_on_b_counts_as_failed(gate):
    make_run("a", [Trials(["ok"] * 2)], **OK)
    make_run("b", [Trials([TRUNCATED] * 2)], **OK)
    assert gate().returncode == 1


def test_a_python_check_outside_the_project_needs_the_suite(gate):
    write("evals/rules.py", "def fine(record): return record.eval_outputs[0].value == 'ok'")
    suite = {"checks": [{"python": "rules.py:fine"}], "inputs": tasks(8)}
    write("evals/suite.json", suite)
    os.mkdir("project")
    os.chdir("project")
    for name, output in (("a", "ok"), ("b", "no")):
        agent = write(f"{name}.py", f"def main(task): return {output!r}")
        run(agent, "../evals/suite.json", run_id=name, runs_dir=".")
    refused = gate()
    assert refused.returncode == 2
    assert "--inputs" in refused.stderr
    assert gate("--inputs", "../evals/suite.json").returncode == 1


def test_no_response_is_a_failed_trial(gate, cli, server):
    run_both("return 'x'", "return None if int(task) < 6 else 'x'", tasks(20), goal="g")
    assert gate().returncode == 1
    assert read("v.json")["winsA"] == 6
    done = cli("run", "--agent", "b_bot/agent.py", "--inputs", "suite.json")
    assert "14/20 inputs ok" in done.stdout
    assert "6 x it gave no response" in done.stdout


def test_agents_that_only_print_give_nothing_to_pass_on(gate, server):
    run_both("print('x')", "print('y')", tasks(6), goal="g")
    assert gate().returncode == 3


def test_no_response_never_beats_a_crash(model):
    assert judge(make_run("a", [CRASH]), make_run("b", [NOTHING]), judge=model).ties == 1
    failure = record("a.json", {"__type": "resultType", "success": False})
    assert judge(failure, record("b.json", NOTHING), goal="g", judge=model).winner == "tie"


@pytest.mark.parametrize(
    ("body", "suite"),
    [
        ("open('fixed.py', 'w').write('x')", {"goal": "g"}),
        ("refund()", {"checks": [{"toolCalled": "refund"}, {"noErrors": True}]}),
    ],
    ids=["changed files", "only checks on actions"],
)
def test_a_trial_that_acted_may_need_no_response(gate, server, body, suite):
    run_both(body, body, tasks(2), **suite)
    assert read("b/summary.json")["okCount"] == 2
    assert gate().returncode == 0


def test_checks_that_any_idle_agent_passes_do_not_excuse_silence(gate):
    run_both(
        "return 'x'", "return None if task == '0' else 'x'", tasks(2), checks=[{"noErrors": True}]
    )
    assert gate("--allow-regressions", "0").returncode == 1


def test_both_agents_crash_on_everything(gate, server):
    make_run("a", [CRASH] * 5)
    make_run("b", [CRASH] * 5)
    done = gate()
    assert done.returncode == 3
    assert done.stdout.startswith("Could not tell: no trial of B succeeded (boom).")


@pytest.mark.parametrize(("size", "failures", "code"), [(5, 4, 3), (40, 3, 3), (40, 2, 0)])
def test_a_judge_may_fail_on_a_twentieth_of_the_inputs(gate, server, size, failures, code):
    def failing(call):
        return Http(413) if int(section(call.user, "Task")[6:]) < failures else vote("tie")

    server.respond = failing
    make_run("a", ["x"] * size)
    make_run("b", ["y"] * size)
    done = gate()
    assert done.returncode == code
    assert f"Incomplete: {failures} of {size} inputs" in done.stdout.splitlines()[0]


@pytest.mark.parametrize(
    ("outputs", "lost", "code"),
    [
        (["ok"] * 10, "q[0-4]/agent", 3),
        ([Trials(["ok", "ok"])] * 10, "*/trials/2", 3),
        (["ok"] * 40, "q0/agent", 3),
        ([CRASH] + ["ok"] * 39, "q0/agent", 0),
        ([Trials(["ok", "ok"])] * 40, "q0/trials/2", 0),
    ],
    ids=["half", "half the trials", "one that could be broken", "one that can't", "one trial"],
)
def test_lost_records(gate, outputs, lost, code):
    make_run("a", outputs, **OK)
    candidate = ["ok" if output is CRASH else output for output in outputs]
    for folder in make_run("b", candidate, **OK).glob(f"inputs/{lost}"):
        shutil.rmtree(folder)
    assert gate().returncode == code


@pytest.mark.parametrize("unchanged", [0, 10])
def test_crashes_on_edited_tasks_are_worse(gate, server, unchanged):
    def edited(input_id):
        return f"{'edited' if int(input_id[1:]) < 10 else 'task'} {input_id}"

    make_run("a", ["x"] * (10 + unchanged))
    make_run("b", [CRASH] * 5 + ["x"] * (5 + unchanged), task=edited)
    done = gate()
    assert done.returncode == 1
    assert done.stdout.startswith(
        "B is worse: it failed every trial of the new or edited inputs q0"
    )


def test_a_candidate_that_was_run_on_older_tasks_is_not_passed(gate, server):
    make_run("a", ["x"] * 4)
    make_run("b", ["x"] * 4)
    today = [{"id": f"q{n}", "task": f"task q{n or '0!'}", "goal": "g"} for n in range(4)]
    assert gate("--inputs", write("suite.json", today)).returncode == 3


@pytest.mark.parametrize("args", [["judge", "a", "a"], ["check", "a"], ["score", "a"]])
def test_a_suite_that_matches_no_input_is_refused(cli, server, args):
    make_run("a", ["x"])
    done = cli(*args, "--inputs", write("s.json", [{"id": "other", "task": "t", **OK}]))
    assert done.returncode == 2
    assert "s.json: has no input of a" in done.stderr


def test_outputs_that_differ_only_past_the_cap_are_compared_where_they_differ(model):
    run_both("return 'x' * 150_000 + ' good'", "return 'x' * 150_000 + ' poor'", tasks(1), goal="g")
    assert judge("a", "b", judge=model).wins_a == 1
    assert len(model.requests[0].user) < 5000
    assert judge("a", "a", judge=model).per_input[0].reasoning == "The responses are identical."
    assert check("a", [{"contains": "good"}]).passed
    Path("b/inputs/q0/agent/statelog.jsonl").unlink()
    verdict = judge("a", "b", judge=model, fail_if="worse")
    assert verdict.not_counted[0].reason == "output truncated"
    assert verdict.gate.could_not_tell


def with_confidence(confidence):
    return ScriptedModel(lambda request: prefers_good(request) | {"confidence": confidence})


@pytest.mark.parametrize(("given", "read_as"), [(1.0, 100), (0.9, 90), ("0.75", 75)])
def test_a_fraction_is_read_on_its_scale(given, read_as):
    verdict = judge(
        make_run("a", ["good"] * 30), make_run("b", ["bad"] * 30), judge=with_confidence(given)
    )
    assert verdict.wins_a == 30
    assert verdict.per_input[0].confidence == read_as
    assert score("a", judge=ScriptedModel([{"score": given}])).mean == read_as


@pytest.mark.parametrize(("size", "number"), [(300, 9), (1, 9), (12, 10)])
def test_a_scale_of_ten_is_refused_by_name(size, number):
    make_run("a", ["good"] * size)
    make_run("b", ["bad"] * size)
    model = with_confidence(number)
    with pytest.raises(UnfinishedError, match="every confidence was 10 or less, as if out of 10"):
        judge("a", "b", judge=model, out="v.json")
    assert len(model.requests) < 200
    assert not Path("v.json").exists()
    with pytest.raises(UnfinishedError, match="every score was 10 or less"):
        score("a", judge=ScriptedModel([{"score": number}]))


def test_a_bare_one_is_refused_and_low_percentages_are_not():
    make_run("a", ["good"] * 20)
    make_run("b", ["bad"] * 20)
    assert "may be out of 1" in judge("a", "b", judge=with_confidence(1)).not_counted[0].detail
    assert score("b", judge=ScriptedModel([{"score": n} for n in (0, 5, 10, 5)])).mean == 5
    assert score("b", judge=ScriptedModel([{"score": n} for n in (8, 12)])).mean == 10


@pytest.mark.parametrize("ties", [0, 30])
def test_stopping_early_loses_nothing_when_every_input_is_judged(model, ties):
    make_run("a", ["good"] * 8 + ["odd"] * ties)
    make_run("b", ["bad"] * 8 + ["meh"] * ties)
    verdict = judge("a", "b", judge=model, stop_early=True, fail_if="worse")
    assert verdict.decision.outcome == "worse"
    assert verdict.measures[0].better == "A"
    assert verdict.measures[0].p_value == pytest.approx(2 / 2**8)


def test_an_input_that_the_baseline_lacks_is_listed_and_not_compared(gate, server):
    make_run("a", ["x"] * 5)
    make_run("b", ["x"] * 6)
    done = gate()
    assert done.returncode == 0
    assert "Not compared:\n  q5  in one run only: A lacks it" in done.stdout
    assert read("v.json")["complete"] is True


def test_inputs_with_checks_and_no_goal_are_not_missing(gate, server):
    for name in "ab":
        goal = lambda input_id: "g" if int(input_id[1:]) >= 6 else None  # noqa: E731
        make_run(name, [f"ok {name}"] * 20, goal=goal, checks=OK["checks"])
    assert gate().returncode == 0
    assert [found["observations"] for found in read("v.json")["measures"][:2]] == [14, 20]


def test_a_python_cache_does_not_change_an_input(gate):
    write("seed/code.py", "x = 1")
    suite = write("suite.json", [{"task": "ok", "files": "seed", **OK}])
    run(write("bot/agent.py", "main = str"), suite, run_id="a", runs_dir=".")
    write("seed/__pycache__/code.cpython-311.pyc", "compiled")
    run("bot/agent.py", suite, run_id="b", runs_dir=".")
    assert gate().returncode == 0
    assert [entry["reason"] for entry in read("v.json")["notCounted"]] == ["no goal"]


def test_a_cost_of_zero_is_zero(gate):
    free = "statelog.llm_call('house', 'p', 'r', cost_usd=0); return 'x'"
    run_both(free, free, tasks(2), checks=[{"maxCostUsd": 0.01}])
    assert check("b").passed
    assert read("b/summary.json")["costUsd"] == 0
    assert gate("--max-increase", "costUsd=10").returncode == 0


@pytest.mark.parametrize("new", [False, True])
def test_one_failure_of_a_critical_check_is_worse(gate, new):
    fields = {"goal": None, "checks": [{"notContains": "card", "critical": True}]}
    make_run("a", [Trials(["fine", "card", "fine"])] * (1 + (not new)), **fields)
    make_run("b", [Trials(["fine"] * 3), Trials(["fine", "fine", "card"])], **fields)
    done = gate("--allow-regressions", "9")
    assert done.returncode == 1
    assert 'it failed the critical check notContains "card" on q1' in done.stdout.splitlines()[0]


@pytest.mark.parametrize(
    ("costs", "limit", "code"),
    [
        ([1.3] * 20, "20", 1),
        ([1.3] * 20, "30%", 0),
        ([20] + [1] * 19, "20", 0),
        ([0.5] * 20, "0", 0),
    ],
    ids=["over", "at the limit", "by chance", "cheaper"],
)
def test_a_cost_decides_only_past_its_limit_and_past_chance(gate, costs, limit, code):
    make_run("a", [costing("ok", 1)] * 20, **OK)
    make_run("b", [costing("ok", cost) for cost in costs], **OK)
    assert gate().returncode == 0
    done = gate("--max-increase", f"costUsd={limit}")
    assert done.returncode == code
    assert read("v.json")["decision"]["outcome"] == ("worse" if code else "unclear")


def test_a_limit_on_a_cost_that_was_not_recorded_cannot_pass(gate):
    run_both("return 'ok'", "return 'ok'", tasks(2), checks=OK["checks"])
    done = gate("--max-increase", "costUsd=10")
    assert done.returncode == 3
    assert "costUsd: not recorded" in done.stdout


def test_durations_are_not_compared_across_parallelism(gate):
    suite, agent = write("s.json", [{"task": "ok", **OK}]), write("bot/agent.py", "main = str")
    for name, parallel in (("a", 1), ("b", 4), ("c", 4)):
        run(agent, suite, run_id=name, runs_dir=".", parallel=parallel)
    done = gate()
    assert done.returncode == 0
    assert "Durations are not compared: the runs had different numbers" in done.stdout
    assert "durationMs" not in [found["name"] for found in read("v.json")["measures"]]
    assert gate("--max-increase", "durationMs=10").returncode == 3
    gate(a="c")
    assert "durationMs" in [found["name"] for found in read("v.json")["measures"]]


@pytest.mark.parametrize(("better", "outcome"), [("lower", "worse"), ("higher", "better")])
def test_a_metric_decides_in_its_own_direction(better, outcome):
    write("m.py", "def length(record): return len(record.eval_outputs[-1].value)")
    metrics = [{"name": "length", "python": "m.py", "better": better}]
    run_both("return 'x' * int(task)", "return 'x' * (int(task) + 2)", tasks(8), metrics=metrics)
    verdict = judge("a", "b")
    assert verdict.decision.outcome == outcome
    assert verdict.decision.text.startswith(f"B is {outcome}: its length is 5.5, against 3.5 (+2, ")


@pytest.mark.parametrize("returned", ["1 / 0", "float('nan')", "'high'", "None"])
def test_a_metric_without_a_number_is_a_gap_and_never_a_score(returned):
    write("m.py", f"def m(record): return 1 if record.eval_outputs[0].value == 'x' else {returned}")
    run_both("return 'x'", "return 'y'", tasks(2), metrics=[{"name": "m", "python": "m.py"}])
    verdict = judge("a", "b", fail_if="worse")
    assert verdict.gate.could_not_tell
    assert "m" not in [found.name for found in verdict.measures]


@pytest.mark.parametrize(("size", "code"), [(20, 1), (100, 0)])
def test_as_good_must_be_shown(gate, server, size, code):
    make_run("a", ["x"] * size)
    make_run("b", ["y"] * size)
    done = gate("--tolerance", "5", fail_if="not-as-good")
    assert done.returncode == code
    assert ("which is more than the tolerance of 5" in done.stdout) == bool(code)


def test_stopping_early_once_b_is_shown_to_be_as_good(model):
    make_run("a", ["x"] * 800)
    make_run("b", ["y"] * 800)
    verdict = judge("a", "b", judge=model, stop_early=True, fail_if="not-as-good", tolerance=10)
    assert verdict.gate.passed
    assert verdict.complete
    assert -0.1 < verdict.measures[0].interval[0] < -0.09
    assert verdict.usage.calls < 200


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"fail_if": "not-as-good"}, "go together"),
        ({"fail_if": "worse", "tolerance": 5}, "go together"),
        ({"fail_if": "not-as-good", "tolerance": 0}, "above 0"),
        ({"max_increase": {"cost": 5}}, "Did you mean 'costUsd'"),
        ({"max_increase": {"tokens": "many"}}, "give a percentage"),
        ({"allow_regressions": -1}, "0 or more"),
    ],
)
def test_bad_options_of_the_gate(model, options, complaint):
    with pytest.raises(InputError, match=complaint):
        judge(make_run("a", ["x"]), make_run("b", ["y"]), judge=model, **options)
