"""A gate knows when nothing was tested, and `not-as-good` asks about the whole suite."""

import pytest
from msgspec.structs import replace

from tests.support.measurements import analysed, measured, valued

AS_GOOD = {"fail_if": "not-as-good", "tolerance": 10}


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        (["+ +"] * 4 + ["x x"] * 16, "16 of 20 inputs were not fully run, measured or judged (A"),
        (["+ +"] * 18 + ["xx --"] * 2, "A crashed and B did not pass: boom"),
        (["x +"] * 20, "no trial of A succeeded, so the baseline may not run here (boom)"),
        (["+ x"] * 20, "no trial of B succeeded (boom)"),
        (["- -"] * 20, "neither side passed any trial (c0"),
    ],
)
def test_a_gate_cannot_tell_if_nothing_was_tested(pairs, cause):
    analysis = analysed(measured(*pairs), fail_if="worse")
    assert analysis.gate.could_not_tell
    assert cause in analysis.gate.reasons[0]
    assert cause in analysis.decision.text


@pytest.mark.parametrize("pair", ["x x", "x+ --", "x +"])
def test_one_crash_of_a_among_many_inputs_does_not_stop_a_gate(pair):
    assert analysed(measured(pair, "+- -+", *["+ +"] * 30), fail_if="worse").gate.passed


def test_a_timeout_is_a_plain_failure():
    inputs = measured(*["x x"] * 10, *["+ +"] * 10)
    for item in inputs[:10]:
        item.a[0].failure = item.b[0].failure = "timeout"
    assert analysed(inputs, fail_if="worse").gate.passed


@pytest.mark.parametrize(("works", "could_not_tell"), [("-", True), ("+", False)])
def test_inputs_whose_commands_never_pass_were_not_tested(works, could_not_tell):
    inputs = measured(*[(["+-"], ["+-"])] * 5, ([f"+{works}"], ["+-"]), *["+ +", "- +"] * 3)
    gate = analysed(inputs, fail_if="worse", command_checks=["c1"]).gate
    assert (gate.could_not_tell, gate.passed) == (could_not_tell, not could_not_tell)


@pytest.mark.parametrize(
    ("side", "status", "passed"), [("b", 500, False), ("a", 500, True), ("b", 503, True)]
)
def test_errors_that_only_b_meets_may_be_its_own(side, status, passed):
    inputs = measured(*["+ +"] * 20)
    for item in inputs[:8]:
        getattr(item, side)[0].outages = (status,)
    assert analysed(inputs, fail_if="worse").gate.passed == passed


def test_as_good_passes_a_single_regression_and_lists_it():
    analysis = analysed(measured("++++ ----", *["++++ ++++"] * 149), **AS_GOOD)
    assert analysis.gate.passed
    assert [found.confirmed for found in analysis.regressions] == [True]
    inputs = measured("++++ ----", *["++++ ++++"] * 149)
    assert not analysed(inputs, allow_regressions=0, **AS_GOOD).gate.passed


def test_as_good_passes_a_real_loss_that_is_within_the_tolerance():
    analysis = analysed(measured(*["+ -"] * 12, *["+ +"] * 388), **AS_GOOD)
    assert (analysis.decision.outcome, analysis.gate.passed) == ("worse", True)


@pytest.mark.parametrize(("tagged", "passed"), [(0, False), (200, True)])
def test_as_good_fails_if_a_tag_is_shown_to_lose_more(tagged, passed):
    inputs = measured(*["+ -"] * 12, *["+ +"] * tagged, tags=["refunds"]) + measured(*["+ +"] * 400)
    assert analysed(inputs, **AS_GOOD).gate.passed == passed


def test_as_good_fails_on_a_critical_check_or_a_metric():
    inputs = measured("+ -", *["+ +"] * 150)
    inputs[0].b[0].checks[0].critical = True
    assert "critical" in analysed(inputs, **AS_GOOD).gate.reasons[0]
    gate = analysed(valued("m", [(2, 1)] * 150), metrics={"m": "higher"}, **AS_GOOD).gate
    assert "its m is 1" in gate.reasons[0]


def test_without_checks_there_is_no_pass_rate():
    def names(*pairs):
        inputs = measured(*pairs)
        for item in inputs:
            item.a, item.b = ([replace(t, checks=[]) for t in side] for side in (item.a, item.b))
        return [finding.name for finding in analysed(inputs).measures]

    assert names("+ +", "+ +") == []
    assert names("+ +", "+ x") == ["finished"]


@pytest.mark.parametrize(
    ("pairs", "advice"),
    [
        (["+ +"] * 20, "would take about 150 inputs."),
        (["+ -", "- +"] * 5 + ["+ +"] * 40, "would take about 780 inputs."),
        (["+ -", "- +"] * 30 + ["+ +"] * 240, "about 780 inputs, or 5 trials of these."),
        (["+ +"] * 200, "points better."),
    ],
)
def test_an_unclear_decision_says_what_would_settle_it(pairs, advice):
    assert advice in analysed(measured(*pairs)).decision.text
