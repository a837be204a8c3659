import asyncio
import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from agency_eval import InputError, Reply, ScriptedModel, judge
from tests.conftest import AGENCY_EVAL
from tests.support.files import costing, make_run, read, record, wait_until, write
from tests.support.server import HANG, Http, prefers_good, section, vote

CRASH = RuntimeError("boom")


def runs(a_wins=0, b_wins=0, ties=0):
    pairs = [("good", "bad")] * a_wins + [("bad", "good")] * b_wins + [("odd", "meh")] * ties
    return [
        make_run(name, [f"{pair[side]} {n:03}" for n, pair in enumerate(pairs)])
        for side, name in enumerate("ab")
    ]


def reasons(verdict):
    return {entry.input_id: entry.reason for entry in verdict.not_counted}


def test_the_summary_as_a_user_sees_it(cli, server):
    make_run("old", ["good", "okay", CRASH, *(f"poor {n}" for n in range(11)), "same"])
    make_run("new", ["poor", CRASH, *(f"good {n}" for n in range(12)), "same"])
    done = cli("judge", "old", "new")
    assert (
        done.stdout
        == """\
B is better: it wins 80% of the judged pairs, and A wins 13% (+67 points, 95% interval 18 to 100). \
It fell behind on q1, but chance could explain that; use compare, or run both sides with \
--trials 4, to settle it.
The judge preferred B on 12 inputs and A on 2, with 1 tie.

Suspects, which chance could explain:
  q1  A passed 1 of 1, B 0 of 1; B failed: boom

B lost most clearly on:
  q0  A is better.

A crashed or gave no response in 1 trial.
B crashed or gave no response in 1 trial.

Over 15 inputs           A: old   B: new       Change   95% interval   Better
Preferred by the judge      13%      80%   +67 points      18 to 100        B
Finished                    93%      93%     0 points      -26 to 26

Judged by openai:gpt-6.1-terra: 36 calls, 0 more from the cache, 4,320 tokens, cost $0.0072

Wrote verdict to old.vs.new.verdict.json
"""
    )
    verdict = read("old.vs.new.verdict.json")
    assert verdict["policy"] == {
        "samples": 3,
        "confidenceThreshold": 50,
        "marginThreshold": 0,
        "positionBias": "swap",
    }
    assert verdict["measures"][0]["pValue"] == pytest.approx(212 / 2**14)
    assert verdict["perInput"][0]["inputs"][1] == {
        "path": "new/inputs/q0/agent/eval-record.json",
        "status": "ok",
        "response": "poor",
    }


def test_a_small_lead_says_what_the_suite_could_have_missed(cli, server):
    done = cli("judge", *runs(4, 6))
    assert done.stdout.splitlines()[:2] == [
        "No difference found. B could be up to 49 points worse or 82 points better. Showing a "
        "change of 5 points would take about 3,200 inputs.",
        "The judge preferred B on 6 inputs and A on 4, with 0 ties.",
    ]


def test_thresholds(model):
    assert judge(*runs(1, 3), judge=model, margin_threshold=2).winner == "tie"
    assert judge("a", "b", judge=model, margin_threshold=1).winner == "B"
    verdict = judge("a", "b", judge=model, confidence_threshold=91)
    assert verdict.ties == 4
    assert verdict.per_input[0].winner == "A"
    assert judge("a", "b", judge=model, confidence_threshold=90).ties == 0
    assert (
        "preference" in judge("a", "b", judge=model, position_bias="none").experiment.not_compared
    )


@pytest.mark.parametrize("samples", [1, 2, 3])
def test_a_judge_that_always_picks_the_first_gives_a_tie(samples):
    make_run("a", ["x", "same"] * 10)
    make_run("b", ["y", "same"] * 10)
    verdict = judge("a", "b", judge=ScriptedModel([vote("A")]), samples=samples)
    assert verdict.winner == "tie"
    assert verdict.measures[0].better is None
    assert any("changed sides" in warning for warning in verdict.diagnostics.warnings) == (
        samples > 1
    )


def test_a_candidate_that_crashes_loses_those_inputs(model):
    verdict = judge(
        make_run("a", ["bad"] * 10), make_run("b", [CRASH] * 8 + ["good"] * 2), judge=model
    )
    assert verdict.wins_a == 8
    assert verdict.wins_b == 2
    assert len(verdict.regressions) == 8
    assert verdict.runs[1].failures == 8


