"""What the page tells someone who asks whether to ship, in real Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from agency_eval import judge
from tests.reports.conftest import PHONE, import_chats
from tests.support.files import Trials, chat, costing, make_run, read, write

FROZEN = Path(__file__).parents[1] / "frozen" / "0.1"
LOW_CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const luminance = (colour) => {
    const [r, g, b] = channels(colour).map((c) => c / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return channels(colour)[3] === 0 ? behind(node.parentElement) : colour;
  };
  const hasText = (node) => [...node.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  const shown = [...document.querySelectorAll("main *")]
    .filter((n) => hasText(n) && n.checkVisibility());
  const low = shown.filter((node) => {
    const ratio = luminance(getComputedStyle(node).color) / luminance(behind(node));
    return Math.max(ratio, 1 / ratio) < 4.5;
  });
  return shown.length ? low.map((node) => node.outerHTML) : ["no text"];
}"""


@pytest.fixture
def mixed(model):
    """B is better on 60 inputs and dearer, and breaks the 15 that are tagged refunds."""
    a = [costing("good refund" if n < 15 else "bad refund", 0.01) for n in range(75)]
    b = [costing(f"bad {n}" if n < 15 else f"good refund {n}", 0.02) for n in range(75)]
    for name, outputs in (("a", a), ("b", b)):
        make_run(
            name,
            [Trials([output] * 2) for output in outputs],
            tags=lambda key: ["refunds" if int(key[1:]) < 15 else "orders"],
            checks=[{"contains": "refund"}],
        )
    return judge("a", "b", judge=model, fail_if="worse", out="v.json")


def is_right_of_the_line(row):
    point, line = (row.locator(part).bounding_box()["x"] for part in (".point", ".line"))
    return point > line


@pytest.mark.parametrize("size", [PHONE, {"width": 1280, "height": 720}], ids=["phone", "laptop"])
def test_it_holds_the_decision_each_interval_and_the_tags_that_moved(show, mixed, size):
    page = show(mixed)
    page.set_viewport_size(size)
    expect(page.locator("h1")).to_have_text(mixed.decision.text)
    expect(page.locator(".gate")).to_contain_text("failed")
    findings, tags = page.locator(".plots").all()
    names = findings.locator(".what > span")
    expect(names).to_have_text(["Judge prefers", "Passed", "Cost", "Tokens"])
    expect(tags.locator(".what a:visible")).to_have_text(["refunds", "refunds", "orders"])
    for part in page.locator("h1, .flag, .range:visible, .what:visible").all():
        expect(part).to_be_in_viewport(ratio=0.99)


def test_right_is_better_in_every_plot(show, mixed):
    rows = show(mixed).locator(".plots").first.locator(".finding")
    assert is_right_of_the_line(rows.filter(has_text="Judge prefers"))
    assert not is_right_of_the_line(rows.filter(has_text="Passed"))
    assert not is_right_of_the_line(rows.filter(has_text="Cost"))


def test_a_tag_and_the_regressions_lead_to_their_inputs(show, mixed):
    page = show(mixed)
    page.get_by_role("link", name="orders").first.click()
    expect(page.locator(".row")).to_have_count(60)
    page.get_by_role("link", name="Regressions on 15 inputs").click()
    expect(page.locator(".row")).to_have_count(15)
    expect(page.locator(".row").first).to_be_in_viewport()


def test_a_lead_on_a_part_of_the_inputs_is_not_shown_as_good_news(show, model):
    make_run("a", [f"bad {n}" for n in range(150)])
    make_run("b", [f"good {n}" for n in range(150)])
    page = show(judge("a", "b", judge=model, samples=2, max_calls=82, concurrency=1))
    expect(page.locator("header.caution .headline")).to_have_attribute("data-caveat", "Incomplete")
    expect(page.locator(".flag")).to_have_text("109 of 150 inputs not judged")


def test_a_verdict_of_the_first_release_is_shown_as_a_decision(show):
    stored = read(FROZEN / "suite.result.json")
    stored["conclusion"] |= {"better": "A", "winRateB": 0, "interval": [0, 0.2]}
    stored["evidence"] |= {"observations": 20, "winsA": 15, "winsB": 0}
    page = show(write("v.json", stored))
    expect(page.locator("h1")).to_contain_text("B is worse: it wins 0% of the judged pairs")
    row = page.locator(".finding", has_text="Judge prefers")
    expect(row.locator(".figure")).to_have_text("-75 points -75 to -45")
    assert not is_right_of_the_line(row)
    expect(page.locator(".flag", has_text="1 suspect")).to_be_in_viewport()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_view_fits_a_phone_with_enough_contrast(show, mixed, model, scheme):
    name = "search_knowledge_base_articles_" * 3
    import_chats(
        "x",
        {name: chat("hi", "hello", "go", (name, {"q": 1}, "r" * 400), ("gone", {}, 1), "bad a")},
    )
    import_chats(
        "y", {name: chat("hi", "hey", "go", (name, {"q": 2}, "r"), ("new", {}, 1), "good a")}
    )
    chats = judge("x", "y", judge=model)
    for result, fragment, ready in [
        (mixed, "", ".row"),
        (mixed, "#input=q0", ".trial"),
        (chats, "", ".trial"),
        (chats, "#mode=label", ".log"),
    ]:
        page = show(result, fragment)
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(PHONE)
        page.wait_for_selector(ready)
        for summary in page.locator("summary:visible").all():
            summary.dispatch_event("click")
        assert page.evaluate(LOW_CONTRAST) == []
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    is_dark = page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 18, 22)"
    assert is_dark == (scheme == "dark")
