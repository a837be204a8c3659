"""The pages of check, score, rank, calibrate and one run, and those of older verdicts."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from agency_eval import ScriptedModel, calibrate, check, judge, rank, report, score
from agency_eval.reports.summaries import summarise
from agency_eval.reports.terminal import terminal_text
from tests.reports.conftest import PHONE, import_chats
from tests.support.files import Trials, chat, make_run, record, write, write_lines
from tests.support.server import section, vote

FROZEN = Path(__file__).parents[1] / "frozen" / "0.1"


def assert_advises(page, result, advice):
    """The advice is on the page, in the terminal and in Markdown."""
    expect(page.locator(".advice")).to_contain_text(advice)
    assert advice in terminal_text(summarise(result))
    assert advice in report(result, "r.md").read_text(encoding="utf-8")


def cells(page):
    return [row.locator("th, td").all_inner_texts() for row in page.locator("tbody tr").all()]


def test_checks_are_counted_and_each_input_shows_its_transcript(show):
    answers = ["Sorry."] * 6 + ["Sorry, here is your refund.", "Refund? No refund."]
    chats = {f"q{n}": chat(f"Ask {n}", ("look_up", {}, 1), a) for n, a in enumerate(answers)}
    result = check(import_chats("a", chats), [{"contains": "Sorry"}, {"contains": "refund"}])
    page = show(result)
    assert cells(page) == [['contains "refund"', "2", "6"], ['contains "Sorry"', "7", "1"]]
    assert_advises(page, result, 'Start with contains "refund", which is 6 of the 7 failures.')
    page.get_by_role("link", name="q7").click()
    expect(page.locator(".brief")).to_contain_text("Ask 7")
    expect(page.locator(".response")).to_have_text("Refund? No refund.")
    expect(page.locator(".call code")).to_have_text("look_up")
    expect(page.locator(".check.bad")).to_contain_text('contains "Sorry"')


def test_the_checks_of_one_record_show_it(show):
    page = show(check(record("a.json", "the answer"), [{"contains": "x"}]))
    expect(page.locator(".response")).to_have_text("the answer")


def test_scores_have_a_mean_for_each_criterion(show):
    def rate(request):
        points = (20 if "Brief" in request.user else 80) + int(section(request.user, "Response"))
        return {"explanation": f"Worth {points}.", "score": points}

    criteria = [
        {"name": "right", "description": "Right"},
        {"name": "brief", "description": "Brief"},
    ]
    rubric = write("rubric.json", {"criteria": criteria})
    result = score(make_run("a", ["0", "10"]), rubric=rubric, judge=ScriptedModel(rate))
    page = show(result)
    assert cells(page) == [["brief", "25.0"], ["right", "85.0"]]
    assert_advises(page, result, "Start with brief, which is the weakest criterion.")
    page.locator(".row").first.click()
    expect(page.locator(".opinion")).to_contain_text("Worth 20.")


def test_a_ranking_says_what_a_rating_means_and_fits_a_phone(show, model):
    names = ["the-run-with-the-new-prompt-and-model", "the-run-with-the-old-prompt-and-model"]
    runs = [make_run(name, [text] * 12) for name, text in zip(names, ("good", "bad"), strict=True)]
    result = rank(*runs, judge=model)
    page = show(result)
    assert_advises(page, result, "a lead of 100 wins 64% of the time")
    page.set_viewport_size(PHONE)
    expect(page.locator(".range")).to_have_count(2)
    for cell in page.locator("td").all():
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= PHONE["width"]


@pytest.fixture
def labels():
    """The good response is on each side, and is the longer, half of the time."""
    rows = []
    for n in range(60):
        good, bad = f"good {n}" + " more" * (n % 2 * 4), f"bad {n} and more"
        sides = (
            {"a": good, "b": bad, "label": "A"}
            if n % 4 < 2
            else {"a": bad, "b": good, "label": "B"}
        )
        rows.append({"id": f"p{n}", "task": f"Ask {n}", "goal": "be good", **sides})
    return write_lines("labels.jsonl", rows)


def prefers_longer(request):
    a, b = (len(section(request.user, f"Response {side}")) for side in "AB")
    return vote("A" if a > b else "B")


def test_a_judge_that_picks_the_longer_is_called_out_and_the_best_leads(show, labels, model):
    result = calibrate(labels, judge=[ScriptedModel(prefers_longer, name="wordy"), model])
    page = show(result)
    expect(page.locator("h1")).to_contain_text(f"{model.name} agrees with 100%")
    assert_advises(page, result, f"Use --judge {model.name}")
    assert_advises(page, result, "wordy is no better than chance")
    assert_advises(page, result, "wordy picks the longer answer 100% of the time")
    page.evaluate("location.hash = 'input=p0'")
    expect(page.locator(".opinion .badge")).to_have_text(["Agrees", "Disagrees"])
    expect(page.locator(".brief")).to_contain_text("Ask 0")
    expect(page.locator(".response")).to_have_text(["good 0", "bad 0 and more"])


def test_a_calibrated_conversation_is_lined_up(show, model):
    a, b = (chat("Hi", "Yes?", "Pay", ("pay", {"to": to}, "ok"), "done") for to in ("me", "x -> y"))
    rows = [{"goal": "g", "a": a, "b": b, "label": "A"}]
    page = show(calibrate(write_lines("labels.jsonl", rows), judge=model))
    expect(page.locator(".B .turn .text")).to_have_text(["Hi", "Yes?", "Pay"])
    expect(page.locator(".change")).to_have_text("changed")
    expect(page.locator(".B .arguments")).to_have_text('{"to":"x -> y"}')


def test_a_calibrated_log_that_is_only_text_is_shown_whole(show, model):
    logs = {"logA": 'Call pay {} -> "ok"\nUser: "More."', "logB": "It <b>paid</b> twice."}
    rows = [{"goal": "g", "a": "good", "b": "bad", "label": "A", **logs}]
    page = show(calibrate(write_lines("labels.jsonl", rows), judge=model))
    expect(page.locator(".plain-log pre")).to_have_text(list(logs.values()))


def test_one_run_shows_its_pass_rate_and_each_trial(show):
    outputs = {"steady": Trials(["yes", "yes"]), "shaky": Trials(["yes", "no"])}
    page = show(make_run("a", outputs, checks=[{"contains": "yes"}], tags=["smoke"]))
    expect(page.locator("h1")).to_have_text("75% of trials pass (3 of 4, on 2 inputs).")
    assert ["smoke", "3 of 4", "75%"] in cells(page)
    page.get_by_role("link", name="Flaky shaky").click()
    expect(page.locator(".response")).to_have_text("no")


def test_two_records_are_shown_at_once(show, model):
    page = show(judge(record("a.json", "good"), record("b.json", "bad"), goal="g", judge=model))
    expect(page.locator("h1")).to_contain_text("Winner: A")
    expect(page.locator(".response")).to_have_text(["good", "bad"])
    expect(page.locator(".brief")).to_contain_text("the task")


def assert_opens_to_an_input(page):
    if page.locator("#inputs").is_visible():
        page.locator(".row").first.click()
    expect(page.locator(".response").first).to_be_visible()


@pytest.mark.parametrize("kind", ["suite", "pair", "checks", "scores"])
def test_the_results_of_the_first_release_open(show, kind):
    assert_opens_to_an_input(show(FROZEN / f"{kind}.result.json"))


def test_agencys_verdicts_open(show, shared):
    paths = [p for p in (shared / "corpus").rglob("*.verdict.json") if "layout-a" not in str(p)]
    assert paths
    for path in paths:
        assert_opens_to_an_input(show(path))
