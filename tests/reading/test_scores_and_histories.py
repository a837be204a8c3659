"""Which imported trials count, what their scores mean, and what the agent was only given."""

import json
import zipfile

import pytest

from agency_eval import AgencyEvalWarning, InputError, check, import_run, judge
from agency_eval.runs.reading import Run
from agency_eval.suites.loading import load_suite
from tests.support.files import write, write_lines

pytestmark = pytest.mark.filterwarnings("ignore::agency_eval.AgencyEvalWarning")
CANCELLED = {"error": {"message": "CancelledError('Cancelled via cancel scope 7f')"}, "scores": {}}
REFUND = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
HISTORY = [
    {"role": "user", "content": "Refund me."},
    {"role": "assistant", "content": None, "tool_calls": [REFUND]},
    {"role": "tool", "tool_call_id": "1", "content": "ok"},
    {"role": "assistant", "content": "Refunded."},
    {"role": "user", "content": "Again."},
]
REPLY = {"role": "assistant", "content": "No."}


def sample(number, value="C", epoch=1, **more):
    scored = {"output": {"completion": "a"}, "scores": {"match": {"value": value}}}
    return {"id": number, "epoch": epoch, "input": f"q{number}"} | scored | more


def inspect_log(name, samples, status="success", planned=(), epochs=1):
    plan = {"dataset": {"sample_ids": list(planned)}, "config": {"epochs": epochs}}
    header = {"version": 2, "status": status, "eval": plan}
    if name.endswith(".json"):
        return write(name, json.dumps(header | {"samples": samples}))
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": plan}))
        for each in samples:
            archive.writestr(f"samples/{each['id']}_epoch_{each['epoch']}.json", json.dumps(each))
    return name


def statuses(run):
    return [[trial.status for trial in Run(run).trials(each)] for each in Run(run).inputs]


@pytest.mark.parametrize("name", ["b.json", "b.eval"])
def test_cancelled_invalidated_and_unstarted_samples_are_missing(name):
    samples = [
        sample(1, epoch=2),
        sample(1, **CANCELLED),
        sample(2, invalidation={"author": "x"}),
        sample(2, epoch=2, error={"message": "ValueError('no')"}),
    ]
    with pytest.warns(AgencyEvalWarning, match="4 trials didn't finish"):
        import_run(inspect_log(name, samples, "cancelled", [1, 2, 3], epochs=2), "r")
    assert statuses("r") == [["missing", "ok"], ["missing", "failed"], ["missing"] * 2]


def test_a_cancelled_log_is_neither_worse_nor_passed():
    import_run(inspect_log("a.json", [sample(n) for n in range(30)]), "a")
    stopped = [sample(n) if n < 10 else sample(n, **CANCELLED) for n in range(20)]
    import_run(inspect_log("b.json", stopped, "cancelled", range(30)), "b")
    for runs in ("ab", "ba"):
        verdict = judge(*runs, fail_if="worse")
        assert not verdict.regressions
        assert not verdict.gate.passed
        assert "is worse" not in verdict.decision.text


@pytest.mark.parametrize(("a", "b"), ["PI", "CP"])
def test_a_fall_in_partial_credit_is_worse(a, b):
    for value in (a, b):
        import_run(inspect_log(f"{value}.json", [sample(n, value) for n in range(30)]), value)
    assert judge(a, b, fail_if="worse").decision.text.startswith("B is worse")


def test_partial_credit_is_averaged_over_every_input():
    import_run(inspect_log("a.json", [sample(n, value) for n, value in enumerate("CCPI")]), "a")
    means = {found.name: found.a for found in judge("a", "a").measures}
    assert [means["passed"], means["match"]] == [0.5, 0.625]


def test_an_input_that_was_never_scored_does_not_pass():
    import_run(inspect_log("a.json", [sample(1), sample(2, scores={})]), "a")
    assert not check("a").passed


@pytest.mark.parametrize(
    ("name", "content", "score"),
    [
        ("r.jsonl", '{"task": "t", "response": "a", "reward": "fail"}', False),
        ("r.jsonl", '{"task": "t", "reward": true}', True),
        ("r.jsonl", '{"task": "t", "reward_info": {"reward": 0.5}}', 0.5),
        ("r.csv", "task,response,Reward\nt,a,PASS\n", True),
        ("r.csv", "task,response,reward\nt,a,0\n", 0),
    ],
)
def test_a_reward_is_read_however_it_is_written(name, content, score):
    import_run(write(name, content), "r")
    (trial,) = Run("r").trials(*Run("r").inputs)
    assert trial.transcript.record.reported.scores == {"reward": score}


def test_a_reward_that_cannot_be_read_is_refused_and_another_score_is_named():
    with pytest.raises(InputError, match="line 2: the score reward is 'meh'"):
        import_run(write("r.csv", "task,response,reward\nt,a,meh\n"), "r")
    with pytest.warns(AgencyEvalWarning, match="'passed' is not read as a score"):
        import_run(write("r.csv", "task,response,passed\nt,a,no\n"), "r")


def test_a_trial_with_a_reward_needs_no_final_words():
    rows = [{"id": n, "messages": HISTORY[:3], "reward": n} for n in (0, 1)]
    assert import_run(write_lines("r.jsonl", rows), "r").error_count == 0
    assert {found.name: found.a for found in judge("r", "r").measures}["reward"] == 0.5


@pytest.mark.parametrize(
    "row",
    [
        {"request": {"messages": HISTORY}, "response": {"choices": [{"message": REPLY}]}},
        {"input": HISTORY, "output": "No."},
        "Inspect",
    ],
)
def test_a_given_history_is_the_task_and_not_the_agents_doing(row):
    if row == "Inspect":
        messages = [{"role": "system", "content": "Be firm."}, *HISTORY, REPLY]
        given = sample(1, input=HISTORY, messages=messages, output={"completion": "No."})
        import_run(inspect_log("log.json", [given]), "r")
    else:
        import_run(write_lines("r.jsonl", [row]), "r")
    (trial,) = Run("r").trials(*Run("r").inputs)
    assert [trial.transcript.tool_calls, trial.transcript.response] == [[], "No."]
    assert check(trial.path, [{"notContains": "Refunded"}]).passed
    assert load_suite("r")[0].task == HISTORY


def test_the_calls_of_a_whole_chat_are_all_the_agents():
    import_run(write_lines("r.jsonl", [{"messages": [*HISTORY, REPLY]}]), "r")
    assert not check("r", [{"toolNotCalled": "refund"}]).passed
