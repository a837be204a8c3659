"""The error rates are summed exactly over every outcome, so they need no simulation."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agency_eval.analysis import sequential
from agency_eval.analysis.ratings import bradley_terry
from agency_eval.analysis.significance import exact_interval, sign_test

counts = st.integers(0, 2000)


@given(counts, counts.filter(bool))
def test_the_sign_test_and_its_interval_agree_with_scipy(a, b):
    theirs = stats.binomtest(b, a + b)
    assert sign_test(a, b) == pytest.approx(theirs.pvalue)
    assert exact_interval(b, a + b, 0.05) == pytest.approx(tuple(theirs.proportion_ci()), abs=1e-9)


@given(counts, counts)
def test_the_sequential_test_mirrors_and_is_never_bolder_than_the_sign_test(a, b):
    assert sequential.p_value(a, b) == sequential.p_value(b, a) >= sign_test(a, b) * (1 - 1e-9)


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
