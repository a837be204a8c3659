"""The evidence of single inputs: its guarantees, what it catches, and how that is worded."""

import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agency_eval.analysis.evidence import e_values, evidence_of
from agency_eval.analysis.reshuffling import Reshuffling
from benchmarks.replaying import is_worse, replay_compare, replay_judge
from tests.support.measurements import analysed, measured, outcome, trial

STEADY = ["+ +"] * 30


def followed_up(first, *later):
    (item,) = measured(first)
    item.extra = [(trial(n, a), trial(n, b)) for n, (a, b) in enumerate(later, 2)]
    return [item]


@given(st.floats(0, 1), st.floats(0, 1), st.integers(1, 12), st.integers(1, 12))
def test_unless_b_is_worse_the_mean_evidence_is_at_most_one(rate, gain, trials_a, trials_b):
    a, b = np.meshgrid(np.arange(trials_a + 1.0), np.arange(trials_b + 1.0))
    rate, rate_b = round(rate, 6), round(rate + gain * (1 - rate), 6)
    chances = stats.binom.pmf(a, trials_a, rate) * stats.binom.pmf(b, trials_b, rate_b)
    assert (chances * e_values(a, trials_a + 0 * a, b, trials_b + 0 * b)).sum() <= 1 + 1e-9


def test_one_contrary_trial_lowers_the_evidence_and_does_not_erase_it():
    values = [evidence_of(measured(f"{'+' * 8} {b}")[0]).value for b in ("-" * 8, "+" + "-" * 7)]
    assert values[0] > values[1] > 100


@pytest.mark.parametrize("follows_up", [False, True])
def test_one_pass_in_twenty_does_not_clear_an_input(follows_up):
    inputs = measured(f"{'+' * 20} +{'-' * 19}", "+-" * 10 + " " + "-+" * 10, *STEADY)
    analysis = analysed(inputs, follows_up=follows_up)
    assert analysis.decision.text == (
        f"B is worse: it broke {inputs[0].input_id}, which A passed 20 times of 20 and B once."
    )
    (suspect,) = analysis.suspects
    assert (suspect.passed, suspect.trials, suspect.confirmed) == ((20, 1), (20, 20), True)


def test_suspects_that_cannot_be_named_are_a_loss_together():
    halves = [followed_up("+ -", *["++", "+-"] * 6, "++")[0] for _ in range(6)]
    analysis = analysed(halves + measured(*STEADY, "- +", "- +"), follows_up=True)
    assert "it falls behind on 6 inputs" in analysis.decision.text
    assert "taken together, which A passed 84 times of 84 and B 42 times" in analysis.decision.text
    assert [suspect.confirmed for suspect in analysis.suspects] == [False] * 6


def test_the_line_names_the_check_if_a_never_passed_the_whole_input():
    (item,) = measured((["+-"] * 4, ["--"] * 4))
    assert analysed([item, *measured(*STEADY)]).decision.text == (
        f"B is worse: it broke the check c0 on {item.input_id}, which A passed 4 times of 4 and "
        "B never."
    )


def test_a_crash_is_a_loss_even_where_a_fails_the_checks():
    analysis = analysed(measured("---- xxxx", *STEADY))
    assert "which A finished 4 times of 4 and B never" in analysis.decision.text
    assert [(found.check, found.detail) for found in analysis.regressions] == [(None, "boom")]


def test_failing_now_one_check_and_now_another_is_a_loss():
    analysis = analysed(measured((["++"] * 12, ["+-", "-+"] * 6), "+- -+"))
    assert [(r.check, r.confirmed) for r in analysis.regressions] == [("c0", True), ("c1", True)]


@pytest.mark.parametrize(
    ("broken", "mended", "state"),
    [(0, 0, "passed"), (1, 0, "unsure"), (3, 1, "passed"), (4, 1, "unsure"), (6, 0, "failed")],
)
def test_one_trial_cannot_tell_a_few_broken_inputs_from_unlucky_ones(broken, mended, state):
    analysis = analysed(measured("+ +", *["+ -"] * broken, *["- +"] * mended), fail_if="worse")
    gate = analysis.gate
    assert (gate.passed, gate.could_not_tell) == (state == "passed", state == "unsure")
    assert (analysis.decision.outcome == "worse") == (state == "failed")
    assert ("--trials 4" in analysis.decision.text) == (0 < broken < 6)
    assert len(analysis.suspects) == broken


