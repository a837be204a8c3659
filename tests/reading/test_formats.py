"""Files that are not what they seem: other formats, wrong suffixes, and cells with no value."""

import json
import zipfile

import openpyxl
import pytest

from agency_eval import InputError, import_run
from agency_eval.suites.loading import load_suite
from tests.support.files import write

ROWS = [{"task": task, "goal": "g", "response": "r"} for task in "ab"]
READERS = [lambda path: len(load_suite(path)), lambda path: import_run(path, "r").input_count]


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("name", ["log.jsonl", "log.json"])
@pytest.mark.parametrize(
    ("first", "said"),
    [
        ({"type": "summary", "summary": "Hi", "leafUuid": "1"}, "a Claude Code log, which"),
        ({"type": "user", "sessionId": "1", "message": {}}, "a Claude Code log, which"),
        ({"timestamp": "1", "type": "session_meta", "payload": {"id": "1"}}, "a Codex log, which"),
        ({"level": "info", "text": "Hi"}, "only level and text.*this format"),
    ],
)
def test_a_format_that_is_not_read_is_said_to_be(read, name, first, said):
    with pytest.raises(InputError, match=f"{said} is not read.*Inspect's logs"):
        read(write(name, lines(first, first)))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", lines(*ROWS)),
        ("a.jsonl", json.dumps(ROWS)),
        ("a.jsonl", json.dumps(ROWS, indent=1)),
    ],
)
def test_json_and_json_lines_may_have_each_others_suffix(read, name, content):
    assert read(write(name, content)) == 2


def workbook(cell, saved=None):
    """Write a sheet whose last row has only `cell`, with the XML of its `saved` value."""
    book = openpyxl.Workbook()
    for row in (["task", "goal", "response"], ["a", "g", "r"], [cell]):
        book.active.append(row)
    book.create_sheet("Sums").append(["=1/0", "#DIV/0!"])
    book.save("raw.xlsx")
    with zipfile.ZipFile("raw.xlsx") as raw, zipfile.ZipFile("s.xlsx", "w") as copy:
        for name in raw.namelist():
            part = raw.read(name)
            if saved is not None and name.endswith("sheet1.xml"):
                start, _, rest = part.partition(b'<c r="A3"')
                new = f'<c r="A3" t="str"><f>A2</f><v>{saved}</v></c>'.encode()
                part = start + new + rest.partition(b"</c>")[2]
            copy.writestr(name, part)
    return "s.xlsx"


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("cell", "problem"),
    [("=A2", "the formula in A3 has no saved value"), ("#N/A", "the cell A3 holds the error #N/A")],
)
def test_a_cell_with_no_value_is_named(read, cell, problem):
    with pytest.raises(InputError, match=f"s.xlsx, sheet 'Sheet': {problem}"):
        read(workbook(cell))


@pytest.mark.parametrize(("saved", "tasks"), [("b", ["a", "b"]), ("", ["a"])])
def test_a_formula_is_read_as_its_saved_value(saved, tasks):
    assert [item.task for item in load_suite(workbook("=A2", saved))] == tasks
