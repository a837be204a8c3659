"""A history, a script, and a simulated user."""

import json

import pytest

from agency_eval import InputError, ScriptedModel, UnfinishedError, run
from tests.support.files import read, write
from tests.support.runs import PYTHON, output, stored, suite
from tests.support.server import Http, Text

COUNTS_TURNS = """
from agency_eval import statelog
calls = []
def main(messages):
    calls.append(statelog.tool(name="look_up")(lambda: "internal note")())
    return f"{len(calls)}: " + "|".join(message["content"] for message in messages)
"""
USER = {"instructions": "You want a refund for order 7.", "maxTurns": 3}


def said(run_id="r"):
    return [(turn["role"], turn["content"]) for turn in stored(run_id=run_id)["turns"]]


@pytest.fixture(autouse=True)
def agent(isolated):
    write("agent.py", COUNTS_TURNS)


def test_a_history_gets_the_next_reply():
    history = [
        {"role": role, "content": role[0]} for role in ("system", "user", "assistant", "user")
    ]
    run("agent.py", suite(history), run_id="r")
    assert output() == "1: s|u|a|u"


def test_a_script_is_followed_in_one_process_for_each_trial():
    write("suite.yaml", "- {id: q0, goal: g, turns: [yes, 1.10]}")
    run("agent.py", "suite.yaml", run_id="r", trials=2)
    assert said() == [
        ("user", "yes"),
        ("assistant", "1: yes"),
        ("user", "1.10"),
        ("assistant", "2: yes|1: yes|1.10"),
    ]
    assert output() == said()[-1][1]
    assert stored()["metrics"]["toolCounts"] == {"look_up": 2}
    assert read("runs/r/inputs/q0/trials/2/eval-record.json")["turns"][1]["content"] == "1: yes"


def test_a_command_runs_once_a_turn_in_one_folder():
    write(
        "talk.py",
        "import json, sys\nwith open('memory', 'a') as file: file.write(sys.argv[1])\n"
        "print(open('memory').read(), len(json.loads(sys.argv[2])))",
    )
    run(
        agent_cmd=f"{PYTHON} talk.py {{task}} {{messages}}",
        inputs=suite("a", turns=["b"]),
        run_id="r",
    )
    assert [text for _, text in said()] == ["a", "a 1", "b", "ab 3"]


@pytest.mark.parametrize(("second", "cause"), [("1 / 0", "ZeroDivision"), ("None", "no response")])
def test_a_turn_that_fails_ends_the_trial_and_keeps_the_earlier_ones(second, cause):
    write("agent.py", f"def main(messages): return 'fine' if len(messages) == 1 else {second}")
    summary = run("agent.py", suite("a", turns=["b", "c"]), run_id="r")
    assert cause in summary.inputs[0].error_message
    assert [text for _, text in said()] == ["a", "fine", "b"]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"task": [{"role": "assistant", "content": "x"}]}, "nothing to reply to"),
        ({"task": [{"content": "x"}]}, "message 1 of `task`"),
        ({"turns": ["a", " "]}, "`turns` is empty"),
        ({"user": {"instructions": "x", "max_turns": 2}}, "max_turns"),
        ({"user": {"instructions": "x", "maxTurns": 0}}, "maxTurns"),
    ],
)
def test_a_bad_conversation_is_refused(fields, complaint):
    with pytest.raises(InputError, match=f"suite.json, input 1: .*{complaint}"):
        run("agent.py", write("suite.json", [{"goal": "g", **fields}]))


def test_a_table_may_hold_conversations_or_columns_of_the_same_names():
    write("suite.csv", 'id,task,goal,turns,user\nq0,a,g,"[""b""]",\nq1,a,g,4,Sam\n')
    write("agent.py", "main = len")
    run("agent.py", "suite.csv", run_id="r")
    assert output() == 3
    assert read("runs/r/inputs/q1/input.json")["metadata"] == {"turns": "4", "user": "Sam"}


