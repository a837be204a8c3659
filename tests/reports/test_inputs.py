"""Finding an input on the page, and reading what broke in it, in real Chromium."""

import base64
import json
import random
import re
import shutil
import zlib
from pathlib import Path

import pytest
from playwright.sync_api import expect

from agency_eval import ScriptedModel, judge, report, run
from agency_eval.core.key_marks import mark_of
from agency_eval.reports import packing
from tests.reports.conftest import NASTY, import_chats
from tests.support.files import Trials, chat, make_run, write, write_lines
from tests.support.runs import suite
from tests.support.server import prefers_good, vote

ARTICLES, ARCHIVE = "search_knowledge_base_articles", "search_knowledge_base_archive"


@pytest.fixture
def two_texts(show, model):
    """Opens the page of one input with these responses."""

    def open_input(a, b, fragment=""):
        page = show(judge(make_run("a", [a]), make_run("b", [b]), judge=model), fragment)
        page.wait_for_selector(".response")
        return page

    return open_input


@pytest.fixture
def conversation(model):
    rules = {"rules": "filler " * 600 + "restocking fee", "id": 12345678901234567890}
    opening = ("Refund me.", ("get_order", {"id": 7, "full": True}, rules), "Which item?")
    reordered = ("Refund me.", ("get_order", {"full": True, "id": 7}, rules), "Which item?")
    a = chat(*opening, "The lamp.", (ARTICLES, {}, "x"), ("refund", {"cents": 500}, "ok"), "good")
    b = chat(*reordered, "The lamp.", (ARCHIVE, {}, "x"), ("refund", {"cents": 900}, "ok"), "bad")
    other = chat("Hello.", "Hi.")
    import_chats("a", {"refund": a, "other": other})
    import_chats("b", {"refund": b, "other": other})
    return judge("a", "b", judge=model, out="v.json")


def test_the_worst_news_is_first_and_filters_and_searches_have_addresses(show, verdict):
    page = show("v.json")
    expect(page.locator(".row .badge").first).to_have_text("Suspect")
    assert page.locator(".row .badge").all_inner_texts()[1:4] == ["Suspect", "A won", "B won"]
    page.get_by_role("button", name="B won 120").click()
    page.fill("#search", "GOOD answer 11")
    expect(page.locator(".row")).to_have_count(11)
    page.reload()
    expect(page.locator("#search")).to_have_value("GOOD answer 11")
    expect(page.get_by_role("button", pressed=True)).to_have_text("B won 11")
    page.get_by_role("link", name="q117").click()
    page.reload()
    expect(page.locator("#input h2")).to_have_text("q117")
    page.go_back()
    expect(page.locator(".row")).to_have_count(11)


def test_a_link_to_an_input_that_is_not_there_says_so(show, verdict):
    expect(show("v.json", "#input=nowhere").locator("#unknown-input")).to_be_in_viewport()


def test_any_id_is_whole_can_be_copied_and_has_an_address(show, model):
    name = "a very long id & more = 100% #1 " * 5 + "end"
    for side, answer in (("a", "good"), ("b", "bad")):
        import_chats(side, {name: chat("hi", answer), "other": chat("ho", "same")})
    page = show(judge("a", "b", judge=model))
    cell = page.locator(".row .name").first
    assert cell.evaluate("node => node.scrollWidth <= node.clientWidth")
    cell.click()
    page.reload()
    page.get_by_role("button", name="Copy id").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == name


def test_keys_are_listed_pass_row_100_and_leave_the_search_box(show, verdict):
    page = show("v.json")
    expect(page.locator("#inputs .keys")).to_contain_text("leave the search")
    page.keyboard.press("/")
    expect(page.locator("#search")).to_be_focused()
    page.keyboard.press("Escape")
    for _ in range(103):
        page.keyboard.press("j")
    page.keyboard.press("k")
    expect(page.locator(".row").nth(101)).to_be_focused()
    for key, position in (("Enter", "102 of 123"), ("j", "103 of 123")):
        page.keyboard.press(key)
        expect(page.locator("#position")).to_have_text(position)
    page.keyboard.press("Escape")
    expect(page.locator(".row").nth(102)).to_be_focused()
    page.keyboard.press("/")
    page.keyboard.type("answer 119")
    page.keyboard.press("Enter")
    expect(page.locator(".row:focus .name")).to_have_text("q119")


