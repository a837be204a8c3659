"""Suites with other names for their fields, in spreadsheets, and from runs."""

import unicodedata
import zipfile
from pathlib import Path

import openpyxl
import pytest

from agency_eval import AgencyEvalWarning, InputError, check, import_run, judge, run
from agency_eval.suites.inputs import _slug, digest
from agency_eval.suites.loading import load_suite
from tests.support.files import chat, make_run, record, write, write_lines
from tests.support.runs import output
from tests.support.server import section


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.csv", "Task ID,User Input,Expected Answer,Topic,level\n7,Peru?,Lima,geo,easy\n"),
        (
            "s.jsonl",
            '{"question_id": 7, "prompt": "Peru?", "ideal": "Lima", "tag": "geo", "level": "easy"}',
        ),
        ("s.yaml", "- {task_id: 7, Question: 'Peru?', answer: Lima, tags: [geo], level: easy}"),
        (
            "s.json",
            {
                "examples": [
                    {
                        "id": 7,
                        "query": "Peru?",
                        "groundTruth": "Lima",
                        "category": "geo",
                        "level": "easy",
                    }
                ]
            },
        ),
    ],
)
def test_the_usual_names_are_found_and_the_rest_is_metadata(name, content, capsys):
    (item,) = load_suite(write(name, content))
    assert [item.id, item.task, item.expected, item.tags] == ["7", "Peru?", "Lima", ["geo"]]
    assert item.metadata == {"level": "easy"}
    assert "agrees with the expected answer" in item.goal
    assert "as the expected answer." in capsys.readouterr().err


def test_two_candidates_are_an_error_that_a_flag_settles(cli):
    write("s.csv", "question,prompt,goal\nshort,long,g\n")
    args = ("run", "--agent-cmd", "echo {task}", "--inputs", "s.csv", "--run-id", "r")
    assert "could be the task. Choose one with --task-column" in cli(*args).stderr
    assert (
        "has no 'text', only question, prompt and goal"
        in cli(*args, "--task-column", "text").stderr
    )
    assert cli(*args, "--task-column", "Prompt").returncode == 0
    assert cli("run", "--resume", "r").returncode == 0
    assert load_suite(write("own.csv", "task,prompt,goal\nours,theirs,g\n"))[0].task == "ours"


@pytest.mark.parametrize(
    "command", [["check", "r"], ["score", "r"], ["judge", "r", "r"], ["rank", "r", "s"]]
)
def test_dotted_paths_work_wherever_a_suite_is_read(cli, server, command):
    row = {"inputs": {"q": "Peru?"}, "outputs": [{"a": "Peru?"}], "goal": "g"}
    write_lines("s.jsonl", [row | {"checks": [{"equalsExpected": True}]}])
    for run_id in "rs":
        run(agent_cmd="echo {task}", inputs="s.jsonl", task_column="inputs.q", run_id=run_id)
    flags = ("--inputs", "s.jsonl", "--task-column", "inputs.q", "--expected-column", "outputs.0.a")
    assert cli(*command, *flags).returncode == 0


@pytest.mark.parametrize(
    "key",
    [
        "file",
        "task_type",
        "expected_tools",
        "user_id",
        "input_tokens",
        "qid",
        "idx",
        "profiles",
        "returns",
    ],
)
@pytest.mark.filterwarnings("ignore::agency_eval.AgencyEvalWarning")
def test_a_name_of_the_users_own_is_no_typo(key):
    assert load_suite(write("s.json", {"inputs": [{"task": "t", key: "x"}]}))[0].metadata == {
        key: "x"
    }


@pytest.mark.parametrize(
    ("assertion", "passes", "fails"),
    [
        ("not-contains: Cusco", "Lima", "in Cusco"),
        ("icontains: LIMA", "It is lima.", "Cusco"),
        ("not-icontains: cusco", "Lima", "in\nCUSCO"),
        ("contains-all: a.b, c", "c\na.b", "c axb"),
        ("contains-any: x, y", "say y", "z"),
        ("starts-with: Li", "Lima", "In Lima"),
        ("regex: ^L.+a$", "Lima", "Limo"),
        ("is-json", "[1]", "one"),
        ("Note: Lima", "Note: Lima", "Lima"),
    ],
)
def test_promptfoos_assertions_are_checks(assertion, passes, fails):
    (item,) = load_suite(write("s.csv", f'prompt,__expected\nq,"{assertion}"\n'))
    assert check(record("a.json", passes), item.checks).passed
    assert not check(record("a.json", fails), item.checks).passed


