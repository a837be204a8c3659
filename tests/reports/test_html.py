"""The page, in real Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from agency_eval import calibrate, report
from tests.reports.conftest import NASTY


@pytest.fixture
def page(verdict):
    program = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    )
    if not program:
        pytest.skip("no Chromium on PATH; install it or set CHROMIUM")
    url = report("v.json", "r.html").resolve().as_uri()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page()
        problems = []
        page.on("request", lambda request: request.url == url or problems.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(url)
        yield page
        assert problems == []


def test_the_first_screen_and_the_list(page):
    expect(page.locator("#report h1")).to_contain_text(
        "B is better overall, but also worse: it broke 2"
    )
    expect(page.locator(".gate.bad")).to_be_in_viewport()
    expect(page.locator(".scale .range")).to_be_in_viewport()
    assert page.locator(".badge").all_inner_texts()[:4] == [
        "Regression",
        "Regression",
        "A won · 90",
        "B won · 90",
    ]
    page.click("#more")
    expect(page.locator("details")).to_have_count(123)
    page.get_by_role("button", name="Regressions 2").click()
    expect(page.locator("details")).to_have_count(2)
    page.get_by_role("button", name="All 123").click()
    page.fill("#search", "GOOD answer 117")
    expect(page.locator("details .name")).to_have_text(["q117"])


def test_an_input_opens_by_keyboard_to_its_diff_samples_and_timeline(page):
    for key in ("j", "j", "j", "Enter"):
        page.keyboard.press(key)
    body = page.locator("details[open] .body")
    expect(body.locator("mark")).to_have_text(["good", "bad"])
    expect(body.locator("tbody tr")).to_contain_text(["A first", "B first", "A first"])
    expect(body.locator(".side.B .step")).to_contain_text(["house-model", "never finished"])


def test_users_text_stays_text(page):
    page.locator("summary").nth(1).click()
    assert page.locator("details[open] .side.A .response").text_content() == NASTY
    expect(page.locator("details[open] .side.B .check")).to_contain_text('contains "script"')
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]


def test_a_phone_in_the_dark(page):
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("summary").nth(1).click()
    expect(page.locator(".body")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_labels_survive_a_reload_and_feed_calibrate(page, model):
    page.click("#start-labelling")
    expect(page.locator("#report")).to_be_hidden()
    keys = set()
    for turn in range(30):
        if turn == 10:
            page.keyboard.press("t")
            page.keyboard.press("u")
            page.keyboard.press("s")
            page.reload()
        left, right = ("good" in text for text in page.locator("#pair .response").all_inner_texts())
        keys.add(key := "ArrowLeft" if left else "ArrowRight" if right else "t")
        page.keyboard.press(key)
    assert keys >= {"ArrowLeft", "ArrowRight"}
    with page.expect_download() as download:
        page.click("#save-labels")
    download.value.save_as("labels.jsonl")
    result = calibrate("labels.jsonl", judge=model).judges[0]
    assert result.pairs == 30
    assert result.agreement == 1