def test_inputs_that_cannot_be_compared_are_left_out(model):
    ids = ["fine", "nogoal", "task", "goal", "lost", "breaks"]
    make_run("a", dict.fromkeys([*ids, "only"], "bad"))
    make_run("b", dict.fromkeys(ids, "good"))
    for name in "ab":
        write(f"{name}/inputs/nogoal/input.json", {"id": "nogoal", "task": "t"})
        for key in ("task", "goal"):
            write(
                f"{name}/inputs/{key}/input.json", {"id": key, "task": "t", "goal": "g", key: name}
            )
    Path("b/inputs/lost/agent/eval-record.json").unlink()
    verdict = judge(
        "a", "b", judge=ScriptedModel(lambda r: "{}" if "breaks" in r.user else prefers_good(r))
    )
    assert reasons(verdict) == {
        "nogoal": "no goal",
        "task": "task differs",
        "goal": "goal differs",
        "lost": "files lost",
        "breaks": "judge failed",
        "only": "in one run only",
    }
    assert verdict.wins_b == 1
    assert verdict.ties == 0
    assert verdict.complete is False


def test_todays_goals_keep_an_old_baseline_usable(model):
    make_run("a", {"q": "bad", "retired": "x"}, goal="old")
    make_run("b", {"q": "good"}, goal="newer")
    suite = write(
        "suite.json", [{"id": "q", "task": "task q", "goal": "today", "expected": {"n": 1}}]
    )
    verdict = judge("a", "b", inputs=suite, judge=model)
    assert verdict.complete is True
    assert verdict.winner == "B"
    assert [section(model.requests[0].user, title) for title in ("Goal", "Expected answer")] == [
        "today",
        '{"n":1}',
    ]


def test_repeats_of_one_task_are_one_observation(model):
    verdict = judge(
        make_run("a", ["bad"] * 20, task="t"), make_run("b", ["good"] * 20, task="t"), judge=model
    )
    assert verdict.wins_b == 20
    assert verdict.measures[0].observations == 1
    assert verdict.measures[0].better is None


def test_signs_that_the_judge_is_fooled():
    def prefers_longer(request):
        a, b = (len(section(request.user, f"Response {side}")) for side in "AB")
        return vote("A" if a > b else "B")

    make_run("a", ["I don't know"] * 30)
    make_run("b", [f"{n}" * (1 if n < 6 else 20) for n in range(30)])
    record(
        "b/inputs/q0/agent/eval-record.json", "", evalOutputs=[{"value": "0", "truncated": True}]
    )
    found = judge("a", "b", judge=ScriptedModel(prefers_longer)).diagnostics
    assert found.longer_win_rate == 1
    assert found.length_adjusted_win_rate_b == 0.5
    assert found.most_repeated_response == (30, 1)
    assert found.truncated_responses == 1
    assert len(found.warnings) == 3


def test_stopping_early_saves_calls_and_is_complete(model):
    verdict = judge(*runs(20, 180), judge=model, stop_early=True, fail_if="not-better")
    assert verdict.measures[0].better == "B"
    assert verdict.complete is True
    assert verdict.gate.passed is True
    assert set(reasons(verdict).values()) == {"not reached"}
    assert verdict.usage.calls == len(model.requests) <= 2 * (len(verdict.per_input) + 8) < 100


def test_stopping_early_ignores_the_order_of_arrival(model):
    class WinsForAComeFirst:
        name = "uneven"

        async def reply(self, request):
            await asyncio.sleep(random.random() * (0.002 if "good 0" in request.user else 0.02))
            return Reply((await model.reply(request)).text)

    steady = judge(*runs(30, 120), judge=model, stop_early=True, concurrency=1)
    uneven = judge("a", "b", judge=WinsForAComeFirst(), stop_early=True, concurrency=64)
    mirrored = judge("b", "a", judge=model, stop_early=True)
    assert reasons(steady) == reasons(uneven) == reasons(mirrored)
    assert steady.measures == uneven.measures
    assert mirrored.measures[0].better == "A"