def test_users_text_stays_text(show, verdict):
    page = show("v.json")
    page.locator(".row", has_text="</script>").filter(has_text="contains").click()
    assert page.locator(".side.A .response").text_content() == NASTY
    expect(page.locator(".side.B .check")).to_contain_text('contains "script"')
    page.get_by_label("Render Markdown").check()
    expect(page.locator(".side.A .markdown")).to_contain_text("<img src=x")
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]


@pytest.mark.parametrize(
    ("goal", "options", "why"),
    [
        (None, {}, "It has no goal"),
        ("g", {"judge": ScriptedModel(lambda _: "no vote")}, "Judge failed"),
        ("g", {"judge": ScriptedModel(prefers_good), "max_calls": 1}, "Not reached"),
    ],
)
def test_an_input_without_a_verdict_shows_its_task_and_transcripts(show, goal, options, why):
    for side in "ab":
        chats = {"q": chat("Find it.", (f"tool_{side}", {}, "x"), f"answer {side}")}
        import_chats(side, chats, goal=goal, reward=1)
    article = show(judge("a", "b", **options)).locator("article")
    expect(article).to_contain_text(why)
    expect(article.locator(".brief")).to_contain_text("Find it.")
    expect(article.locator(".response")).to_have_text(["answer a", "answer b"])
    expect(article.locator(".call code")).to_have_text(["tool_a", "tool_b"])


def test_turns_and_calls_are_lined_up_and_marked(show, conversation):
    page = show(conversation, "#input=refund")
    expect(page.locator(".transcript h3")).to_contain_text("1 added, 1 missing, 1 changed")
    expect(page.locator(".side.A .turn .text")).to_have_text(
        ["Refund me.", "Which item?", "The lamp."]
    )
    same, missing, added, changed = page.locator(".step").all()
    expect(same.locator(".change")).to_have_count(0)
    expect(missing.locator(".A .call-name")).to_have_text(f"{ARTICLES}missing")
    expect(added.locator(".B .call-name")).to_have_text(f"{ARCHIVE}added")
    expect(changed.locator("mark")).to_have_text(["500", "900"])
    a, b = (side.bounding_box() for side in changed.locator(".call").all())
    assert a["y"] == b["y"]
    assert a["x"] < b["x"]
    same.locator("summary").click()
    expect(same.locator(".A pre").last).to_contain_text('fee",\n  "id": 12345678901234567890')


@pytest.mark.parametrize("query", ["RESTOCKING fee", '"cents": 900', "base_archive", "the lamp"])
def test_search_finds_arguments_results_names_and_turns(show, conversation, query):
    page = show(conversation)
    page.fill("#search", query)
    expect(page.locator(".row .name")).to_have_text(["refund"])
    page.click(".row")
    page.wait_for_selector(".transcript")
    assert page.evaluate("CSS.highlights.get('found').size") > 0


def test_search_does_not_find_the_pages_own_field_names(show, conversation):
    page = show(conversation, "#q=amounts")
    expect(page.locator("#count")).to_have_text("No input matches.")


def test_changed_files_are_diffs(show, model):
    write("start/notes.txt", "keep\nold\n")
    for side in "ab":
        edit = f"open('notes.txt', 'w').write('keep\\nnew {side}\\n')"
        write(f"{side}.py", f"def main(task):\n    {edit}\n    return 'done'")
    for side in "ab":
        run(f"{side}.py", suite("edit", files="start"), run_id=side)
    files = show(judge("runs/a", "runs/b", judge=model)).locator(".files")
    expect(files.locator("code")).to_have_text(["notes.txt", "notes.txt"])
    expect(files.locator(".A .minus").last).to_have_text("-old")
    expect(files.locator(".B .plus").last).to_have_text("+new b")


def test_the_timing_of_model_calls_and_a_call_that_never_finished(show, verdict):
    page = show("v.json", "#input=lost")
    expect(page.locator(".side.B .call")).to_contain_text("It never finished.")
    page.click(".timing summary")
    expect(page.locator(".timed")).to_contain_text(["house-model", "search"])


