from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from agency_eval import judge, load_result, report
from tests.reports.conftest import NASTY
from tests.support.files import Trials, make_run, record, write, write_lines

# Of what we write, what Jenkins's junit-10.xsd takes: an element's required attributes, its
# other attributes, and its children.
OUTCOME = set(), {"message", "type"}, set()
JUNIT = {
    "testsuites": (set(), {"name", "time", "tests", "failures", "errors"}, {"testsuite"}),
    "testsuite": ({"name", "tests", "failures", "errors"}, {"skipped", "time"}, {"testcase"}),
    "testcase": ({"name"}, {"classname", "time"}, {"failure", "error", "skipped", "system-out"}),
    "failure": OUTCOME,
    "error": OUTCOME,
    "skipped": OUTCOME,
    "system-out": (set(), set(), set()),
}


def valid_junit(path):
    root = ElementTree.parse(path).getroot()
    for element in root.iter():
        required, optional, children = JUNIT[element.tag]
        assert required <= element.attrib.keys() <= required | optional
        assert {child.tag for child in element} <= children
    return root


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


def test_junit_fails_what_a_gate_fails(verdict, model):
    verdict = judge(
        *(run.path for run in verdict.runs), judge=model, fail_if="worse", allow_regressions=0
    )
    root = valid_junit(report(verdict, "r.xml"))
    failed = [
        case.get("name") for case in root.iter("testcase") if case.find("failure") is not None
    ]
    assert [name[:10] for name in failed] == ["conclusion", "crash", NASTY[:10]]
    assert root.get("tests") == "124"
    assert root.get("failures") == "3"


def test_junit_of_a_run_has_a_test_for_each_trial():
    checks = [{"contains": "good"}, {"meets": "It is polite."}]
    make_run("a", [Trials(["good", "x"]), "good"], checks=lambda name: checks[: 1 + (name == "q1")])
    root = valid_junit(report("a", "r.xml"))
    assert {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")} == {
        "q0 (trial 1)": [],
        "q0 (trial 2)": ["failure"],
        "q1": ["skipped"],
    }
    assert root[0].get("skipped") == "1"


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
    done = cli(
        *args, "-o", "out.json", "--report", "now.md", "--report", "r.xml", "--report", "r.csv"
    )
    assert report("out.json", "later.csv").read_bytes() == Path("r.csv").read_bytes()
    assert cli("report", "out.json").stdout == "Wrote report to out.html\n"
    assert report("out.json", "later.md").read_bytes() == Path("now.md").read_bytes()
    assert int(valid_junit("r.xml").get("tests")) > 0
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


@pytest.mark.parametrize("suffix", [".md", ".xml", ".csv"])
@pytest.mark.parametrize("of", ["the verdict", "a run"])
def test_no_format_holds_a_key_and_each_keeps_an_id_that_looks_like_one(
    model, monkeypatch, suffix, of
):
    name, keys = "sk-learn-question-0001", "sk-proj-abcdefgh12345678 and hunter2hunter2"
    monkeypatch.setenv("DB_PASSWORD", "hunter2hunter2")
    make_run("a", {name: f"good {keys}", "other": "good"})
    make_run("b", {name: RuntimeError(f"401 for {keys}"), "other": "good"})
    result = judge("a", "b", judge=model) if of == "the verdict" else "b"
    text = report(result, f"r{suffix}").read_text()
    assert "401 for" in text
    assert name in text
    assert "abcdefgh" not in text
    assert "hunter2" not in text