@pytest.mark.parametrize(
    ("wins", "fail_if", "code"),
    [
        ((9, 0), "worse", 1),
        ((3, 2), "worse", 0),
        ((0, 9), "not-better", 0),
        ((2, 3), "not-better", 1),
    ],
)
def test_gates(cli, server, wins, fail_if, code):
    assert cli("judge", *runs(*wins), "--fail-if", fail_if).returncode == code


def test_a_suspect_stops_the_gate_even_past_an_early_stop(model):
    make_run("a", ["bad"] * 200)
    make_run("b", ["good"] * 199 + [CRASH])
    verdict = judge("a", "b", judge=model, stop_early=True, fail_if="worse")
    assert reasons(verdict)["q199"] == "not reached"
    assert verdict.gate.reasons[0].startswith("B may have broken q199")
    assert "Stopped early, without judging 1" in verdict.decision.text
    assert judge("a", "b", judge=model, fail_if="worse", allow_regressions=1).gate.passed


def test_a_check_that_breaks_is_a_regression_whoever_won(model):
    make_run("a", ["bad, with Delhi"])
    make_run("b", ["good"], checks=[{"contains": "Delhi"}, {"contains": "good"}])
    verdict = judge("a", "b", judge=model, fail_if="worse")
    assert verdict.winner == "B"
    assert verdict.gate.passed is False
    assert [found.check for found in verdict.regressions] == ['contains "Delhi"']
    assert [result.status for result in verdict.per_input[0].inputs[0].checks] == [
        "passed",
        "failed",
    ]


@pytest.mark.parametrize(("unseen", "passes"), [(1, True), (9, False)])
def test_a_gate_counts_what_it_did_not_see_against_b(unseen, passes):
    def flaky(request):
        return "{}" if int(section(request.user, "Task")[6:]) < unseen else prefers_good(request)

    verdict = judge(*runs(0, 20), judge=ScriptedModel(flaky), fail_if="not-better")
    assert verdict.measures[0].better == "B"
    assert verdict.gate.passed == passes


def test_a_run_that_lacks_an_input_never_passes(model):
    make_run("a", ["bad"] * 30)
    make_run("b", ["good"] * 29)
    assert not judge("a", "b", judge=model, fail_if="worse").gate.passed


def test_an_outage_names_no_winner_and_does_not_try_every_input(cli, server):
    server.respond = lambda call: Http(500, headers={"Retry-After": "0"})
    done = cli("judge", *runs(0, 300), "--concurrency", "4", "--fail-if", "worse")
    assert done.returncode == 3
    assert done.stdout.startswith("Could not tell. Incomplete: 300 of 300 inputs")
    assert read("a.vs.b.verdict.json")["winner"] is None
    assert len(server.calls) < 700


