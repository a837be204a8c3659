import contextlib
import os

import pytest

from agency_eval import Check, InputError, check, extract, run, statelog
from tests.support.files import NOTHING, make_run, record, write

LOG = "a.statelog.jsonl"
LONG = "x" * 300


@pytest.fixture
def traced():
    @statelog.tool
    def search(query, deep):
        return []

    @statelog.tool
    def pay():
        raise ValueError("declined")

    asked = [
        {"name": "search", "arguments": {"query": LONG, "deep": True}},
        {"name": "mail", "arguments": '{"to": "me"}'},
    ]
    with statelog.trace(LOG):
        statelog.eval_value("q")
        statelog.llm_call(
            "m", "q", None, tool_calls=asked, input_tokens=90, output_tokens=10, cost_usd=0.5
        )
        search(LONG, True)
        search("other", False)
        with contextlib.suppress(ValueError):
            pay()
        statelog.interrupt("refund", "Refund 5?").resolve("rejected")
        statelog.eval_output({"city": "New Delhi"})
    return LOG


def outcome(source, item):
    return check(source, [item]).per_input[0].results[0]


CASES = [
    ("equals", {"city": "New Delhi"}, "New Delhi"),
    ("contains", "Delhi", "delhi"),
    ("notContains", "Agra", "Delhi"),
    ("matches", r"New\sD", "^New"),
    ("jsonSchema", {"required": ["city"]}, {"properties": {"city": {"type": "integer"}}}),
    ("toolCalled", "pay", "delete"),
    ("toolCalled", {"name": "mail", "args": {"to": "me"}}, {"name": "mail", "args": {"to": "you"}}),
    ("toolCalled", {"name": "search", "times": 2}, {"name": "search", "minTimes": 3}),
    (
        "toolCalled",
        {"name": "delete", "maxTimes": 1},
        {"name": "search", "maxTimes": 1},
    ),
    (
        "toolCalled",
        {"name": "search", "args": {"query": LONG, "deep": True}},
        {"name": "search", "args": {"deep": 1}},
    ),
    ("toolNotCalled", "delete", "mail"),
    ("toolNotCalled", {"name": "search", "args": {"query": "no"}}, "pay"),
    ("toolOrder", ["search", "search", "pay"], ["pay", "search"]),
    ("interrupt", {"kind": "refund", "outcome": "rejected"}, {"outcome": "approved"}),
    ("interrupt", "refund", {"message": "Delete"}),
    ("maxCostUsd", 0.5, 0.4),
    ("maxTokens", 100, 99),
    ("maxLlmCalls", 1, 0),
    ("python", lambda record: len(record.errors) == 1, lambda record: "because"),
]


@pytest.mark.parametrize(("name", "passing", "failing"), CASES, ids=[case[0] for case in CASES])
def test_each_check_can_pass_and_fail(traced, name, passing, failing):
    assert [outcome(traced, {name: value}).status for value in (passing, failing)] == [
        "passed",
        "failed",
    ]


def test_checks_on_the_run_as_a_whole(traced):
    assert (
        outcome(traced, Check(no_errors=True)).detail
        == "1 error, starting with toolError: ValueError: declined"
    )
    assert outcome(traced, {"noUnfinishedTools": True}).status == "passed"
    record(
        "b.json", "x", durationMs=50, events=[{"kind": "tool_start"}], incomplete=[{"tool": "slow"}]
    )
    assert outcome("b.json", {"noUnfinishedTools": True}).detail == "never finished: slow"
    assert [outcome("b.json", {"maxDurationMs": limit}).status for limit in (50, 49)] == [
        "passed",
        "failed",
    ]


def test_arguments_come_from_the_trace_and_not_the_preview(traced):
    wanted = {"toolCalled": {"name": "search", "args": {"deep": True}}}
    extract(traced, out="a.eval.json")
    assert outcome("a.eval.json", wanted).status == "passed"
    os.remove(traced)
    assert outcome("a.eval.json", wanted).status == "unknown"


@pytest.mark.parametrize(
    ("fields", "item"),
    [
        ({}, {"toolNotCalled": "delete"}),
        ({}, {"maxLlmCalls": 5}),
        ({}, {"equalsExpected": True}),
        ({"events": [{"kind": "llm", "costUsd": 0.1}, {"kind": "llm"}]}, {"maxCostUsd": 5}),
        ({"events": [{"kind": "llm"}]}, {"maxTokens": 5}),
        ({"events": [{"kind": "llm", "tools": ["delete"]}]}, {"toolNotCalled": "delete"}),
        ({"evalOutputs": [{"value": "x", "truncated": True}]}, {"notContains": "y"}),
        ({"evalOutputs": []}, {"notContains": "y"}),
        ({}, {"jsonSchema": {"$ref": "file:///schema.json"}}),
        ({}, {"python": lambda record: 1 / 0}),
        ({}, {"python": lambda record: None}),
        ({"evalOutputs": [{"value": "It is [key removed]."}]}, {"notContains": "sk-"}),
    ],
)
def test_a_check_that_lacks_its_data_never_passes(fields, item):
    report = check(record("a.json", {}, **fields), [item])
    assert report.per_input[0].results[0].status == "unknown"
    assert report.passed is False


@pytest.mark.parametrize(
    ("item", "complaint"),
    [
        ({"contians": "x"}, "Did you mean 'contains'"),
        ({"toolCalled": {"name": "x", "tmies": 1}}, "Did you mean 'times'"),
        ({"contains": "x", "matches": "y"}, "exactly one"),
        ({"matches": "("}, "no regular expression"),
        ({"jsonSchema": {"type": "text"}}, "not a JSON Schema"),
        ({"python": "os:getcwd"}, "no file"),
    ],
)
def test_a_mistyped_check_is_refused(item, complaint):
    with pytest.raises(InputError, match=f"c.json, check 1.*{complaint}"):
        check(record("a.json", NOTHING), write("c.json", [item]))


def test_the_command_shows_what_happened(cli, traced):
    done = cli(
        "check", traced, "--checks", write("c.yaml", "- contains: Delhi\n- toolCalled: lookup\n")
    )
    assert done.returncode == 1
    assert done.stdout == (
        """\
Checks: 1 passed, 1 failed, on 1 input.

Failed:
  a.statelog.jsonl  toolCalled "lookup": 0 matching calls; it called mail, search, search, pay
"""
    )
    assert cli("check", traced).returncode == 2


def test_a_run_brings_its_suites_checks(cli):
    write("agent.py", "def main(task): return {'2': 5, '5': 2}[task]")
    write(
        "suites/mine.py",
        "def is_odd(record): return record.eval_outputs[0].value % 2 == 1 or 'it is even'",
    )
    write(
        "suites/s.yaml",
        """
goal: g
checks: [{python: "mine.py:is_odd"}]
inputs:
  - {id: a, task: 2, expected: "5", checks: [{equalsExpected: true}]}
  - {id: b, task: 5}
  - {id: c, task: 0}
""",
    )
    run("agent.py", "suites/s.yaml", run_id="r")
    details = [[result.detail for result in item.results] for item in check("runs/r").per_input]
    assert details == [["", ""], ["it is even"], ["the agent failed: KeyError: '0'"]]


def test_a_run_cannot_make_us_execute_its_own_files():
    make_run("r", ["x"], checks=[{"python": "r/evil.py:check"}])
    write("r/evil.py", "open('ran', 'w')")
    assert check("r").per_input[0].results[0].status == "unknown"
    assert not os.path.exists("ran")
