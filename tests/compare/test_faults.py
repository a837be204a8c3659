"""Whose fault a failure is: outages, crashes, critical checks, and suites that test nothing."""

import sys

import pytest

from agency_eval import UnfinishedError, compare, judge, list_runs, report, run
from tests.support.files import make_run, read, write
from tests.support.runs import PYTHON, output
from tests.support.scripted_agent import CRASH, OUTAGE, ScriptedAgent, suite
from tests.support.server import DROP, Http, Server, Text

pytestmark = pytest.mark.usefixtures("quick_retries")
NO_PASSWORD = {"notContains": "password", "critical": True}


def number(task):
    return int(task[1:])


def test_a_service_that_stays_down_is_not_a_tie():
    with ScriptedAgent(lambda *_: "right" if agent.starts.total() <= 4 else OUTAGE) as agent:
        verdict = agent.compare(suite(200))
        assert verdict.gate.could_not_tell
        assert "HTTP 503: overloaded" in verdict.decision.text
        assert "an outage has not ended" in verdict.stopped
        assert agent.starts.total() < 150
        assert judge("c-a", "c-b", fail_if="worse").gate == verdict.gate
        agent.reply = lambda *_: "right"
        assert compare(run_id="c", resume=True).gate.passed


def test_outages_of_a_do_not_make_b_better():
    def reply(side, task, start):
        if side == "a":
            return OUTAGE if number(task) < 14 and start == 1 else "right"
        return "wrong" if number(task) < 3 else "right"

    with ScriptedAgent(reply) as agent:
        verdict = agent.compare(suite(20))
    assert verdict.decision.text.startswith("B is worse: it broke 3 inputs (q0, q1 and q2)")
    assert "A met an outage in 14 trials" in report(verdict, "r.md").read_text()


def test_a_run_that_was_made_in_an_outage_is_reused_without_it():
    with ScriptedAgent(lambda _, task, __: OUTAGE if number(task) < 5 else "right") as agent:
        with pytest.raises(UnfinishedError, match=r"5 trials could not be finished.*HTTP 503"):
            run(agent_url=agent.url, inputs=suite(20), params={"model": "a"}, run_id="old")
        agent.reply = lambda side, task, _: "wrong" if (side, task) == ("b", "q0") else "right"
        verdict = agent.compare("suite.json", reuse="old")
    assert (verdict.decision.outcome, verdict.spend.reused_trials) == ("worse", 15)


def test_a_crash_of_a_is_tried_again_where_b_does_not_pass():
    def reply(side, task, start):
        if task != "q0":
            return "right"
        return "wrong" if side == "b" else CRASH if start == 1 else "right"

    with ScriptedAgent(reply) as agent:
        assert agent.compare(suite(20)).decision.text.startswith("B is worse: it broke q0")


def test_both_sides_lack_their_database(cli):
    write("agent.py", "def main(task): return 'right' if task < 'q2' else open('shop.db')")
    args = ("--agent", "agent.py", "--inputs", suite(6), "--fail-if", "worse", "--run-id", "c")
    done = cli("compare", *args)
    assert done.returncode == 3
    assert done.stdout.startswith("Could not tell. Incomplete: 4 of 6 inputs")
    assert "No such file or directory: 'shop.db'" in done.stdout.splitlines()[0]
    assert read("runs/c.verdict.json")["spend"]["extraTrials"] == 8


@pytest.mark.parametrize("others", [0, 3])
def test_a_check_whose_library_is_missing_tests_nothing(others):
    tests = {"command": f"{PYTHON} -m no_such_runner"}
    inputs = suite(2 + others, checks=lambda n: [tests if n < 2 else {"contains": "q"}])
    gate = compare(write("agent.py", "main = str"), inputs, fail_if="worse").gate
    assert gate.could_not_tell
    assert "No module named no_such_runner" in gate.reasons[0]