def test_a_simulated_user_sees_only_what_a_user_would_and_is_costed_apart(server, cli):
    replies = iter(["Order 7, please.", "Thanks! [END]"])
    server.respond = lambda _: Text(next(replies))
    history = [{"role": "system", "content": "hidden prompt"}, {"role": "user", "content": "Hi"}]
    write("agent.py", COUNTS_TURNS.replace("in messages", "in messages[-1:]"))
    inputs = suite(history, user=USER | {"maxTurns": 9}, expected="hidden answer")
    done = cli("run", "--agent", "agent.py", "--inputs", inputs, "--run-id", "r")
    assert [text for role, text in said() if role == "user"] == [
        "Hi",
        "Order 7, please.",
        "Thanks!",
    ]
    sent = json.dumps([call.body for call in server.calls])
    assert USER["instructions"] in sent
    assert "2: Order 7, please." in sent
    assert "hidden" not in sent
    assert "internal" not in sent
    assert "Cost: none recorded\nSimulated user, apart from that: $" in done.stdout
    assert stored()["user"]["costUsd"] > 0
    assert stored()["metrics"]["llmCalls"] == 0


def test_the_users_time_is_not_the_agents(server):
    server.respond, server.latency = lambda _: Text("More."), 0.5
    run("agent.py", suite(None, user=USER), run_id="r", timeout=1)
    assert len(said()) == 6
    assert stored()["durationMs"] < 1500 <= stored()["user"]["durationMs"]


def test_a_failing_user_leaves_the_trial_unfinished(server):
    server.respond = lambda _: Http(400)
    with pytest.raises(UnfinishedError, match=r"the simulated user failed.*--resume r"):
        run("agent.py", suite("a", user=USER), run_id="r")
    assert read("runs/r/summary.json")["errorCount"] == 0
    server.respond = lambda _: Text("[END]")
    assert run(run_id="r", resume=True).ok_count == 1


def test_the_user_obeys_the_budget(server):
    server.respond = lambda _: Text("More.")
    with pytest.raises(UnfinishedError, match="--max-calls"):
        run("agent.py", suite(*"abc", user=USER), run_id="r", max_calls=3)
    assert len(server.calls) == 3
    assert read("runs/r/summary.json")["okCount"] == 1


def test_with_no_key_for_the_user_nothing_is_run(cli):
    inputs = suite("a", user=USER)
    done = cli("run", "--agent", "agent.py", "--inputs", inputs, "--user-model", "openai:gpt-4o")
    assert done.returncode == 2
    assert "OPENAI_API_KEY" in done.stderr


def test_any_model_can_play_the_user():
    model = ScriptedModel(lambda request: "[END]" if len(request.history) > 2 else "Go on.")
    run("agent.py", suite("a", user=USER), run_id="r", user_model=model)
    assert [text for role, text in said() if role == "user"] == ["a", "Go on."]


def test_the_end_is_understood_however_the_model_dresses_it(endpoint):
    replies = {
        "**[END]**": [],
        "[end]": [],
        '"[End]".': [],
        "```\n[ END ]\n```": [],
        r"\[END\]": [],
        "<END>": [],
        "END": [],
        "Thanks! *[end]*": ["Thanks!"],
        "Thanks[END]": ["Thanks"],
        "Is items[end] the end?": ["Is items[end] the end?"] * 2,
    }
    inputs = [
        {"id": f"q{n}", "task": "Hi", "goal": "g", "user": {"instructions": text, "maxTurns": 3}}
        for n, text in enumerate(replies)
    ]
    run(
        agent_url=endpoint(lambda _: {"choices": [{"message": {"content": "Yes."}}]}),
        inputs=write("suite.json", {"inputs": inputs}),
        user_model=ScriptedModel(lambda request: request.system.partition("instructions:\n")[2]),
        run_id="r",
    )
    for n, heard in enumerate(replies.values()):
        turns = stored(f"q{n}")["turns"]
        assert [turn["content"] for turn in turns if turn["role"] == "user"] == ["Hi", *heard]
