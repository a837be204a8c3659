from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from agency_eval import judge, load_result, report
from tests.reports.conftest import NASTY
from tests.support.files import make_run, record, write, write_lines


def test_markdown_keeps_users_text_as_text(verdict):
    text = report("v.json", "r.md").read_text(encoding="utf-8")
    page = MarkdownIt("commonmark").enable("table").render(text)
    assert "B is better" in page
    assert not any(sign in page for sign in ("<img", "</script", "@team", "http://", "\x1b", "<a "))
    assert "a|b" in page


def test_markdown_fits_a_comment(model):
    make_run("a", ["x"] * 600)
    make_run("b", [RuntimeError("<" * 1000)] * 600)
    text = report(judge("a", "b", judge=model), "r.md").read_text(encoding="utf-8")
    assert len(text) < 65_000
    assert "575 more" in text
    assert text.splitlines()[-1].startswith("Judged by")


def test_junit_fails_what_a_gate_fails(verdict):
    root = ElementTree.parse(report(verdict, "r.xml")).getroot()
    failed = [
        case.get("name") for case in root.iter("testcase") if case.find("failure") is not None
    ]
    assert [name[:10] for name in failed] == ["conclusion", "crash", NASTY[:10]]
    assert root.get("tests") == "124"
    assert root.get("failures") == "3"


def test_a_stored_verdict_reads_back_whole(verdict):
    assert load_result("v.json") == verdict


@pytest.mark.parametrize(
    "args",
    [
        ["judge", "a.json", "b.json", "--goal", "g"],
        ["judge", "a", "b"],
        ["check", "a", "--checks", "c.json"],
        ["score", "a"],
        ["rank", "a", "b"],
        ["calibrate", "l.jsonl"],
    ],
    ids=lambda args: " ".join(args[:2]),
)
def test_every_result_has_every_format(cli, server, args):
    record("a.json", "good")
    record("b.json", "bad")
    make_run("a", ["good", "x"])
    make_run("b", ["bad", "y"])
    write("c.json", [{"contains": "good"}])
    write_lines("l.jsonl", [{"goal": "g", "a": "good", "b": "x", "label": "B"}])
    done = cli(*args, "-o", "out.json", "--report", "now.md", "--report", "r.xml")
    assert cli("report", "out.json").stdout == "Wrote report to out.html\n"
    assert report("out.json", "later.md").read_bytes() == Path("now.md").read_bytes()
    assert int(ElementTree.parse("r.xml").getroot().get("tests")) > 0
    headline = done.stdout.splitlines()[0]
    assert headline[-8:] in Path("out.html").read_text(encoding="utf-8")


def test_agencys_own_verdicts_open(shared):
    paths = [
        path for path in (shared / "corpus").rglob("*.verdict.json") if "layout-a" not in str(path)
    ]
    assert len(paths) == 5
    for path in paths:
        assert "No conclusion" in report(path, "r.html").read_text(encoding="utf-8")


def test_json_that_is_no_result_is_refused(cli):
    done = cli("report", record("a.json", "x"))
    assert done.returncode == 2
    assert "a.json: not a result" in done.stderr