def test_each_trial_opens_and_the_one_that_broke_is_first(show, model):
    make_run("a", [Trials(["good 1", "good 2", "good 3"]), "x"])
    make_run("b", [Trials(["good one", RuntimeError("out of memory")]), "y"])
    page = show(judge("a", "b", judge=model), "#input=q0")
    expect(page.locator(".side.B .problem")).to_have_text("out of memory")
    page.get_by_role("link", name="Trial 1").click()
    page.reload()
    expect(page.locator(".response")).to_have_text(["good 1", "good one"])
    page.get_by_role("link", name="Trial 3").click()
    expect(page.locator(".response")).to_have_text(["good 3", "No response."])


def test_a_trial_that_only_b_failed_says_so_though_the_judge_preferred_b(show, model):
    make_run("a", [Trials(["paid", "paid"]), "paid"], checks=[{"contains": "paid"}])
    make_run("b", [Trials(["good, paid", "good"]), "paid"], checks=[{"contains": "paid"}])
    page = show(judge("a", "b", judge=model), "#input=q0")
    expect(page.locator(".trials .badge")).to_have_text(["B won", "B failed"])


def test_the_pairs_that_people_labelled_can_be_found_and_show_their_label(show, model):
    make_run("a", ["plain 0", "plain 1", "plain 2"])
    make_run("b", ["good 0", "good 1", "good 2"])
    rows = [
        {"goal": "be good", "a": f"plain {n}", "b": f"good {n}", "label": label}
        for n, label in enumerate("BA")
    ]
    page = show(judge("a", "b", judge=model, labels=write_lines("l.jsonl", rows)))
    page.get_by_role("button", name="Labelled A 1").click()
    expect(page.locator(".row .name")).to_have_text(["q1"])
    page.click(".row")
    expect(page.locator(".opinion .badge")).to_have_text(["B won", "A won"])
    expect(page.locator(".opinion").last).to_contain_text("People")


def test_markdown_that_nests_too_deeply_is_shown_as_it_is(two_texts):
    page = two_texts("> " * 6000 + "x", "**bold**")
    page.check("#markdown")
    expect(page.locator(".B .response strong")).to_have_text("bold")
    expect(page.locator(".A .response")).to_contain_text("> > x")


def test_three_words_added_to_a_long_text_are_all_that_is_marked(two_texts):
    words = [f"w{n}" for n in random.Random(0).choices(range(3000), k=9000)]
    longer = ["first", *words[:4000], "second", *words[4000:], "third"]
    page = two_texts(" ".join(words), " ".join(longer))
    expect(page.locator("mark")).to_have_text(["first", "second", "third"])
    expect(page.locator(".legend")).to_contain_text("only in B")
    text = page.locator(".B .response .text")
    folded = text.bounding_box()["height"]
    page.locator(".B .fold").click()
    assert text.bounding_box()["height"] > 10 * folded
    page.get_by_label("Mark differences").uncheck()
    expect(page.locator("mark")).to_have_count(0)


def test_a_changed_indent_is_marked_in_code(two_texts):
    page = two_texts("def f():\n    g()\n    return 1", "def f():\n    g()\n        return 1")
    assert page.locator(".B pre mark").all_text_contents() == [" " * 8]


def test_json_and_fenced_code_are_laid_out(two_texts):
    page = two_texts('{"b":[1,{}],"2":"a,b"}', "Run this:\n```sh\nls\n```\nThat is all.")
    indented = '{\n  "b": [\n    1,\n    {}\n  ],\n  "2": "a,b"\n}'
    assert page.locator(".A .response pre").text_content() == indented
    assert page.locator(".B .response pre").text_content() == "```sh\nls\n```"


def test_markdown_is_rendered_with_no_script_and_no_request(two_texts):
    text = (
        "# Title\n\n- **bold** `a<b` &amp; c\n\n| x |\n|---|\n| y |\n\n[go](javascript:alert(1)) "
        "![pixel](http://127.0.0.1:9/p.png)\n\n<script>window.hacked = 1</script>"
    )
    page = two_texts(text, "plain", "#markdown=on")
    rendered = page.locator(".A .markdown")
    expect(rendered.locator("h4, strong, code, td")).to_have_text(["Title", "bold", "a<b", "y"])
    expect(rendered).to_contain_text("<script>window.hacked = 1</script>")
    expect(rendered.locator("li")).to_have_text("bold a<b & c")
    expect(rendered.locator("a, img, script")).to_have_count(0)


