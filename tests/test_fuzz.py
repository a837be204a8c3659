"""A reader gives back whole what is valid, and for anything else a result or our own error."""

import contextlib
import json
import os
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from agency_eval import (
    InputError,
    calibrate,
    check,
    extract,
    import_run,
    judge,
    load_result,
    report,
    statelog,
)
from agency_eval.suites.loading import load_suite
from tests.runs.test_import import SPANS, export
from tests.runs.test_suites import FORMS
from tests.support.files import read, write, write_lines
from tests.support.strategies import corrupted, json_values, mutated

pytestmark = pytest.mark.filterwarnings("ignore::agency_eval.AgencyEvalWarning")
fuzz = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "100")))
FROZEN = Path(__file__).parent / "frozen/0.1"
CHECKS = [
    {"contains": "x"},
    {"toolCalled": {"name": "search", "args": {"q": 1}}},
    {"toolOrder": ["a"]},
    {"noErrors": True},
    {"interrupt": "x"},
    {"maxCostUsd": 1},
    {"maxTokens": 1},
    {"jsonSchema": {"type": "object"}},
]


def ours_or_nothing():
    return contextlib.suppress(InputError)


def frozen(name):
    text = (FROZEN / name).read_text(encoding="utf-8")
    return (
        [json.loads(line) for line in text.splitlines()] if name.endswith("l") else json.loads(text)
    )


@fuzz
@given(st.data())
def test_statelogs(data):
    log = write_lines("a.jsonl", data.draw(mutated(frozen("trace.statelog.jsonl"))))
    if data.draw(st.booleans()):
        log.write_bytes(data.draw(corrupted(log.read_bytes())))
    with ours_or_nothing():
        extract(log, out="a.eval.json")
    with ours_or_nothing():
        assert check(log, CHECKS).per_input


@fuzz
@given(data=st.data())
def test_records(model, data):
    write("a.json", data.draw(mutated(frozen("trace.eval.json"))))
    with ours_or_nothing():
        check("a.json", CHECKS, out="c.json")
        report(
            judge("a.json", FROZEN / "trace.eval.json", goal="g", judge=model, out="v.json"),
            "r.html",
        )


@fuzz
@given(data=st.data())
def test_runs(model, data):
    shutil.copytree(FROZEN / "new", "new", dirs_exist_ok=True)
    name = data.draw(st.sampled_from(["summary.json", "config.json", "inputs/india/input.json"]))
    write(f"new/{name}", data.draw(mutated(frozen(f"new/{name}"))))
    with ours_or_nothing():
        report(judge(FROZEN / "old", "new", judge=model, out="v.json"), "r.html")


@fuzz
@given(st.data())
def test_suites(data):
    name = data.draw(st.sampled_from(sorted(FORMS)))
    Path(name).write_bytes(data.draw(corrupted(FORMS[name].encode())))
    whole = {
        "checks": CHECKS,
        "inputs": [{"id": "a", "task": {"q": 1}, "files": "f", "expected": 1, "timeoutSec": 1}],
    }
    write("f/a", "")
    write("whole.json", data.draw(mutated(whole)))
    for path in (name, "whole.json"):
        with ours_or_nothing():
            assert load_suite(path)


CALL = {"id": "1", "function": {"name": "f", "arguments": "{}"}}
CHAT = {
    "id": 1,
    "messages": [
        {"role": "user", "content": "q"},
        {"role": "assistant", "content": "a", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1"},
    ],
    "tools": [CALL],
}


@fuzz
@given(
    st.sampled_from(
        [export(*SPANS), CHAT, {"id": 1, "task": "t", "goal": "g", "response": "r"}]
    ).flatmap(mutated)
)
def test_imports(document):
    shutil.rmtree("r", ignore_errors=True)
    with ours_or_nothing():
        assert import_run(write("source.jsonl", document), "r").input_count


@fuzz
@given(data=st.data())
def test_results_and_labels(model, data):
    name = data.draw(st.sampled_from(sorted(path.name for path in FROZEN.glob("*.result.json"))))
    write("v.json", data.draw(mutated(frozen(name))))
    for out in ("r.html", "r.md", "r.xml"):
        with ours_or_nothing():
            report("v.json", out)
    write("l.jsonl", data.draw(mutated({"id": 1, "goal": "g", "a": "x", "b": "y", "label": "A"})))
    with ours_or_nothing():
        calibrate("l.jsonl", judge=model)


texts = st.text(min_size=1).filter(lambda text: text == text.strip())


@fuzz
@given(json_values, json_values)
def test_a_recorded_value_comes_back_through_its_log_and_its_record(task, output):
    Path("a.jsonl").unlink(missing_ok=True)
    with statelog.trace("a.jsonl"):
        statelog.eval_value(task)
        statelog.eval_output(output)
    extract("a.jsonl", out="a.eval.json")
    assert read("a.eval.json")["evalValues"][0]["value"] == task
    for source in ("a.jsonl", "a.eval.json"):
        assert check(source, [{"equals": output}]).passed


@fuzz
@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=4))
def test_a_suite_comes_back_from_each_form(pairs):
    rows = [{"task": task, "goal": goal} for task, goal in pairs]
    forms = [
        write("s.json", rows),
        write_lines("s.jsonl", rows),
        write("s.yaml", yaml.safe_dump(rows, default_style='"')),
    ]
    for path in forms:
        assert [(item.task, item.goal) for item in load_suite(path)] == pairs


@fuzz
@given(st.dictionaries(texts, st.tuples(texts, texts), min_size=1, max_size=4))
def test_imported_results_come_back_in_a_stored_verdict(model, responses):
    for side, name in enumerate("ab"):
        shutil.rmtree(name, ignore_errors=True)
        rows = [{"id": i, "task": i, "response": pair[side]} for i, pair in responses.items()]
        import_run(write_lines("t.jsonl", rows), name, goal="g")
    verdict = judge("a", "b", judge=model, out="v.json")
    assert load_result("v.json") == verdict
    assert responses == {
        item.input_id: tuple(side.response for side in item.inputs) for item in verdict.per_input
    }


@fuzz
@given(st.lists(st.tuples(texts, texts, st.sampled_from("AB")), min_size=1, max_size=4))
def test_every_label_comes_back(model, labelled):
    rows = [
        {"id": n, "goal": goal, "a": text, "b": text, "label": label}
        for n, (goal, text, label) in enumerate(labelled)
    ]
    wrong = calibrate(write_lines("l.jsonl", rows), judge=model).judges[0].wrong
    assert [(miss.id, miss.label) for miss in wrong] == [
        (str(row["id"]), row["label"]) for row in rows
    ]
