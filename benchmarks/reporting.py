"""Writing a report of agents that call tools, and using it in Chromium."""

import itertools
import random
import re
import shutil
import time
import zlib

from playwright.sync_api import sync_playwright

from agency_eval import ScriptedModel, import_run, judge
from benchmarks.harness import AGENCY_EVAL, Row, at_most, measure
from tests.support.files import chat, write_lines
from tests.support.server import prefers_good

CALLS = 20
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
NEEDLE = "parcel-that-was-lost"
# Letters, about as often as English has them.
_LETTERS = "e" * 12 + "ta" * 8 + "oin" * 7 + "shr" * 6 + "dl" * 4 + "cum" * 3 + "wfgyp" * 2 + "bvk"


class Writer:
    """Seeded text that compresses no better than English: 20,000 words by Zipf's law, and ids."""

    def __init__(self):
        self.random = pick = random.Random(0)
        lengths = (2 + min(8, rank.bit_length() // 2) for rank in range(20_000))
        self._words = ["".join(pick.choices(_LETTERS, k=length)) for length in lengths]
        self._weights = list(itertools.accumulate(1 / rank for rank in range(1, 20_001)))
        self._tools = ["_".join(pick.sample(self._words[100:], 3)) for _ in range(30)]

    def prose(self, words):
        return " ".join(self.random.choices(self._words, cum_weights=self._weights, k=words))

    def call(self):
        pick = self.random
        arguments = {"id": f"{pick.getrandbits(40):x}", "query": self.prose(4)}
        result = {"total": round(pick.uniform(1, 999), 2), "text": self.prose(pick.randint(5, 60))}
        return pick.choice(self._tools), arguments, result


def write_verdict(folder, size):
    """Judge two runs in which each side makes 20 calls, and B changes a quarter of A's."""
    writer, sides = Writer(), ([], [])
    for number in range(size):
        task, calls = writer.prose(30), [writer.call() for _ in range(CALLS)]
        changed = [writer.call() if n % 4 == number % 4 else call for n, call in enumerate(calls)]
        if number == size // 2:
            changed[-1] = ("track", {"parcel": NEEDLE}, "not found")
        for rows, made, every in zip(sides, (calls, changed), (3, 2), strict=True):
            answer = f"{'bad' if number % every else 'good'} {writer.prose(80)}"
            messages = chat(task, *made, answer)
            rows.append({"id": f"q{number}", "goal": "Help.", "messages": messages})
    runs = [folder / f"{name}{size}" for name in "ab"]
    for run, rows in zip(runs, sides, strict=True):
        import_run(write_lines(folder / "rows.jsonl", rows), out=run)
    model = ScriptedModel(prefers_good)
    judge(*runs, judge=model, samples=2, cache=False, out=folder / f"{size}.json")
    sample = writer.prose(50_000).encode()
    return len(sample) / len(zlib.compress(sample))


def rows(folder):
    writing = {}
    for size in (500, 5000):
        ratio = write_verdict(folder, size)
        command = [*AGENCY_EVAL, "report", folder / f"{size}.json", "-o", folder / f"{size}.html"]
        writing[size] = measure(command).cpu_seconds
    what = "Write the report of 5,000 inputs with 20 calls a side (CPU)"
    yield at_most(what, writing[5000], writing[500], 11, "s", "500")
    page = (folder / "5000.html").read_bytes()
    megabytes, cut = len(page) / 1e6, re.search(rb"cut short on the last ([\d,]+)", page)
    measured = f"{megabytes:.1f} MB, with tool results cut on {cut[1].decode() if cut else 0}"
    yield Row("Its size", measured, f"its prose deflates {ratio:.1f} to 1", "25 MB", megabytes < 25)
    yield from browser_rows(folder)


def browser_rows(folder):
    if not (chromium := shutil.which("chromium")):
        yield Row("Open and filter it", "skipped: no chromium on PATH")
        return
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        small, large = (
            [min(times) for times in zip(*(use(browser, path) for _ in range(3)), strict=True)]
            for path in (folder / "500.html", folder / "5000.html")
        )
    steps = ("Open and filter it", "Search all its calls, the first time", "Search them again")
    for what, few, many in zip(steps, small, large, strict=True):
        yield Row(what, f"{many:.2f} s", f"500: {few:.2f} s", "1 s", many < 1)


def use(browser, path):
    """Time opening a report and filtering it, and then two searches."""

    def painted_after(condition):
        page.wait_for_function(f"() => {condition}")
        page.evaluate(PAINTED)
        times.append(time.perf_counter())

    count = "document.getElementById('count').textContent"
    with browser.new_page() as page:
        times = [time.perf_counter()]
        page.goto(path.as_uri())
        page.click("#filters [value='Tie']")
        painted_after("document.querySelector('.row .badge').textContent === 'Tie'")
        page.fill("#search", "in no input")
        painted_after(f"{count} === 'No input matches.'")
        page.evaluate(f"location.hash = 'q={NEEDLE}'")
        painted_after(f"{count} === 'Showing 1 of 1.'")
    return [end - start for start, end in itertools.pairwise(times)]
