"""The error rates are summed exactly over every outcome, so they need no simulation."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agency_eval.analysis import sequential
from agency_eval.analysis.measurements import Rules
from agency_eval.analysis.ratings import bradley_terry
from agency_eval.analysis.wins import conclude_wins

METHODS = ["once", "until stopped"]
counts = st.integers(0, 2000)


def conclude(a, b, alpha, looks="once"):
    return conclude_wins(a, b, Rules(alpha=alpha, looks=looks))


@given(counts, counts.filter(bool))
def test_the_sign_test_agrees_with_scipy(a, b):
    theirs, ours = stats.binomtest(b, a + b), conclude(a, b, 0.05)
    assert ours.p_value == pytest.approx(theirs.pvalue)
    assert ours.interval == pytest.approx(tuple(theirs.proportion_ci()), abs=1e-9)


@given(counts, counts, st.sampled_from([0.01, 0.05, 0.2]), st.sampled_from(METHODS))
def test_the_interval_agrees_with_the_test_and_both_mirror(a, b, alpha, method):
    one, other = conclude(a, b, alpha, method), conclude(b, a, alpha, method)
    low, high = one.interval
    assert one.better == ("B" if low > 0.5 else "A" if high < 0.5 else None)
    assert other.p_value == one.p_value
    assert other.better == {"A": "B", "B": "A", None: None}[one.better]
    assert other.interval == pytest.approx((1 - high, 1 - low))


@pytest.mark.parametrize("method", METHODS)
def test_the_edges(method):
    nothing = conclude(0, 0, 0.05, method)
    assert nothing.better is None
    assert nothing.win_rate_b is None
    assert nothing.interval == (0, 1)
    assert nothing.p_value == pytest.approx(1)
    assert conclude(0, 1, 0.05, method).better is None
    unbeaten = conclude(0, 30, 0.05, method)
    assert unbeaten.better == "B"
    assert unbeaten.win_rate_b == 1
    assert unbeaten.interval[1] == 1


@pytest.mark.parametrize("rate", [0.5, 0.2, 0.65])
def test_the_sign_tests_interval_covers_the_truth(rate):
    for total in (5, 6, 20, 200):
        intervals = (conclude(total - b, b, 0.05).interval for b in range(total + 1))
        assert (
            sum(
                stats.binom.pmf(b, total, rate)
                for b, (low, high) in enumerate(intervals)
                if low <= rate <= high
            )
            >= 0.95
        )


@pytest.mark.parametrize(("rate", "total"), [(0.5, 60), (0.7, 60), (0.1, 60)])
def test_the_sequential_interval_covers_the_truth_at_every_step(rate, total):
    def covers(a, b):
        low, high = sequential.interval(a, b, 0.05)
        return low <= rate <= high

    assert survival(rate, total, covers) >= 0.95


def test_looking_after_every_input_keeps_the_error_rate():
    assert 0.95 <= survival(0.5, 805, lambda a, b: sequential.p_value(a, b) >= 0.05) < 0.98


def survival(rate, total, goes_on):
    """The chance that `goes_on` holds after each of `total` inputs that B wins at this rate."""
    alive = {0: 1.0}
    for step in range(1, total + 1):
        wins = range(min(alive), max(alive) + 2)
        alive = {
            b: alive.get(b, 0) * (1 - rate) + alive.get(b - 1, 0) * rate
            for b in wins
            if goes_on(step - b, b)
        }
    return sum(alive.values())


def test_rating_intervals_cover_the_true_ratings():
    truth, chance, covered = [1100, 1000, 900], random.Random(0), 0
    for _ in range(40):
        inputs = [
            {
                (i, j): float(chance.random() < 1 / (1 + 10 ** ((truth[j] - truth[i]) / 400)))
                for i, j in itertools.combinations(range(3), 2)
            }
            for _ in range(60)
        ]
        ratings = bradley_terry(inputs, 3, 0.05)
        covered += sum(
            rating.interval[0] <= points <= rating.interval[1]
            for rating, points in zip(ratings, truth, strict=True)
        )
    assert 108 <= covered <= 120
    assert all(rating.interval[1] - rating.interval[0] < 130 for rating in ratings)