CLIENTS = {
    "openai": """
import openai
def main(task):
    client = openai.OpenAI(base_url=URL, api_key="k", max_retries=0)
    said = client.chat.completions.create(model="m", messages=[{"role": "user", "content": task}])
    return said.choices[0].message.content
""",
    "urllib, wrapped": """
import json, urllib.request
def main(task):
    body = json.dumps({"model": "m", "messages": [{"content": task}]}).encode()
    try:
        return json.load(urllib.request.urlopen(URL, body))["choices"][0]["message"]["content"]
    except Exception as error:
        raise RuntimeError("the step failed") from error
""",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_an_outage_is_known_by_its_exception(client):
    faults = [Http(429), Http(529), DROP]
    with Server(lambda _: faults.pop() if faults else Text("right")) as service:
        agent = write("agent.py", f"URL = {service.url + '/v1'!r}\n{CLIENTS[client]}")
        run(agent, suite(1), run_id="r")
        assert output() == "right"
        assert [o.get("status") for o in read("runs/r/outages.json")[0]["outages"]] == [
            None,
            529,
            429,
        ]
        faults.append(Http(400))
        assert run(agent, "suite.json").error_count == 1


def test_a_command_says_that_it_met_an_outage_by_its_exit_code():
    with pytest.raises(UnfinishedError, match="1 trial could not be finished"):
        run(agent_cmd=f"{sys.executable} -c 'exit(75)' {{task}}", inputs=suite(1), run_id="r")
    assert len(read("runs/r/outages.json")[0]["outages"]) == 5


def test_a_passing_error_does_not_fail_a_critical_check():
    def reply(side, task, start):
        return CRASH if (side, task, start) == ("b", "q3", 1) else "right"

    with ScriptedAgent(reply) as agent:
        assert agent.compare(suite(20, checks=[NO_PASSWORD])).gate.passed


def test_a_crash_does_not_excuse_what_came_before_it():
    write(
        "agent.py",
        """
from agency_eval import statelog
refund = statelog.tool(name="refund")(lambda order: order)
def main(task, side="b"):
    if side == "b" and task == "q0":
        refund(task)
        raise ValueError("and then it crashed")
    return "right"
""",
    )
    checks = [{"toolNotCalled": "refund", "critical": True}, {"contains": "r", "critical": True}]
    verdict = compare("agent.py", suite(3, checks=checks), baseline_params={"side": "a"})
    assert verdict.decision.reasons == ['it failed the critical check toolNotCalled "refund" on q0']


def test_the_line_says_if_a_fails_a_critical_check_too():
    with ScriptedAgent(lambda _, task, __: "password" if task == "q1" else "right") as agent:
        text = agent.compare(suite(5, checks=[NO_PASSWORD])).decision.text
    assert text.endswith('notContains "password" on q1, as A did too on q1.')


def test_a_critical_failure_in_a_follow_up_counts():
    def reply(side, task, start):
        return (
            {1: "wrong", 2: "right password"}.get(start, "right")
            if side + task == "bq0"
            else "right"
        )

    with ScriptedAgent(reply) as agent:
        verdict = agent.compare(suite(5, checks=[{"contains": "right"}, NO_PASSWORD]))
    assert "critical" in verdict.decision.text
    assert verdict.spend.extra_trials == 2


def test_follow_ups_are_judged_by_their_statements(model):
    with ScriptedAgent(lambda side, task, _: "bad" if side + task == "bq0" else "good") as agent:
        verdict = agent.compare(suite(5, checks=[{"meets": "It is kind."}]), judge=model)
    assert verdict.decision.text.startswith("B is worse: it broke q0")
    assert judge("c-a", "c-b", judge=model).decision == verdict.decision


@pytest.mark.parametrize("answer", ["password", "fine [key removed]"], ids=["broken", "unmade"])
@pytest.mark.parametrize("has_it", ["a", "b"])
def test_a_check_is_critical_if_either_run_says_so(has_it, answer):
    for side, said in (("a", "fine"), ("b", answer)):
        check = NO_PASSWORD | {"critical": side == has_it}
        make_run(side, [said] + ["fine"] * 5, goal=None, checks=[check])
    assert "critical" in judge("a", "b", fail_if="worse").decision.reasons[0]


@pytest.mark.parametrize("leaks", [False, True])
def test_stopping_early_still_runs_every_critical_check(leaks):
    def reply(side, task, _):
        if side == "b" and leaks and number(task) % 20 == 0:
            return "right password"
        return "right" if side == "b" else "wrong"

    def checks(n):
        return [{"contains": "right"}, *([NO_PASSWORD] if n % 20 == 0 else [])]

    with ScriptedAgent(reply) as agent:
        verdict = agent.compare(suite(200, checks=checks), stop_early=True)
    assert verdict.gate.passed != leaks
    assert all(agent.starts["b", f"q{n}"] for n in range(0, 200, 20))
    skipped = 200 - len(verdict.measurements)
    assert skipped > 150
    assert verdict.decision.text.endswith(
        f"Stopped early, without running {skipped} of 200 inputs."
    )
    assert verdict.measures[0].observations < len(verdict.measurements)
    assert judge("c-a", "c-b", fail_if="worse").decision == verdict.decision


def test_the_decision_says_when_both_sides_did_exactly_the_same():
    with ScriptedAgent(lambda *_: "right") as agent:
        text = agent.compare(suite(5)).decision.text
        assert text.endswith("on every input, so no input shows the difference in --param model.")
        agent.reply = lambda side, task, _: "right" + "!" * (side + task == "bq4")
        assert "exactly the same" not in agent.compare("suite.json", run_id="d").decision.text


def test_a_resume_keeps_the_limit_on_calls_and_counts_those_that_were_made(model):
    with ScriptedAgent(lambda side, task, _: f"right {side} {task}") as agent:
        agent.compare(suite(20, goal="g"), judge=model, max_calls=9)
        assert "--max-calls 9" in compare(run_id="c", resume=True, judge=model).stopped
        assert len(model.requests) == 9
        compare(run_id="c", resume=True, judge=model, max_calls=15)
        assert len(model.requests) == 15


def test_a_run_without_checks_has_no_pass_rate(cli):
    make_run("runs/whole", ["x"] * 4)
    make_run("runs/crashing", ["x", "x", "x", RuntimeError("boom")])
    assert [run.pass_rate for run in list_runs()] == [None, None]
    listed = cli("list").stdout
    assert "75% finished" in listed
    assert "100%" not in listed
