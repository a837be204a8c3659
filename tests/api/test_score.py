import pytest

from agency_eval import InputError, ScriptedModel, extract, run, score, statelog
from tests.support.files import make_run, record, write
from tests.support.runs import suite
from tests.support.server import prefers_good, section


def test_one_record(cli, server):
    done = cli("score", record("a.json", "good"), "--goal", "g", "--min-score", "95")
    assert done.returncode == 1
    assert done.stdout.startswith("Score: 90 of 100\n\nBy criterion:\n  goal  90 As it says.\n")


def test_a_failed_agent_scores_0_and_a_failed_judge_nothing():
    model = ScriptedModel(lambda request: "{}" if "q3" in request.user else prefers_good(request))
    make_run("r", ["good", "good too", RuntimeError("boom"), "good"])
    report = score("r", judge=model, min_score=50)
    assert [item.score for item in report.per_input] == [90, 90, 0, None]
    assert report.mean == 60
    assert report.complete is False
    assert report.passed is False
    assert score("r", judge=model, min_score=45).passed


def test_a_run_gets_an_interval_and_its_worst_inputs(cli, server):
    done = cli("score", make_run("r", ["good"] * 9 + ["bad"]))
    assert done.stdout.startswith(
        "Mean score: 83.0 of 100, "
        "over 10 inputs (95% interval 67.2 to 98.8)\n\nWorst inputs:\n  q9  20"
    )


def test_a_rubric_weighs_its_criteria():
    rubric = write(
        "rubric.yaml", "- {name: right, description: Is it true?, weight: 3}\n- polite\n"
    )
    scores = {"right: Is it true?": 100, "polite": 0}
    model = ScriptedModel(
        lambda request: {"explanation": "So.", "score": scores[section(request.user, "Criterion")]}
    )
    item = score(record("a.json", "x"), rubric=rubric, judge=model).per_input[0]
    assert item.score == 75
    assert [(c.name, c.explanation) for c in item.criteria] == [("right", "So."), ("polite", "So.")]


def test_bad_input_is_refused_before_any_call(model):
    record("a.json", "x")
    with pytest.raises(InputError, match="no goal"):
        score("a.json", judge=model)
    with pytest.raises(InputError, match="Did you mean 'weight'"):
        score("a.json", rubric=write("r.json", [{"name": "x", "wieght": 2}]), judge=model)
    assert model.requests == []


def test_repeats_of_one_task_weigh_as_one_input(model):
    make_run("r", ["good"] * 9 + ["bad"], task="the same")
    write("r/inputs/q9/input.json", {"id": "q9", "task": "another", "goal": "be good"})
    assert score("r", judge=model).mean == (90 + 20) / 2


@pytest.mark.parametrize("mark", ["@statelog.tool", ""])
def test_the_judge_is_told_that_an_agent_with_tools_called_none(model, mark):
    tool = f"from agency_eval import statelog\n{mark}\ndef refund(): pass\n"
    write("agent.py", tool + "def main(task): return 'I have refunded you.'")
    run("agent.py", suite("a"), run_id="r")
    score("r", judge=model)
    assert ("No tool was called." in model.requests[0].user) == bool(mark)


def test_one_trials_call_shows_that_the_agent_has_tools(model):
    make_run("r", ["x", "y"])
    for name, calls in (("q0", 1), ("q1", 0)):
        with statelog.trace(path := f"r/inputs/{name}/agent/new.jsonl"):
            statelog.llm_call("m", "prompt", "reply")  # An empty trace would show nothing.
            for _ in range(calls):
                statelog.tool(lambda: None)()
            statelog.eval_output("I have refunded you.")
        extract(path, out=f"r/inputs/{name}/agent/eval-record.json")
    score("r", judge=model)
    assert sorted("No tool was called." in each.user for each in model.requests) == [False, True]