def test_a_rubric_is_a_goal_and_a_kind_that_we_lack_is_named():
    write(
        "s.csv",
        "prompt,__expected1,__expected2,__expected3\n"
        "q,llm-rubric: Be kind,grade: Be brief,similar(0.8): Hi\n",
    )
    with pytest.warns(AgencyEvalWarning, match="promptfoo's similar has no check here"):
        (item,) = load_suite("s.csv")
    assert [item.goal, item.checks] == ["Be kind\nBe brief", []]


@pytest.mark.parametrize(
    ("expected", "passes", "fails"),
    [
        ("3.10", "3.10", "3.1"),
        ("3.5", 3.5, 3.6),
        ("|\n    Lima\n", "Lima", "Lima."),
        ("'TRUE'", True, False),
        ("'FALSE'", "false", "no"),
        ("café", unicodedata.normalize("NFD", "café"), "cafe"),
    ],
)
def test_an_expected_answer_is_compared_as_it_was_meant(expected, passes, fails):
    write(
        "s.yaml", f"- id: q0\n  task: t\n  checks: [equalsExpected: true]\n  expected: {expected}"
    )
    results = [
        check(make_run(name, [x], task="t"), inputs="s.yaml").passed
        for name, x in (("a", passes), ("b", fails))
    ]
    assert results == [True, False]


def test_a_quoted_cell_keeps_its_indent_and_pairs_with_yaml(model):
    write("s.yaml", "- goal: g\n  task: |2\n      if x:\n          y\n")
    write("r.csv", 'task,response\n"  if x:\n      y","    good"\n')
    run(agent_cmd="cat", agent_stdin="task", inputs="s.yaml", run_id="ran")
    import_run("r.csv", "runs/imported", goal="g")
    assert judge("ran", "imported", judge=model).per_input[0].inputs[1].response == "    good"


def test_an_id_that_was_made_from_the_exact_text_still_pairs(model):
    make_run("old", {_slug("Hi\n", digest("Hi\n", None)): "x"}, task="Hi\n", goal="g")
    run(
        agent_cmd="echo {task}",
        inputs=write("s.yaml", "- goal: g\n  task: |\n    Hi\n"),
        run_id="new",
    )
    assert judge("old", "new", judge=model).complete


def test_a_workbook_that_understates_its_size_keeps_its_formats():
    book = openpyxl.Workbook()
    for row in (["task", "expected"], [], ["t", 7], ["u"]):
        book.active.append(row)
    book.active["B3"].number_format = "000"
    book.save("whole.xlsx")
    with zipfile.ZipFile("whole.xlsx") as whole, zipfile.ZipFile("s.xlsx", "w") as changed:
        for name in whole.namelist():
            changed.writestr(name, whole.read(name).replace(b'ref="A1:B4"', b'ref="A1"'))
    assert [item.task for item in load_suite("s.xlsx")] == ["t", "u"]
    assert load_suite("s.xlsx")[0].expected == "007"


def test_a_workbook_is_read_as_it_is_shown():
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    for row in (
        ["Our tests"],
        [],
        ["ID", "Question", "Expected"],
        [1, "a, b\nc", True],
        [],
        [2.0, 42, 0.1 + 0.2],
    ):
        sheet.append(row)
    sheet["D3"], sheet["D4"] = "Topic", "both"
    sheet.merge_cells("D4:D6")
    book.save("s.xlsx")
    assert [item.tags for item in load_suite("s.xlsx")] == [["both"]] * 2
    found = [(item.id, item.task, item.expected) for item in load_suite("s.xlsx")]
    assert found == [("1", "a, b\nc", "TRUE"), ("2", "42", "0.3")]
    with pytest.raises(InputError, match="not a workbook that can be read"):
        load_suite(write("bad.xlsx", "text"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.txt", "task\tgoal\r\n東京\tg\r\n"),
        ("s.jsonl", '{"task": "東京"}\r\n'),
        ("s.json", '[{"task": "東京"}]'),
    ],
)
def test_utf_16_with_its_mark_is_read(name, text, encoding):
    Path(name).write_bytes(f"\ufeff{text}".encode(encoding))
    assert load_suite(name)[0].task == "東京"


