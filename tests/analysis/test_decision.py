"""The decision's rules and error rates, on measurements alone."""

import functools
import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from agency_eval.analysis import sequential, significance
from agency_eval.analysis.decision import analyse
from agency_eval.analysis.measurements import (
    Missing,
    Rules,
)
from tests.support.measurements import (
    analysed,
    finding,
    measured,
    outcome,
    preferred,
    valued,
)


@pytest.mark.parametrize(("b", "expected"), [("xx", "worse"), ("x+", "unclear"), ("--", "unclear")])
def test_a_new_input_is_worse_only_if_it_always_crashes(b, expected):
    assert outcome(measured("+ +") + measured(("", b), is_new=True)) == expected


@pytest.mark.parametrize(
    ("wins", "expected"), [((0, 6), "better"), ((6, 0), "worse"), ((0, 5), "unclear")]
)
def test_six_straight_wins_decide_as_they_do_in_a_sign_test(wins, expected):
    assert outcome(preferred(*wins, ties=50)) == expected


def test_measures_share_the_chance_of_a_false_finding():
    metrics = dict.fromkeys("xyz", "higher")
    inputs = preferred(0, 6)
    for item in inputs:
        item.a[0].values |= dict.fromkeys(metrics, 1)
        item.b[0].values |= dict.fromkeys(metrics, 1)
    assert outcome(inputs, metrics=metrics) == "better"
    for sign, item in zip(itertools.cycle((-1, 1)), inputs):
        item.b[0].values |= dict.fromkeys(metrics, 1 + sign)
    assert outcome(inputs, metrics=metrics) == "unclear"
    assert finding(inputs, "preference", metrics=metrics).p_value == 2 / 64


def test_tags_share_it_too():
    falls = preferred(7, 0, tags=["refunds"]) + preferred(20, 27)
    assert outcome(falls) == "worse"
    others = [item for tag in "abcd" for item in preferred(5, 5, tags=[tag])]
    assert outcome(falls + others) == "unclear"


def test_duplicates_are_one_observation():
    inputs = [replace(item, observation="same") for item in measured(*["- +"] * 20)]
    found = finding(inputs + measured("+ -"))
    assert found.observations == 2
    assert found.change == 0


def test_more_trials_on_one_side_do_not_make_rare_failures_a_finding():
    assert outcome(measured(*["+ ++++-"] * 7, *["+ +++++"] * 23)) == "unclear"
    assert outcome(measured(*["+ ++---"] * 14, *["+ +++++"] * 16)) == "worse"


@pytest.mark.parametrize("name", ["costUsd", "mine"])
@pytest.mark.parametrize("value", [0, 5])
def test_an_interval_never_shrinks_to_a_point(name, value):
    inputs = valued(name, [(value, value)] * 30)
    for found in analysed(inputs, metrics={"mine": "lower"}).measures:
        assert found.interval[0] < 0 < found.interval[1]


def test_float_noise_is_no_difference():
    assert outcome(valued("m", [(0.1 + 0.2, 0.3)] * 30), metrics={"m": "higher"}) == "unclear"


def test_the_line_says_what_each_measure_could_have_missed():
    inputs = valued("errors", [(1, 0), (1, 1), (2, 2), (0, 0)], preferences=[0])
    assert analysed(inputs, metrics={"errors": "lower"}).decision.text == (
        "No difference found. B could be up to 66 points worse or 66 points better in the judge's "
        "preference, and up to 66 points worse or 66 points better in its pass rate, and up to "
        "1.56 worse or 1.71 better in errors. Showing a change of 5 points would take about 150 "
        "inputs."
    )


def test_a_measure_that_is_better_and_one_that_is_worse():
    inputs = [replace(item, preferences=[1]) for item in measured(*["+ -"] * 8)]
    assert analysed(
        inputs,
    ).decision.text.startswith(
        "B is both better and worse: it wins 100% of the judged pairs, and A wins 0% "
    )


@pytest.mark.parametrize(
    ("wins", "unjudged", "passed", "could_not_tell"),
    [
        ((0, 12), 1, True, False),
        ((0, 6), 1, False, True),
        ((0, 5), 1, False, True),
        ((3, 3), 1, False, False),
    ],
)
def test_a_gate_cannot_tell_if_what_it_missed_could_change_it(
    wins, unjudged, passed, could_not_tell
):
    inputs = preferred(*wins, ties=30) + measured(*["+ +"] * unjudged, preferences=[Missing("x")])
    gate = analysed(inputs, fail_if="not-better").gate
    assert gate.passed == passed
    assert gate.could_not_tell == could_not_tell