@pytest.mark.parametrize("pair", [(["+-"], ["-+"]), "+ -"])
def test_no_gain_of_its_own_and_no_unmade_check_excuses_a_break(pair):
    assert not analysed(measured(pair, "? +", "+ +"), fail_if="worse").gate.passed


def test_one_check_that_breaks_on_many_inputs_is_worse_with_one_trial():
    assert outcome(measured(*[(["+-"], ["--"])] * 8, *STEADY)) == "worse"


@pytest.mark.parametrize("steady", ["++ --", "+ ---", "+++ -", "++ xx"])
def test_one_break_is_worse_if_nothing_varied(steady):
    assert outcome(measured(steady, "++ ++", "-- --")) == "worse"


@pytest.mark.parametrize("varied", ["+- ++", "++ +-", "x- --"])
def test_one_break_in_two_trials_may_be_chance_if_anything_varied(varied):
    assert outcome(measured("++ --", varied)) == "unclear"


@pytest.mark.parametrize(("allowed", "expected"), [(1, "worse"), (2, "unclear")])
def test_an_allowance_is_a_plain_count(allowed, expected):
    assert outcome(measured("++ --", "++ xx", "-- ++"), allow_regressions=allowed) == expected


@pytest.mark.parametrize(
    ("later", "state"),
    [
        (["+-"] * 7, "failed"),
        (["+-"] * 2, "unsure"),
        (["+-", "++"], "unsure"),
        (["++"] * 4, "passed"),
        (["-+"], "passed"),
        (["+~"] * 19, "unsure"),
    ],
)
def test_a_gate_waits_until_a_suspect_is_confirmed_or_cleared(later, state):
    inputs = followed_up("+ -", *later) + measured(*STEADY)
    analysis = analysed(inputs, follows_up=True, fail_if="worse")
    gate = analysis.gate
    assert (gate.passed, gate.could_not_tell) == (state == "passed", state == "unsure")
    assert analysis.measures[0].trials == (31, 31)


@pytest.mark.parametrize("trials", [(2, 2), (1, 3)])
def test_reshuffling_gives_the_exact_chance(trials):
    results = ["++--", "+++-", "+---"]
    chances = []
    for deal in itertools.product(*(itertools.permutations(marks) for marks in results)):
        inputs = measured(*((marks[: trials[0]], marks[trials[0] :]) for marks in deal))
        chances.append(tuple(map(evidence_of, inputs)))
    found = {deal: Reshuffling(deal).chance_of_total for deal in set(chances)}
    for chance in set(found.values()):
        as_small = sum(found[deal] <= chance + 1e-12 for deal in chances)
        assert as_small / len(chances) == pytest.approx(chance)


def drawn(seed, harmed=0, rate=0.0):
    """Results of an invented flaky agent, of which B passes the first inputs at another rate."""
    chance = random.Random(seed)
    rates = [1] * harmed + chance.choices([1, 1, 0.9, 0.6, 0.3, 0], k=40 - harmed)
    return lambda i, side, _: (chance.random() < (rate if side and i < harmed else rates[i]),)


@pytest.mark.parametrize("trials", [1, 3, 10])
def test_an_unchanged_agent_is_rarely_called_worse(trials):
    draws = 120
    most = draws * 0.05 + 2 * math.sqrt(draws * 0.05)
    assert sum(is_worse(replay_compare(40, drawn(n), trials)[0]) for n in range(draws)) <= most
    assert sum(is_worse(replay_judge(40, drawn(n), trials)) for n in range(draws)) <= most


def test_more_trials_never_weaken_the_gate():
    caught = [
        sum(is_worse(replay_compare(40, drawn(n, 1, 0.3), trials)[0]) for n in range(60))
        for trials in (1, 4, 30)
    ]
    assert 30 < caught[0] < caught[1] <= caught[2] == 60


def test_once_b_is_worse_follow_ups_go_only_to_naming_an_example():
    analysis, trials, _ = replay_compare(40, lambda i, side, _: (not (side and i < 15),))
    assert (analysis.decision.outcome, trials, analysis.is_complete) == ("worse", 104, True)
    assert len(analysis.suspects) == 15
    assert any(suspect.confirmed for suspect in analysis.suspects)
    _, trials, _ = replay_compare(400, lambda i, side, n: (not (side and i < 150 and n == 1),))
    assert trials == 800 + 40