@pytest.mark.filterwarnings("ignore::agency_eval.AgencyEvalWarning")
def test_last_months_traffic_is_replayed_from_its_run(model):
    rows = [{"id": "q0", "messages": chat("Hi", "bad", "Order 7", "bad"), "ok": True}]
    import_run(write_lines("log.jsonl", rows), "runs/old", score_columns=["ok"])
    write("agent.py", "def main(messages): return 'good ' + messages[-1]['content']")
    run("agent.py", "runs/old", goal="g", run_id="r")
    assert output() == "good Order 7"
    assert judge("old", "r", judge=model, inputs="runs/r").wins_b == 1


def test_a_run_brings_no_command_into_a_suite():
    write("r/inputs/a/input.json", {})
    write(
        "r/config.json",
        {"runId": "r", "inputs": [{"id": "a", "task": "t", "checks": [{"command": "x"}]}]},
    )
    with pytest.warns(AgencyEvalWarning, match="are left out"):
        assert load_suite("r")[0].checks == []


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("promptfooconfig.js", "module.exports = {}", "this kind of file"),
        ("trace.json", {"data": [{"traceID": "1", "spans": []}]}, "a Jaeger trace"),
        ("a.evalset.json", {"eval_set_id": "a", "eval_cases": [{}]}, "an ADK evalset"),
        ("data.parquet", "PAR1\x00\xff", "this kind of file"),
    ],
)
def test_what_is_not_read_is_refused_with_what_is(name, content, what):
    for read in (load_suite, lambda path: import_run(path, "r")):
        with pytest.raises(InputError, match=f"{what}.*Inspect's logs"):
            read(write(name, content))


@pytest.mark.parametrize(
    ("key", "complaint"), [("notContains", "is a check. Put it"), ("tasg", "Did you mean 'tags'")]
)
def test_a_misplaced_or_misspelt_key_of_ours_is_an_error(key, complaint):
    with pytest.raises(InputError, match=complaint):
        load_suite(write("s.json", {"inputs": [{"task": "t", "goal": "g", key: "x"}]}))


def test_numbers_stay_as_typed_under_any_of_the_names():
    (item,) = load_suite(
        write("s.yaml", "examples: [{ID: 1.10, Question: 2.10, Expected Answer: 3.10}]")
    )
    assert [item.id, item.task, item.expected] == ["1.10", "2.10", "3.10"]


def test_labels_have_the_same_names_and_flags(cli, server):
    write("l.csv", "Question,Prompt,Ground Truth,goal,A,B,Label\nPeru?,other,Lima,g,good,bad,A\n")
    assert "--task-column" in cli("calibrate", "l.csv").stderr
    assert cli("calibrate", "l.csv", "--task-column", "question").returncode == 0
    assert [section(server.calls[0].user, x) for x in ("Task", "Expected answer")] == [
        "Peru?",
        "Lima",
    ]


@pytest.mark.parametrize(
    ("number", "code", "shown"),
    [
        (3.1, "0.00", "3.10"),
        (7, "000", "007"),
        (-2, "0.0", "-2.0"),
        (0.15, "0%", "15%"),
        (1, "0.00%", "100.00%"),
        (0.00004, "0.00", "0.00004"),
        (1200, "#,##0", "1200"),
        ("text", "0.00", "text"),
    ],
)
def test_a_number_keeps_the_zeros_of_its_format_and_all_its_digits(number, code, shown):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Cases")
    sheet["Z2"], sheet["AA2"], sheet["Z3"], sheet["AA3"] = "task", "expected", "t", number
    sheet["AA3"].number_format = sheet["AC9"].number_format = code
    book.save("s.xlsx")
    assert load_suite("s.xlsx")[0].expected == shown


def test_a_run_is_a_suite_by_its_id(model):
    write("old.csv", "task,response,goal\nHi,bad,g\n")
    import_run("old.csv", "kept/old")
    run(agent_cmd="echo good {task}", inputs="old", run_id="new", runs_dir="kept")
    assert judge("old", "new", judge=model, inputs="old", runs_dir="kept").wins_b == 1
    assert import_run("old.csv", "kept/again", inputs="old").input_count == 1


def test_chats_as_a_suite_keep_their_system_message():
    messages = [{"role": "system", "content": "Order 7 is late."}, *chat("Where is it?", "Late.")]
    (item,) = load_suite(write_lines("chats.jsonl", [{"messages": messages}]))
    assert item.task[0] == messages[0]
