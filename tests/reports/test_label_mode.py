"""Labelling pairs in real Chromium, and what the saved file is then good for."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from agency_eval import ScriptedModel, apply_labels, calibrate, judge
from agency_eval.core.key_marks import mark_of
from tests.reports.conftest import PHONE, import_chats
from tests.support.files import Trials, chat, make_run
from tests.support.server import prefers_good, vote


@pytest.fixture
def forty(model):
    """B is good on 40 inputs. Three more can't be labelled."""
    unfit = {"same": "x", "no-goal": "x"}

    def goal(key):
        return None if key == "no-goal" else "be good"

    make_run("a", {f"q{n}": f"bad {n}" for n in range(40)} | unfit | {"crash": "x"}, goal=goal)
    b = {f"q{n}": f"good {n}" for n in range(40)} | unfit
    make_run("b", b | {"no-goal": "y", "crash": RuntimeError("boom")}, goal=goal)
    return judge("a", "b", judge=model, out="v.json")


def pair_on(page):
    page.wait_for_selector(".candidate")
    return page.locator(".candidate .response").all_inner_texts()


def label(page, count, prefer="good"):
    """Label pairs by the keyboard, and return the keys that it took."""
    keys = []
    for _ in range(count):
        keys.append("ArrowLeft" if prefer in pair_on(page)[0] else "ArrowRight")
        page.keyboard.press(keys[-1])
    return keys


def saved(page):
    with page.expect_download() as download:
        page.click("#save-labels")
    download.value.save_as("labels.jsonl")
    return list(map(json.loads, Path("labels.jsonl").read_text(encoding="utf-8").splitlines()))


def test_the_order_is_random_and_blind_whatever_the_filter(show, forty, model):
    page = show(forty, "#filter=A+won&q=crash")
    page.click("#start-labelling")
    expect(page.locator("#overview")).to_be_hidden()
    assert set(label(page, 40)) == {"ArrowLeft", "ArrowRight"}
    expect(page.locator("#pair")).to_contain_text("That was the last pair")
    rows, in_order = saved(page), [f"q{n}" for n in range(40)]
    assert [row["id"] for row in rows] != in_order
    assert {row["id"] for row in rows} == set(in_order)
    assert [row["position"] for row in rows] == list(range(1, 41))
    number = rows[0]["id"][1:]
    assert rows[0] == {
        "id": f"q{number}",
        "trial": 1,
        "task": f"task q{number}",
        "goal": "be good",
        "expected": None,
        "a": f"bad {number}",
        "b": f"good {number}",
        "label": "B",
        "order": "random",
        "position": 1,
        "of": 40,
    }
    assert calibrate("labels.jsonl", judge=model).judges[0].agreement == 1


def test_the_peoples_finding_is_shown_beside_the_judges(show, forty):
    page = show(forty, "#mode=label")
    label(page, 30, prefer="bad")
    saved(page)
    page = show(apply_labels("v.json", "labels.jsonl"))
    page.set_viewport_size(PHONE)
    expect(page.locator("h1")).to_contain_text("B is worse")
    expect(page.locator(".finding.bad", has_text="People prefer")).to_be_in_viewport()
    expect(page.locator(".finding", has_text="The judge alone")).to_contain_text("+93 points")
    expect(page.locator(".plots")).to_contain_text("the judge agrees with 0% of the labels")


def test_judging_again_and_reloading_lose_nothing(show, forty):
    page = show(forty, "#mode=label")
    label(page, 5)
    sixth = pair_on(page)
    page.reload()
    assert pair_on(page) == sixth
    again = judge("a", "b", judge=ScriptedModel(lambda _: vote("tie"), name="other"))
    page = show(again, "#mode=label", out="again.html")
    assert pair_on(page) == sixth
    expect(page.locator("#label-progress")).to_have_text("5 of 40 labelled")


def test_a_label_does_not_pass_to_another_response(show, forty, model):
    label(show(forty, "#mode=label"), 5)
    make_run("c", [f"good again {n}" for n in range(40)])
    page = show(judge("a", "c", judge=model), "#mode=label")
    expect(page.locator("#label-progress")).to_have_text("0 of 40 labelled")