def test_a_lost_trial_of_a_could_hide_a_break():
    steady = measured(*["+ +"] * 30)
    assert analysed(steady + measured(". -"), fail_if="worse").gate.could_not_tell
    assert analysed(steady + measured(". +"), fail_if="worse").gate.passed


def test_as_good_needs_both_the_pass_rate_and_the_preference():
    rules = Rules(fail_if="not-as-good", tolerance=10)
    assert analyse(preferred(2, 2, ties=96), rules).gate.passed
    (reason,) = analyse(preferred(20, 20, ties=60), rules).gate.reasons
    assert "the judge's preference" in reason
    (reason,) = analyse(measured(*["+ -", "- +"] * 20, *["+ +"] * 60), rules).gate.reasons
    assert "its pass rate" in reason


marks = st.text("+-", min_size=2, max_size=2)


@given(st.lists(st.tuples(marks, marks), min_size=1, max_size=30))
def test_swapping_the_sides_mirrors_a_finding_and_its_interval_agrees(pairs):
    one, other = finding(measured(*pairs)), finding(measured(*(pair[::-1] for pair in pairs)))
    assert other.better == {"A": "B", "B": "A", None: None}[one.better]
    assert other.p_value == pytest.approx(one.p_value)
    assert other.interval == pytest.approx((-one.interval[1], -one.interval[0]))
    assert -1 <= one.interval[0] <= one.change <= one.interval[1] <= 1
    assert one.better is None or one.interval[0] * one.interval[1] >= 0


@given(st.lists(st.integers(-6, 6), min_size=2, max_size=9).filter(lambda xs: 6 in map(abs, xs)))
def test_the_sign_flip_test_agrees_with_scipy(sixths):
    values = np.array(sixths) / 6
    theirs = stats.permutation_test([sixths], np.sum, permutation_type="samples")
    assert significance.sign_flip_test(values) == pytest.approx(theirs.pvalue)


def test_a_long_sign_flip_test_is_close_to_the_exact_one():
    values = np.array([1, 0.5, -1, -0.5, 0.5] * 20 + [0.5])
    exact = significance.sign_flip_test(values[:-1])
    assert significance.sign_flip_test(values) == pytest.approx(exact, rel=0.25)


@given(st.lists(st.floats(-5, 5).map(lambda x: round(x, 3)), min_size=2, max_size=12))
@example([3] + [0.001] * 11 + [-0.04] * 2)
def test_the_sign_flip_test_agrees_with_scipy_on_any_amounts(amounts):
    thousandths = [round(1000 * amount) for amount in amounts]
    theirs = stats.permutation_test(
        [thousandths], np.sum, permutation_type="samples", n_resamples=np.inf
    )
    assert significance.sign_flip_test(np.array(amounts)) == pytest.approx(theirs.pvalue)


@pytest.mark.parametrize("seed", range(5))
def test_the_sign_flip_test_on_a_grid_is_barely_above_the_exact_one(seed):
    sizes = np.random.default_rng(seed).integers(-30, 50, 60)
    chances = functools.reduce(np.convolve, ([0.5, *[0] * (abs(n) - 1), 0.5] for n in sizes if n))
    exact = 2 * chances[: min(sizes[sizes > 0].sum(), -sizes[sizes < 0].sum()) + 1].sum()
    assert min(1, exact) <= significance.sign_flip_test(sizes / 7) * (1 + 1e-9) <= 1.1 * exact


@pytest.mark.parametrize("total", [8, 40, 200])
@pytest.mark.parametrize("alpha", [0.05, 0.02])
def test_early_looks_and_a_last_one_together_keep_within_alpha(total, alpha):
    alive, stopped = {0: 1.0}, 0
    for seen in range(1, total + 1):
        alive = {b: (alive.get(b, 0) + alive.get(b - 1, 0)) / 2 for b in range(seen + 1)}
        for b in [b for b in alive if sequential.p_value(seen - b, b) < alpha]:
            stopped += alive.pop(b)
    p_values = {b: sequential.final_p_value(total - b, b, alpha) for b in alive if alive[b]}
    assert alpha / 8 < stopped + sum(alive[b] for b in p_values if p_values[b] < alpha) <= alpha
    assert min(p_values.values()) == pytest.approx(stopped + 2 * alive[min(p_values)])


def test_a_loss_of_the_tolerance_is_rarely_ruled_out_however_often_it_is_looked_at():
    chance, wrong = random.Random(0), 0
    for _ in range(200):
        counts = {-1: 0, 0: 0, 1: 0}
        for net in chance.choices([-1, 0, 1], [0.25, 0.6, 0.15], k=150):
            counts[net] += 1
            if sequential.rules_out(counts, -0.1, 0.2):
                wrong += 1
                break
    assert 0 < wrong <= 200 * 0.1


