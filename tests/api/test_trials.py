"""Several trials of each input, through every command."""

import os
from pathlib import Path

import pytest

from agency_eval import InputError, check, judge, load_result, rank, report, run, score
from agency_eval.analysis.decision import analyse
from tests.support.files import Trials, costing, make_run, read, write, write_lines

OK = {"goal": None, "checks": [{"contains": "ok"}]}


def trials(*patterns):
    """One input for each pattern, in which "+" is a trial that passes."""
    return [Trials("ok" if mark == "+" else "no" for mark in pattern) for pattern in patterns]


def test_the_first_trial_stays_where_it_was_and_a_run_can_gain_more(cli):
    write("bot/agent.py", "import os\ndef main(task): return os.getpid()")
    suite = write("s.json", [{"id": "q", "task": "t", "goal": "g"}])
    done = cli(
        "run", "--agent", "bot/agent.py", "--inputs", suite, "--run-id", "r", "--trials", "2"
    )
    assert done.stdout.startswith("Run r completed: 2/2 trials ok")
    assert sorted(os.listdir("runs/r/inputs/q")) == ["agent", "input.json", "trials", "workdir"]
    assert len(read("runs/r/summary.json")["inputs"]) == 1
    paths = [f"runs/r/inputs/q/{name}/eval-record.json" for name in ("agent", "trials/2")]
    before = list(map(read, paths))
    Path(paths[0]).unlink()
    assert run(run_id="r", resume=True, trials=4).trial_count == 4
    assert read(paths[0]) != before[0]
    assert read(paths[1]) == before[1]
    assert sorted(os.listdir("runs/r/inputs/q/trials")) == ["2", "3", "4"]
    with pytest.raises(InputError, match="has 4 trials"):
        run(run_id="r", resume=True, trials=3)


def test_trials_are_paired_by_number_and_an_input_is_one_observation(model):
    make_run("a", [Trials(["bad", "good", "bad"]), Trials(["good", "bad", "same"])])
    make_run("b", [Trials(["good", "bad", "good"]), Trials(["bad", "good", "same"])])
    verdict = judge("a", "b", judge=model, out="v.json")
    assert [[pair.winner for pair in item.trials] for item in verdict.per_input] == [
        ["B", "A", "B"],
        ["A", "B", "tie"],
    ]
    assert [item.winner for item in verdict.per_input] == ["B", "tie"]
    assert verdict.measures[0].observations == 2
    preference = verdict.measures[0]
    assert (preference.a, preference.b) == pytest.approx((1 / 3, 1 / 2))
    assert load_result("v.json") == verdict


def test_many_trials_of_few_inputs_show_nothing_of_other_inputs(model):
    make_run("a", [Trials(["bad"] * 20)] * 3)
    make_run("b", [Trials(["good"] * 20)] * 3)
    assert judge("a", "b", judge=model).decision.outcome == "unclear"


def test_extra_trials_count_for_every_measure_but_the_judges(model):
    make_run("a", trials("+"), checks=OK["checks"])
    make_run("b", trials("++--"), checks=OK["checks"])
    preference, passed = judge("a", "b", judge=model).measures[:2]
    assert preference.trials == (1, 1)
    assert passed.trials == (1, 4)
    assert passed.b == 0.5


def test_an_input_that_broke_is_named_with_its_trials(cli):
    make_run("a", trials("++++++", "+-+-++"), **OK)
    make_run("b", trials("------", "++-+--"), **OK)
    assert cli("judge", "a", "b").stdout.startswith(
        "B is worse: it broke q0, which A passed 6 times of 6 and B never.\n"
    )
    assert read("a.vs.b.verdict.json")["regressions"][0]["confirmed"] is True