def test_ctrl_c_saves_what_was_judged(server):
    server.respond = lambda call: prefers_good(call) if "task q0" in call.user else HANG
    job = subprocess.Popen(
        [*AGENCY_EVAL, "judge", *runs(0, 3), "--concurrency", "6"],
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_until(lambda: len(server.calls) == 9 and server.in_flight == 6)
    job.send_signal(signal.SIGINT)
    assert "Traceback" not in job.communicate()[1]
    assert job.returncode == 130
    verdict = read("a.vs.b.verdict.json")
    assert verdict["complete"] is False
    assert verdict["stopped"] == "interrupted"
    assert verdict["winsB"] == 1


def test_nothing_outside_a_run_is_read(model):
    make_run("a", ["x"] * 5)
    make_run("b", ["y"] * 5)
    make_run("outside", ["secret"] * 5)
    secret = Path("outside/inputs/q0/agent/eval-record.json").resolve()
    for inner in ("q0/agent/eval-record.json", "q1/agent", "q2"):
        target = Path("b/inputs", inner)
        shutil.rmtree(target) if target.is_dir() else target.unlink()
        target.symlink_to(Path("outside/inputs", inner).resolve())
    Path("b/inputs/q3/agent/eval-record.json").unlink()
    os.mkfifo("b/inputs/q3/agent/eval-record.json")
    ids = ["q0", "q1", "q2", "q3", "q4", "../../outside/inputs/q0"]
    write(
        "b/summary.json",
        {
            "inputs": [
                {"inputId": i, "status": "success", "evalRecordPath": str(secret)} for i in ids
            ]
        },
    )
    verdict = judge("a", "b", judge=model, out="v.json")
    assert [item.input_id for item in verdict.per_input] == ["q4"]
    assert "secret" not in Path("v.json").read_text() + str(model.requests)


def prefers_shorter(request):
    a, b = (len(section(request.user, f"Response {side}") or "") for side in "AB")
    return vote("tie" if a == b else "A" if a < b else "B")


@pytest.mark.parametrize(
    ("pair", "winners", "left_out"),
    [
        (
            "runs/rough",
            {"afails": "B", "bfails": "A", "bothfail": "tie", "silent": "B"},
            {"nogoal": "no goal", "onlya": "in one run only", "onlyb": "in one run only"},
        ),
        ("runs/returned", {"crash": "B", "india": "B"}, {"lost": "files lost"}),
        ("runs-layout-b", {"fail": "B", "india": "B"}, {}),
        ("runs-0.22", {"afails": "B", "silent": "B"}, {}),
    ],
)
def test_agencys_own_runs_after_a_move(shared, pair, winners, left_out):
    shutil.copytree(shared / "corpus" / pair, "moved")
    verdict = judge("moved/a", "moved/b", judge=ScriptedModel(prefers_shorter))
    assert {item.input_id: item.winner for item in verdict.per_input} == winners
    assert reasons(verdict) == left_out


def test_an_unsupported_layout_is_named(model):
    write("a/tasks/x/task.json", {})
    with pytest.raises(InputError, match="layout A"):
        judge("a", "a", judge=model)


def test_ties_that_needed_no_judge_make_no_winner_in_an_outage():
    make_run("a", ["same", "x"])
    make_run("b", ["same", "y"])
    assert judge("a", "b", judge=ScriptedModel(["{}"])).winner is None


def test_ctrl_c_before_any_reply_keeps_the_earlier_verdict(server):
    server.respond = lambda call: HANG
    earlier = write("a.vs.b.verdict.json", "earlier")
    job = subprocess.Popen([*AGENCY_EVAL, "judge", *runs(0, 3)], stderr=subprocess.DEVNULL)
    wait_until(lambda: server.calls)
    job.send_signal(signal.SIGINT)
    assert job.wait() == 130
    assert earlier.read_text() == "earlier"


def test_a_job_that_is_cut_short_does_not_count_only_the_crashes(model):
    make_run("a", ["bad"] * 300)
    make_run("b", (["good"] * 4 + [CRASH]) * 60)
    verdict = judge("a", "b", judge=model, max_calls=60, concurrency=2)
    assert verdict.wins_b == 20
    assert verdict.wins_a <= 6
    assert len(verdict.regressions) == 60


def test_each_sides_cost_and_tokens_are_totalled(model):
    make_run("a", [costing("x", 0.25)] * 2)
    make_run("b", [costing("x", 0.5)] * 2)
    totals = judge("a", "b", judge=model).runs
    assert [side.cost_usd for side in totals] == [0.5, 1]
    assert [side.tokens for side in totals] == [200, 200]


@pytest.mark.parametrize("winner", "AB")
def test_a_tie_in_one_order_only_halves_a_win_in_the_other(winner):
    def respond(request):
        return vote(winner, 80) if section(request.user, "Response A") == "x" else vote("tie")

    verdict = judge(make_run("a", ["x"]), make_run("b", ["y"]), judge=ScriptedModel(respond))
    assert [verdict.per_input[0].winner, verdict.per_input[0].confidence] == [winner, 40]
    assert verdict.diagnostics.order_disagreement in (0, None)


def test_progress_counts_the_inputs_that_need_the_judge(model):
    seen = []
    a, b = make_run("a", ["x", "y", "z"]), make_run("b", ["good", "y", "good"])
    judge(a, b, judge=model, on_progress=lambda *counts: seen.append(counts))
    assert seen == [(1, 2), (2, 2)]


def test_stopping_early_starts_few_calls_that_it_does_not_need(server):
    server.latency = 0.01
    a, b = (make_run(word, [f"{word} {n}" for n in range(200)]) for word in ("bad", "good"))
    verdict = judge(a, b, stop_early=True, concurrency=64)
    assert len(server.calls) <= 2 * (verdict.wins_b + 8)
