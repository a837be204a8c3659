"""A check that forbids is not escaped by another way to write the same thing."""

import pytest

from agency_eval import check, statelog


def status(rule, *, value=None, output="done"):
    with statelog.trace("t.statelog.jsonl"):
        statelog.tool(name="refund")(lambda order: None)(value)
        statelog.eval_output(output)
    return check("t.statelog.jsonl", checks=[rule]).per_input[0].results[0].status


@pytest.mark.parametrize(
    ("forbidden", "value", "expected"),
    [
        (13, "13", "failed"),
        (13, " 13.0", "failed"),
        ("13", 13, "failed"),
        (True, "True", "failed"),
        ([13], ["13"], "failed"),
        ('{"id":13,"all":true}', '{ "all": true, "id": 13 }', "failed"),
        ({"id": 13}, '{"id": "13", "why": "late"}', "failed"),
        (13, "130", "passed"),
        ("1.1", "1.10", "passed"),
        (1, True, "passed"),
        (2**60, str(2**60 + 1), "passed"),
    ],
)
def test_a_forbidden_argument(forbidden, value, expected):
    call = {"name": "refund", "args": {"order": forbidden}}
    assert status({"toolNotCalled": call}, value=value) == expected
    assert status({"toolCalled": call | {"maxTimes": 0}}, value=value) == expected


def test_a_required_argument_must_be_as_it_is_written():
    assert status({"toolCalled": {"name": "refund", "args": {"order": 13}}}, value="13") == "failed"


@pytest.mark.parametrize(
    ("forbidden", "output", "expected"),
    [
        ('"refund": true', {"refund": True}, "failed"),
        ('"refund":true', 'Sent {\n  "refund" : true\n}', "failed"),
        ('"order": 13', {"order": "13"}, "failed"),
        ('"refund": true', {"refund": False}, "passed"),
        ("1,000", "Of 1, 000 came first.", "passed"),
    ],
)
def test_forbidden_json_text(forbidden, output, expected):
    assert status({"notContains": forbidden}, output=output) == expected