def test_right_to_left_text_reads_in_order(two_texts):
    page = two_texts("שלום world עולם", "להתראות world חבר")
    first, last = (mark.bounding_box()["x"] for mark in page.locator(".A .response mark").all())
    assert first > last


def test_the_reason_is_first_and_a_win_under_the_threshold_says_so(show):
    unsure = ScriptedModel(lambda call: vote(prefers_good(call)["winner"], 30))
    page = show(judge(make_run("a", ["bad"]), make_run("b", ["good"]), judge=unsure))
    opinion = page.locator("article > :first-child")
    expect(opinion).to_contain_text("B is better.")
    expect(opinion).to_contain_text("preferred B, but its confidence of 30 is under the threshold")
    opinion.locator("summary").click()
    expect(opinion.locator("tbody th")).to_have_text(
        ["A shown first", "B shown first", "A shown first"]
    )


def test_runs_that_moved_with_their_verdict_are_found(show, conversation):
    Path("kept").mkdir()
    for name in ("a", "b", "v.json"):
        shutil.move(name, "kept")
    expect(show("kept/v.json", "#input=refund").locator(".step")).to_have_count(4)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_without_its_run_a_side_shows_what_the_verdict_holds(show, conversation, is_replaced):
    shutil.rmtree("b")
    if is_replaced:
        import_chats("b", {"refund": chat("Refund me.", ("impostor", {}, 1), "bad")})
    page = show("v.json", "#input=refund")
    expect(page.locator(".response")).to_have_text(["good", "bad"])
    expect(page.locator(".outcome .B")).to_contain_text("its run is gone or has changed")
    expect(page.locator(".B .call, .change")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(page.locator(".warnings")).to_contain_text("There is no label mode")
    expect(page.locator("#start-labelling")).to_be_hidden()


def unpacked(path):
    """All that a page holds, with its compressed parts as text."""
    page = Path(path).read_text(encoding="utf-8")
    packs = re.findall(r'data-first="\d+">([^<]*)', page)
    return page + "".join(zlib.decompress(base64.b64decode(pack)).decode() for pack in packs)


def test_no_key_reaches_the_page(model, monkeypatch):
    shaped, known = "sk-proj-" + "a1" * 20, "a-value-that-only-its-name-gives-away"
    for side in "ab":
        leak = f"{side} {shaped} {known}"
        chats = {"q": chat(leak, ("read", {"file": leak}, {"text": leak}), leak, leak, leak)}
        import_chats(side, chats, goal=f"{shaped} {known}")
    verdict = judge("a", "b", judge=model)
    verdict.notes.append(f"{shaped} {known}")
    monkeypatch.setenv("SHOP_API_KEY", known)
    everything = unpacked(report(verdict, "r.html"))
    assert (
        json.dumps(json.dumps({"text": f"b {mark_of(shaped)} {mark_of(known)}"}, separators=",:"))
        in everything
    )
    assert shaped not in everything
    assert known not in everything


def test_a_report_over_the_size_limit_cuts_results_from_the_end_and_says_so(show, monkeypatch):
    noise = random.Random(0)
    for side in "ab":
        calls = (("read", {}, noise.randbytes(2000).hex()) for _ in range(300))
        import_chats(
            side,
            {f"q{n}": chat(f"t{n}", call, "x") for n, call in enumerate(calls)},
            goal=None,
            reward=1,
        )
    monkeypatch.setattr(packing, "MOST_BYTES", 1_500_000)
    page = show(judge("a", "b"))
    assert Path("r.html").stat().st_size < 1_500_000
    expect(page.locator(".warnings")).to_contain_text("tool results are cut short on the last")
    for name, is_cut in (("q0", False), ("q299", True)):
        page.evaluate(f"location.hash = 'input={name}'")
        expect(page.locator("#input h2")).to_have_text(name)
        page.click(".step summary")
        result = page.locator(".A .call-body pre").last.text_content()
        assert result.endswith("[cut to keep this report small]") == is_cut
