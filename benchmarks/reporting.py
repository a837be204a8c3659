"""Writing a report, and opening it in Chromium."""

import shutil
import time

from playwright.sync_api import sync_playwright

from benchmarks import inputs
from benchmarks.calls import judge
from benchmarks.harness import AGENCY_EVAL, Row, at_most, measure
from tests.support.server import Server

PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def rows(folder):
    writing = {}
    for size in (100, 500, 5000):
        with Server() as server:
            judge(folder, server, inputs.run_pair(folder, size, 2000))
        command = [*AGENCY_EVAL, "report", folder / "v.json", "-o", folder / f"{size}.html"]
        writing[size] = measure(command, repeats=2).seconds
    yield at_most("Write the report of 5,000 inputs", writing[5000], writing[500], 11, "s", "500")
    if not (chromium := shutil.which("chromium")):
        yield Row("Open and filter a report", "skipped: no chromium on PATH")
        return
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        small, large = (
            min(open_and_filter(browser, folder / f"{size}.html") for _ in range(3))
            for size in (100, 5000)
        )
    met = large <= max(1, 3 * small)
    yield Row(
        "Open and filter 5,000 inputs of 2 KB",
        f"{large:.2f} s",
        f"100: {small:.2f} s",
        "3 times, or 1 s",
        met,
    )


def open_and_filter(browser, path):
    with browser.new_page() as page:
        started = time.perf_counter()
        page.goto(path.as_uri())
        page.fill("#search", "good 2 98 ")
        page.evaluate(PAINTED)
        return time.perf_counter() - started