@pytest.mark.parametrize(("count_a", "count_b"), [(2, 2), (4, 4), (1, 4), (4, 2)])
def test_an_unchanged_agent_is_rarely_called_worse(count_a, count_b):
    chance, draws, worse = random.Random(0), 150, 0

    def side(rates, count):
        return ["".join("+-"[chance.random() > rate] for rate in rates) for _ in range(count)]

    for _ in range(draws):
        inputs = []
        for number in range(40):
            rates = [chance.choice([1, 0.9, 0.6]) for _ in range(2)]
            inputs += measured(
                (side(rates, count_a), side(rates, count_b)), tags=[f"t{number % 4}"]
            )
        worse += outcome(inputs) in ("worse", "mixed")
    assert worse <= draws * 0.05 + 2 * math.sqrt(draws * 0.05)


@pytest.mark.parametrize(
    ("rise", "expected"), [(1.19, "unclear"), (1.2, "unclear"), (1.21, "worse")]
)
@pytest.mark.parametrize("cost", [0.01, 50])
def test_a_limit_on_an_increase_is_a_share_of_the_baseline(cost, rise, expected):
    inputs = valued("costUsd", [(cost, cost * rise)] * 10)
    assert outcome(inputs, max_increase={"costUsd": 20}) == expected


@pytest.mark.parametrize(
    ("seen", "gap", "passed", "could_not_tell"),
    [
        ([], "+ .", False, True),
        ([], "+ ~", False, True),
        ([], "- .", False, True),
        (["+ -"] * 6, "- .", False, True),
        (["+ -"] * 6, "- ~", False, True),
        (["+ -"] * 6, "+ .", False, False),
        (["+ -"] * 6, "- ?", False, False),
    ],
)
def test_a_gap_on_b_counts_only_if_it_could_change_the_gate(seen, gap, passed, could_not_tell):
    gate = analysed(measured(*["+ +"] * 30, *seen, gap), fail_if="worse").gate
    assert [gate.passed, gate.could_not_tell] == [passed, could_not_tell]


def test_lopsided_trials_are_weighed_against_a_reshuffling():
    # Each difference is 1/3, and a reshuffling gives it a variance of 1/4 * (1/3 + 1).
    found = finding(measured(*["++- +"] * 9))
    assert found.p_value == pytest.approx(2 * stats.norm.sf(3 / math.sqrt(9 / 3)))


def test_a_lost_trial_counts_as_its_share_of_an_input():
    gates = [
        analysed(measured("++++ +++.", *["+ +"] * others), fail_if="worse").gate
        for others in (3, 4)
    ]
    assert [gate.could_not_tell for gate in gates] == [True, False]


def test_a_check_that_was_never_made_on_a_does_not_lower_its_pass_rate():
    assert finding(measured("+ +", "? +")).a == 1


@pytest.mark.parametrize("watches_passed", [False, True])
def test_only_a_measure_that_was_watched_gets_the_test_for_stopping(watches_passed):
    inputs = measured(*["- +"] * 9, "+ -", preferences=[1])
    rules = {"looks": "until stopped", "watches_passed": watches_passed}
    usual = stats.binomtest(9, 10).pvalue
    expected = sequential.p_value(1, 9) if watches_passed else usual
    assert finding(inputs, **rules).p_value == pytest.approx(expected)
    assert finding(inputs, "preference", **rules).p_value == sequential.p_value(0, 10)


def test_at_the_end_of_a_watched_job_a_tag_gets_the_usual_test():
    analysis = analysed(preferred(20, 30, tags=["t"]), looks="until the end")
    usual = stats.binomtest(30, 50).pvalue
    assert analysis.by_tag[0].measures[0].p_value == pytest.approx(usual)
    assert analysis.measures[0].p_value > usual + 1e-6


@pytest.mark.parametrize(("pair", "better"), [("- +", "B"), ("+ -", "A")])
def test_the_interval_of_a_finding_leaves_out_the_other_sign(pair, better):
    found = finding(measured(*[pair] * 6, *["+ +"] * 100))
    assert found.better == better
    assert found.interval[0] >= 0 if better == "B" else found.interval[1] <= 0


def test_a_lost_trial_could_have_started_a_split():
    gate = analysed(measured(*["+ +"] * 30, "+ ."), follows_up=True, fail_if="worse").gate
    assert gate.could_not_tell
