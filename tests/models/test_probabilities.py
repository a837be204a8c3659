"""A judge that gives probabilities, without a download."""

import math

import pytest

from agency_eval import ScriptedChoiceModel, judge, score
from tests.support.files import record
from tests.support.server import leans_to_good, section


def compare(probabilities, a="bad", b="good", **options):
    model = ScriptedChoiceModel(probabilities)
    return judge(record("a.json", a), record("b.json", b), goal="g", judge=model, **options)


def test_a_preference_takes_one_call_an_order_and_one_for_its_reason():
    verdict = compare(leans_to_good)
    assert verdict.winner == "B"
    assert verdict.details.score == -80
    assert verdict.details.usage.calls == 3
    assert verdict.reasoning == "Response B is better because the script says so."
    assert [(s.order, s.winner) for s in verdict.details.samples] == [("AB", "B"), ("BA", "B")]


def test_log_odds_are_averaged_before_they_become_a_score():
    def favours_the_first(request, choices):
        return [0.99, 0.01] if section(request.user, "Response A") == "good" else [0.6, 0.4]

    mean = (math.log(1.5) - math.log(99)) / 2
    assert compare(favours_the_first).details.score == round(100 * math.tanh(mean / 2), 2)


@pytest.mark.parametrize(("for_good", "winner"), [(0.55, "tie"), (0.56, "B"), (0.44, "A")])
def test_a_score_within_ten_of_zero_is_a_tie(for_good, winner):
    def leans(request, choices):
        return [for_good, 1 - for_good][
            :: 1 if section(request.user, "Response A") == "good" else -1
        ]

    assert compare(leans).winner == winner


def test_a_pure_liking_for_the_first_place_is_a_tie_that_says_so():
    verdict = compare(lambda request, choices: [0.9, 0.1])
    assert verdict.winner == "tie"
    assert verdict.reasoning.startswith("The two orders disagreed. Neither response")


@pytest.mark.parametrize(
    ("output", "expected", "degree"), [("good", 75, "meets"), ("bad", 25, "fails")]
)
def test_a_score_is_the_expected_grade(output, expected, degree):
    model = ScriptedChoiceModel(leans_to_good)
    scored = score(record("a.json", output), goal="g", judge=model).per_input[0]
    assert scored.score == expected
    assert scored.criteria[0].explanation.startswith(f"The response {degree} the goal because")


def sure_model(probabilities):
    model = ScriptedChoiceModel(probabilities)
    model.sure_log_odds = 2
    return model


def test_a_sure_vote_for_the_second_place_spares_the_other_order_whichever_side_is_a():
    calls = set()
    for number in range(8):
        good, bad = record("good.json", f"good {number}"), record("bad.json", "bad")
        one, mirrored = (
            judge(*sides, goal="g", judge=sure_model(leans_to_good))
            for sides in ((good, bad), (bad, good))
        )
        assert (one.winner, mirrored.winner) == ("A", "B")
        assert one.details.usage.calls == mirrored.details.usage.calls
        calls.add(one.details.usage.calls)
    assert calls == {2, 3}


def test_a_sure_vote_for_the_first_place_is_checked_in_the_other_order():
    model = sure_model(lambda request, choices: [0.999, 0.001])
    verdict = judge(record("a.json", "x"), record("b.json", "y"), goal="g", judge=model)
    assert verdict.winner == "tie"


def test_a_reason_from_the_swapped_order_is_put_into_the_users_letters():
    model = ScriptedChoiceModel(lambda request, choices: [0.01, 0.99], "Response B is right.")
    model.sure_log_odds = 2
    reasons = {
        judge(record("a.json", f"x{n}"), record("b.json", "y"), goal="g", judge=model).reasoning
        for n in range(8)
    }
    assert reasons == {f"Response {x} is better because Response {x} is right." for x in "AB"}


def test_a_blank_response_is_named_as_none():
    model = ScriptedChoiceModel(leans_to_good)
    judge(record("a.json", " "), record("b.json", "good"), goal="g", judge=model)
    assert "gave no response at all" in model.requests[0].user