def test_a_second_tab_adds_to_the_first(show, forty):
    first, second = show(forty, "#mode=label"), show(forty, "#mode=label")
    label(first, 11)
    expect(second.locator("#label-progress")).to_have_text("11 of 40 labelled")
    label(second, 1)
    expect(first.locator("#label-progress")).to_have_text("12 of 40 labelled")
    assert len(saved(first)) == 12


def test_a_double_click_or_a_held_key_labels_one_pair(show, forty):
    page = show(forty, "#mode=label")
    pair_on(page)
    page.dblclick("[data-choice=left]", delay=50)
    for _ in range(3):
        page.keyboard.down("t")
    expect(page.locator("#label-progress")).to_have_text("2 of 40 labelled")


def test_a_skipped_pair_is_recorded_and_returns(show, forty):
    page = show(forty, "#mode=label")
    skipped = pair_on(page)
    page.keyboard.press("s")
    label(page, 2)
    assert [row["label"] for row in saved(page)] == ["skip", "B", "B"]
    fourth = pair_on(page)
    page.get_by_role("button", name="Review 1 skipped").click()
    assert pair_on(page) == skipped
    page.keyboard.press("s")
    assert pair_on(page) == fourth
    label(page, 37)
    assert pair_on(page) == skipped
    page.keyboard.press("t")
    assert saved(page)[0]["label"] == "tie"


def test_undo_brings_the_pair_back_even_after_a_reload(show, forty):
    page = show(forty, "#mode=label")
    first = pair_on(page)
    label(page, 2)
    page.keyboard.press("u")
    page.reload()
    pair_on(page)
    page.keyboard.press("u")
    assert pair_on(page) == first
    expect(page.locator("#label-progress")).to_have_text("0 of 40 labelled")


@pytest.mark.parametrize("shown", ["auto", "answer"])
def test_it_shows_and_saves_what_the_judge_was_shown(show, shown):
    prompts = []
    model = ScriptedModel(lambda request: prompts.append(request.user) or prefers_good(request))
    for side, answer in (("a", "bad"), ("b", "good")):
        import_chats(side, {"q": chat("Go.", (f"tool_{side}", {}, "long " * 900), answer)})
    verdict = judge("a", "b", judge=model, show=shown, show_budget=1000)
    page = show(verdict, "#mode=label")
    pair_on(page)
    assert ("tool_a" in page.inner_text("#pair")) == (shown == "auto")
    assert ("characters cut" in page.text_content("#pair")) == (shown == "auto")
    label(page, 1)
    (row,) = saved(page)
    assert ("logA" in row) == (shown == "auto")
    if shown == "auto":
        assert "characters cut" in row["logA"]
        assert f"\n{row['logA']}\n" in prompts[0]
        assert f"\n{row['logB']}\n" in prompts[0]


def test_an_input_gives_one_of_the_trials_that_differ(show, model):
    make_run("a", [Trials(["same", f"bad {n}", f"bad again {n}"]) for n in range(20)])
    make_run("b", [Trials(["same", f"good {n}", f"good again {n}"]) for n in range(20)])
    page = show(judge("a", "b", judge=model), "#mode=label")
    label(page, 20)
    rows = saved(page)
    assert len({row["id"] for row in rows}) == 20
    assert {row["trial"] for row in rows} == {2, 3}


def test_inputs_that_the_judge_never_reached_are_offered_too(show, model):
    for side, answer in (("a", "bad"), ("b", "good")):
        tasks = ([{"role": "user", "content": f"ask {n}"}] for n in range(12))
        make_run(side, [f"{answer} {n}" for n in range(12)], task=lambda _, t=tasks: next(t))
    page = show(judge("a", "b", judge=model, max_calls=6, out="v.json"), "#mode=label")
    label(page, 12)
    saved(page)
    assert apply_labels("v.json", "labels.jsonl").labels.labelled == 12


def test_a_pair_that_holds_a_key_is_saved_without_it_and_still_matches(show, model):
    key = "sk-proj-" + "a1" * 20
    make_run("a", [f"bad {key}", "bad"])
    make_run("b", [f"good {key}", "good"])
    page = show(judge("a", "b", judge=model, out="v.json"), "#mode=label")
    label(page, 2)
    assert f"good {mark_of(key)}" in [row["b"] for row in saved(page)]
    assert apply_labels("v.json", "labels.jsonl").labels.labelled == 2
