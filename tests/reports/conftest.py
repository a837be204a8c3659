import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from agency_eval import import_run, judge, report
from tests.support.files import make_run, record, write, write_lines

NASTY = (
    '</script><img src=x onerror="window.hacked=1"> @team '
    "![i](http://example.com/i.png) a|b\n\x1b[2J\x00 <!--cards-->"
)


@pytest.fixture
def verdict(model):
    """A suite verdict, also in v.json, with users' markup in every place that takes text."""
    outputs = [(f"bad answer {n}", f"good answer {n}") for n in range(120)]
    make_run(
        "a",
        {
            "nasty": NASTY,
            "crash": "x",
            "lost": "good one",
            **{f"q{n}": pair[0] for n, pair in enumerate(outputs)},
        },
    )
    make_run(
        "b",
        {
            "nasty": "y",
            "crash": RuntimeError(NASTY),
            "lost": "bad one",
            **{f"q{n}": pair[1] for n, pair in enumerate(outputs)},
        },
    )
    for side in "ab":
        write(
            f"{side}/inputs/nasty/input.json",
            {"id": NASTY, "task": NASTY, "goal": NASTY, "checks": [{"contains": "script"}]},
        )
        write(f"{side}/summary.json", {"inputs": []})
    events = [
        {"kind": "llm", "tMs": 40, "durationMs": 40, "model": "house-model"},
        {"kind": "tool_start", "tMs": 41, "tool": "search", "spanId": "s", "argsPreview": NASTY},
    ]
    record("b/inputs/lost/agent/eval-record.json", "bad one", events=events, durationMs=90)
    return judge("a", "b", judge=model, out="v.json", fail_if="worse")


PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def browser():
    program = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    )
    if not program:
        pytest.skip("no Chromium on PATH; install it or set CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser):
    """Writes a result's report and opens it in a new tab. No tab may request or log anything."""
    problems, pages = [], set()

    def open_report(result, fragment="", out="r.html"):
        pages.add(url := report(result, out).resolve().as_uri())
        page = context.new_page()
        page.on("request", lambda sent: sent.url.split("#")[0] in pages or problems.append(sent))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(url + fragment)
        return page

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(10_000)
        yield open_report
    assert problems == []


def import_chats(name, chats, **fields):
    """Import a run from chats by their ids."""
    rows = [{"id": key, "goal": "be good", "messages": c, **fields} for key, c in chats.items()]
    import_run(write_lines(f"{name}.jsonl", rows), out=name)
    return name
