"""What every judging command gets from the one driver: fair stops, estimates and safe saving."""

import asyncio
import inspect
from pathlib import Path

import pytest

import agency_eval
from agency_eval import (
    InputError,
    ScriptedChoiceModel,
    ScriptedModel,
    calibrate,
    estimate,
    judge,
    judge_async,
    rank,
    score,
)
from tests.support.files import make_run, record, write_lines
from tests.support.server import Http, leans_to_good, prefers_good, section, vote

CRASH = RuntimeError("boom")


def runs(size=20):
    return [make_run(name, [f"{name} {n}" for n in range(size)]) for name in ("bad", "good")]


@pytest.mark.parametrize(
    "outputs",
    [["good"] * 240 + [CRASH] * 60, [CRASH] * 60 + ["good"] * 240],
    ids=["crashes last", "crashes first"],
)
def test_a_stopped_job_counts_a_fair_sample(model, outputs):
    make_run("a", ["bad"] * 300)
    make_run("b", outputs)
    best = rank("a", "b", judge=model, max_calls=60).runs[0]
    assert (best.path, best.wins, best.losses) == ("b", 20, 5)
    assert score("b", judge=model, max_calls=20).mean == 72


def test_a_stopped_job_does_not_take_only_the_start_of_the_suite(model):
    make_run("a", ["good"] * 40 + ["bad"] * 260)
    make_run("b", ["bad"] * 40 + ["good"] * 260)
    verdict = judge("a", "b", judge=model, max_calls=120)
    assert verdict.wins_b > 2 * verdict.wins_a


def test_calibrate_counts_votes_under_the_threshold_as_judge_does():
    def timid(request):
        return prefers_good(request) | {"confidence": 30}

    rows = [{"goal": "g", "a": f"good {n}", "b": "bad", "label": "A"} for n in range(10)]
    labels = write_lines("l.jsonl", rows)
    found = calibrate(labels, judge=ScriptedModel(timid)).judges[0]
    assert found.agreement == 0
    assert found.agreement_ties_half == 0.5
    assert found.by_confidence[0].agreement == 1
    lenient = calibrate(labels, judge=ScriptedModel(timid), confidence_threshold=30)
    assert lenient.judges[0].agreement == 1


def test_a_run_is_the_best_only_if_it_beats_every_other(cli, server):
    def circular(call):
        first, second = (section(call.user, f"Response {side}") for side in "AB")
        number = int(section(call.user, "Task")[6:])
        wins = {"xy": number < 200, "yz": number < 190, "zx": number < 124}
        is_first = wins[first + second] if first + second in wins else not wins[second + first]
        return vote("A" if is_first else "B")

    server.respond = circular
    done = cli("rank", *(make_run(name, [name] * 200) for name in "xyz"), "--samples", "2")
    assert done.stdout.startswith("No run is clearly the best")
    assert "1. x" in done.stdout
    assert "3. z" in done.stdout


@pytest.mark.parametrize("command", [judge, rank, score, calibrate])
@pytest.mark.parametrize("gives_probabilities", [False, True])
def test_an_estimate_is_the_number_of_calls_that_are_made(command, gives_probabilities):
    model = (
        ScriptedChoiceModel(leans_to_good) if gives_probabilities else ScriptedModel(prefers_good)
    )
    model.identity = "v1"
    rows = [{"goal": "g", "a": f"good {n % 7}", "b": "bad", "label": "A"} for n in range(10)]
    paths = {score: runs()[:1], calibrate: [write_lines("l.jsonl", rows)]}.get(command, runs())
    planned = estimate(command, *paths, judge=model)
    twin = getattr(agency_eval, f"{command.__name__}_async")
    assert estimate(twin, *paths, judge=model) == planned
    assert model.requests == []
    command(*paths, judge=model)
    assert planned.calls == len(model.requests) > 0
    assert estimate(command, *paths, judge=model).calls == 0


class Counting(ScriptedChoiceModel):
    in_flight = peak = 0

    async def choose(self, request, choices):
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        await asyncio.sleep(0.005)
        self.in_flight -= 1
        return await super().choose(request, choices)


@pytest.mark.parametrize(("declared", "peak"), [(None, 32), (4, 4), (1, 1)])
def test_a_model_gets_as_many_calls_at_once_as_it_declares(declared, peak):
    model = Counting(leans_to_good)
    model.max_concurrency = declared
    judge(*runs(40), judge=model, concurrency=32)
    assert model.peak == peak


def test_one_call_at_a_time_keeps_each_inputs_calls_together():
    model = Counting(leans_to_good)
    model.max_concurrency = 1
    judge(*runs(4), judge=model)
    tasks = [section(request.user, "Task") for request in model.requests]
    assert tasks == [task for task in tasks[::3] for _ in range(3)]


def test_a_probability_judge_that_times_out_is_retried(quick_retries):
    faults = [TimeoutError()]
    model = ScriptedChoiceModel(lambda *asked: faults.pop() if faults else leans_to_good(*asked))
    verdict = judge(record("a.json", "bad"), record("b.json", "good"), goal="g", judge=model)
    assert verdict.winner == "B"
    assert verdict.details.usage.calls == 4


def test_score_averages_its_samples_and_refuses_what_is_for_pairs():
    model = ScriptedModel([{"score": score} for score in (20, 40, 60, 80, 100)])
    assert score(record("a.json", "x"), goal="g", judge=model, samples=5).mean == 60
    assert len(model.requests) == 5
    with pytest.raises(InputError, match="position_bias is for comparing"):
        score("a.json", goal="g", judge=model, position_bias="none")


@pytest.mark.parametrize(
    "args",
    [["judge", "bad", "good"], ["rank", "bad", "good"], ["score", "good"]],
    ids=lambda a: a[0],
)
def test_a_job_that_judged_nothing_replaces_nothing(cli, server, args):
    runs()
    make_run("good", [CRASH, "bad 1", "good"])
    args = [*args, "-o", "v.json", "--report", "r.html"]
    cli(*args)
    before = Path("v.json").read_bytes(), Path("r.html").read_bytes()
    server.respond = lambda call: Http(401)
    done = cli(*args, "--no-cache")
    assert done.returncode == 3
    assert "Kept v.json as it was" in done.stdout
    assert (Path("v.json").read_bytes(), Path("r.html").read_bytes()) == before


def test_the_async_twin_and_the_signature(model):
    assert asyncio.run(judge_async(*runs(), judge=model)).decision.outcome == "better"
    assert inspect.signature(rank).return_annotation is agency_eval.Ranking


def test_a_model_is_given_the_messages_as_a_list(model):
    judge(*runs(1), judge=model, samples=1)
    (request,) = model.requests
    assert request.messages == [
        {"role": "system", "content": request.system},
        {"role": "user", "content": request.user},
    ]
