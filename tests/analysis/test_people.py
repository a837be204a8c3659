"""The people's preference, on simulated suites whose truth is known."""

import random
import statistics

import pytest

from agency_eval.analysis import people, sequential
from agency_eval.analysis.measurements import (
    Experiment,
    MeasuredInput,
    MeasuredPair,
    MeasuredTrial,
    Missing,
)
from benchmarks import labels as benchmark
from tests.support.measurements import analysed

DRAWS = 400
# Three standard errors under 95%.
LEAST_COVERAGE = 0.917
OK = [MeasuredTrial(1, "ok")]


def pair(verdict, label=None, **fields):
    labels = [] if label is None else [label]
    return MeasuredPair(trial=1, task="", content="", preference=verdict, labels=labels, **fields)


def item(name, *pairs, tags=()):
    verdicts = [each.preference for each in pairs]
    return MeasuredInput(
        input_id=name,
        observation=name,
        tags=list(tags),
        a=OK,
        b=OK,
        preferences=verdicts,
        pairs=list(pairs),
    )


def estimate(inputs):
    groups = {}
    for each in inputs:
        groups.setdefault(each.observation, []).append(people.for_people(each))
    return people.estimate(groups.values(), 0.05, Experiment())


def noisy(rng, label):
    return label if rng.random() < 0.7 else rng.choice([-1, 0, 1])


JUDGES = {
    "noisy": noisy,
    "always B": lambda rng, label: 1,
    "contrary": lambda rng, label: -label,
    "errs rarely, and only for B": lambda rng, label: 1 if rng.random() < 0.2 else label,
    "mostly not reached": lambda rng, label: (
        label if rng.random() < 0.1 else Missing("not reached")
    ),
}


@pytest.mark.parametrize("labels", [2, 10, 30])
@pytest.mark.parametrize("judge", JUDGES)
def test_the_interval_holds_whatever_the_judge_does(judge, labels):
    rng, held = random.Random(0), 0
    for _ in range(DRAWS):
        truths = rng.choices([-1, 0, 1], [0.5, 0.1, 0.4], k=100)
        low, high = estimate(
            item(str(n), pair(JUDGES[judge](rng, y), y if n < labels else None))
            for n, y in enumerate(truths)
        ).interval
        held += low <= -0.1 <= high
    assert held >= LEAST_COVERAGE * DRAWS


def test_duplicates_trials_and_crashes_weigh_as_they_do_for_the_judge():
    """A fifth of the observations come six times each, and favour A. The rest have two trials."""
    rng, found = random.Random(0), []
    for _ in range(DRAWS):
        inputs = []
        for name in map(str, range(60)):
            if rng.random() < 0.2:
                inputs += [(name, [-1])] * 6
            else:
                inputs.append(
                    (name, [rng.choices([-1, 1, "B crashed"], [2, 7, 1])[0] for _ in "12"])
                )
        rng.shuffle(inputs)
        suite = []
        for place, (name, truths) in enumerate(inputs):
            pairs = [
                pair(-1, needs_opinion=False) if y == "B crashed" else pair(noisy(rng, y))
                for y in truths
            ]
            offered = [(p, y) for p, y in zip(pairs, truths, strict=True) if p.needs_opinion]
            if place < 40 and offered:
                offered[0][0].labels = [offered[0][1]]
            suite.append(item(name, *pairs))
        found.append(estimate(suite))
    truth = 0.2 * -1 + 0.8 * 0.4
    assert statistics.fmean(each.b - each.a for each in found) == pytest.approx(truth, abs=0.025)
    assert sum(e.interval[0] <= truth <= e.interval[1] for e in found) >= LEAST_COVERAGE * DRAWS


def test_a_biased_judge_does_not_make_equal_sides_differ_overall_or_for_a_tag():
    rng, outcomes = random.Random(0), []
    for _ in range(200):
        inputs = []
        for n, y in enumerate(rng.choices([-1, 1], k=90)):
            verdict = -1 if rng.random() < 0.4 else y
            inputs.append(item(str(n), pair(verdict, y if n < 30 else None), tags=[f"t{n % 3}"]))
        outcomes.append(analysed(inputs, labels="drawn").decision.outcome)
    assert outcomes.count("worse") + outcomes.count("mixed") <= 0.05 * 200


def test_a_good_judge_narrows_the_interval_and_a_useless_one_does_not_widen_it():
    truths = [1, -1] * 250

    def width(judge):
        inputs = (item(str(n), pair(judge(y), y if n < 40 else None)) for n, y in enumerate(truths))
        low, high = estimate(inputs).interval
        return high - low

    alone = width(lambda y: Missing("no verdict"))
    assert width(lambda y: y) < 0.7 * alone
    assert width(lambda y: 1) == pytest.approx(alone)
    assert width(lambda y: -y) == pytest.approx(alone)


@pytest.mark.parametrize("labels", range(1, 6))
def test_under_six_labels_find_nothing_even_if_the_judge_agrees(labels):
    inputs = [item(str(n), pair(1, 1 if n < labels else None)) for n in range(500)]
    assert analysed(inputs, labels="drawn").decision.outcome == "unclear"


def test_labels_that_are_all_alike_leave_an_interval():
    low, high = estimate(item(str(n), pair(0, 0 if n < 30 else None)) for n in range(500)).interval
    assert low < -0.1
    assert high > 0.1


def test_labels_on_every_input_count_as_a_judges_verdicts_would():
    truths = [1] * 14 + [-1] * 3 + [0] * 3
    labelled = [item(str(n), pair(-1, y)) for n, y in enumerate(truths)]
    by_people = analysed(labelled, labels="drawn").measures[0]
    by_judge = analysed([item(str(n), pair(y)) for n, y in enumerate(truths)]).measures[0]
    assert by_people.interval == pytest.approx(by_judge.interval)
    assert by_people.p_value == pytest.approx(by_judge.p_value)
    assert (by_people.a, by_people.b) == pytest.approx((by_judge.a, by_judge.b))


def test_swapping_the_sides_mirrors_the_estimate():
    rng = random.Random(0)
    truths = rng.choices([-1, 0, 1], [2, 1, 5], k=200)
    verdicts = [noisy(rng, y) for y in truths]
    one, other = (
        estimate(
            item(str(n), pair(sign * f, sign * y if n < 30 else None, is_skipped=n == 30))
            for n, (f, y) in enumerate(zip(verdicts, truths, strict=True))
        )
        for sign in (1, -1)
    )
    assert one.interval == pytest.approx((-other.interval[1], -other.interval[0]))
    assert one.p_value == pytest.approx(other.p_value)


def test_a_suite_that_was_stopped_for_its_results_gets_a_wider_interval():
    inputs = [item(str(n), pair(y, y)) for n, y in enumerate([1] * 20 + [-1] * 8)]
    stopped = {"labels": "drawn", "looks": "until stopped", "watches_passed": True}
    assert analysed(inputs, labels="drawn").decision.outcome == "better"
    assert analysed(inputs, **stopped).decision.outcome == "unclear"
    level = sequential.level_at_any_stop(0.05, 28)
    assert sequential.p_value_at_any_stop(level, 28) == pytest.approx(0.05)


def test_the_replay_of_pandalm_meets_its_targets(shared):
    found = benchmark.replay(benchmark.recorded("judge_gpt35", is_pooled=False), 30, DRAWS)
    assert found["holds"] >= 0.93
    assert found["width"] <= 0.9 * found["alone"]