def test_a_break_that_chance_explains_is_listed_and_passes(cli):
    make_run("a", trials("++", "+-", "+-", "-+"), **OK)
    make_run("b", trials("--", "-+", "+-", "++"), **OK)
    done = cli("judge", "a", "b", "--fail-if", "worse", "--report", "r.xml")
    assert done.returncode == 0
    assert "It fell behind on q0" in done.stdout.splitlines()[0]
    assert 'failures="0"' in Path("r.xml").read_text()
    assert cli("judge", "a", "b", "--fail-if", "worse", "--allow-regressions", "0").returncode == 1


def test_a_stored_verdict_can_be_concluded_again(model):
    make_run("a", [Trials([costing("bad", 1), "ok bad"])] * 9, checks=OK["checks"], tags=["t"])
    make_run("b", [Trials([costing("ok good", 2), "ok"])] * 9, checks=OK["checks"], tags=["t"])
    judge("a", "b", judge=model, fail_if="worse", out="v.json")
    stored = load_result("v.json")
    again = analyse(stored.measurements, stored.rules, stored.experiment)
    assert again.decision == stored.decision
    assert again.measures == stored.measures
    assert again.by_tag == stored.by_tag
    assert again.gate == stored.gate


def test_check_gives_each_inputs_share_and_the_chances_of_passing(cli):
    make_run("r", trials("+++", "+-+", "---", "+++-"), **OK)
    found = check("r")
    assert [item.pass_rate for item in found.per_input] == [1, 2 / 3, 0, 0.75]
    assert found.reliability.pass_at_k == 0.75
    assert found.reliability.pass_all_k == (1 + 1 / 4) / 4
    assert found.reliability.flaky == ["q1", "q3"]
    assert cli("check", "r").stdout.startswith("""\
Checks: 8 passed, 5 failed, on 4 inputs.
60% of trials pass. In 3 trials, 75% of inputs pass at least once (pass@3), and 31% every time \
(pass^3).

Flaky:
  q1  passed 2 of 3 trials
  q3  passed 3 of 4 trials

Never passed:
  q2  passed 0 of 3 trials

Failed:
  q1 (trial 2)  contains "ok": the output was "no"
""")


def test_an_inputs_score_is_the_mean_of_its_trials(model):
    found = score(make_run("r", [Trials(["good", "bad"]), "good"]), judge=model)
    assert [item.score for item in found.per_input] == [55, 90]
    assert found.per_input[0].output.response == "bad"
    assert found.mean == 72.5


def test_rank_shows_each_runs_pass_rate_cost_and_duration(model):
    for name, output, cost in (("a", "ok good", 0.5), ("b", "ok bad", 0.25)):
        both = Trials(
            [costing(output, cost, durationMs=40), costing(output[3:], cost, durationMs=20)]
        )
        make_run(name, [both] * 8, checks=OK["checks"])
    ranking = rank("a", "b", judge=model)
    assert [(r.pass_rate, r.cost_usd, r.duration_ms) for r in ranking.runs] == [
        (0.5, 0.5, 30),
        (0.5, 0.25, 30),
    ]
    assert "| 50% | \\$0.2500 | 30 ms |" in report(ranking, "r.md").read_text()


def test_agencys_runs_with_trials(model):
    def annotated(name, outputs):
        for number, output in enumerate(outputs, 1):
            note = {"kind": "run", "test": {"id": "q", "input": "t", "goal": "g"}, "trial": number}
            note |= {"ended": "ok" if output else "timeout", "flags": {"trials": 3, "parallel": 1}}
            write_lines(f"{name}/q/{number}/annotations.jsonl", [note])
            data = {"type": "agentEnd", "result": output, "timestamp": "2026-01-01T00:00:00.000Z"}
            write_lines(f"{name}/q/{number}/statelog.jsonl", [{"trace_id": "t", "data": data}])
        return name

    verdict = judge(
        annotated("a", ["bad", "good", "bad"]), annotated("b", ["good", None]), judge=model
    )
    assert [pair.winner for pair in verdict.per_input[0].trials] == ["B", "A"]
    assert [trial.status for trial in verdict.measurements[0].b] == ["ok", "failed", "missing"]
    assert not verdict.complete
