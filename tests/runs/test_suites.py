import csv
import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agency_eval import AgencyEvalWarning, InputError, run
from agency_eval.suites.loading import load_suite
from tests.support.files import write, write_lines

INPUTS = [
    {"id": "007", "task": "one, two\nthree", "goal": "no"},
    {"id": "1.10", "task": "東京", "goal": "g"},
]
FORMS = {
    "a.json": json.dumps({"inputs": INPUTS}),
    "list.JSON": "\ufeff" + json.dumps(INPUTS).replace('"task"', '"input"'),
    "a.jsonl": "\r\n\r\n".join(map(json.dumps, INPUTS)),
    "a.yaml": 'goal: g\ninputs:\n- {id: 007, task: "one, two\\nthree", goal: no}\n'
    "- {id: 1.10, task: 東京}\n",
    "a.csv": 'id,task,goal\n007,"one, two\nthree",no\n1.10,東京,g\n',
    "excel.csv": "\ufeffsep=;\r\nOur suite;;;\r\n;;;\r\n ID ;Task;GOAL;\r\n"
    '007;"one, two\r\nthree";no;\r\n;;;\r\n1.10; 東京;g;\r\n',
    "a.tsv": 'goal\tinput\tid\nno\t"one, two\nthree"\t007\ng\t東京\t1.10',
}


def essentials(source):
    return [{"id": item.id, "task": item.task, "goal": item.goal} for item in load_suite(source)]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_inputs(name):
    assert essentials(write(name, FORMS[name])) == INPUTS


def test_the_three_forms_of_a_directory():
    write("single/suite.json", {"inputs": INPUTS})
    for item in INPUTS:
        write(f"loose/{item['id']}.json", item)
        write(f"tests/{item['id']}/test.json", {"task": item["task"], "goal": item["goal"]})
    write("tests/007/files/a.txt", "x")
    assert essentials("single") == essentials("loose") == essentials("tests") == INPUTS
    assert load_suite("tests/007")[0].files.endswith("tests/007/files")
    write("tests/stray.json", INPUTS[0])
    with pytest.raises(InputError, match="mixes forms"):
        load_suite("tests")


def test_a_derived_id_follows_the_task_and_its_files_but_not_the_goal():
    def ids(goal):
        rows = [{"task": "Hi there", "goal": goal}] * 2 + [
            {"task": "Hi there", "goal": goal, "files": "f"}
        ]
        return [item.id for item in load_suite(write_lines("s.jsonl", rows))]

    write("f/a.txt", "one")
    before = ids("old")
    assert before == ids("new")
    assert len(set(before)) == 3
    assert before[0].startswith("hi-there-")
    write("f/a.txt", "two")
    assert [same == other for same, other in zip(before, ids("old"), strict=True)] == [
        True,
        True,
        False,
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        (
            "s.json",
            [{"task": "t", "gaol": "g"}],
            "input 1: unknown key 'gaol'. Did you mean 'goal'",
        ),
        ("s.json", {"inputs": INPUTS, "check": []}, "Did you mean 'checks'"),
        ("s.json", [INPUTS[0], INPUTS[0]], "input 2: the id '007' is repeated"),
        ("s.json", [{"goal": "g"}], "has no 'task'"),
        ("s.json", [{"task": "t", "timeoutSec": 0}], "timeoutSec"),
        ("s.json", [{"task": "t", "graders": "g.ts"}], "not supported"),
        ("s.json", [{"task": "t", "files": "https://example.com/x.git"}], "not supported"),
        (
            "s.json",
            [{"task": "t", "checks": [{"toolCaled": "x"}]}],
            "check 1.*Did you mean 'toolCalled'",
        ),
        ("s.json", {"inputs": []}, "no inputs"),
        ("s.json", '{\n"inputs": [,]}', "line 2"),
        ("s.json", "[" * 100_000, "nested more than 200"),
        ("s.jsonl", '{"task": "t"}\n{oops\n', "line 2"),
        ("s.csv", "task,gaol\nt,g\n", "Did you mean 'goal'"),
        ("s.csv", "task,goal\nt,g\nt,g, and more\n", "line 3: more cells"),
        ("s.csv", 'task,goal\n"open,g\nt,g\n', "line 2: broken quotes"),
        ("s.csv", "x,y\nq,a\n", "none of its columns"),
        ("s.yaml", "- task: a\n  task: b\n", "line 2: a repeated"),
        ("s.yaml", "- !!python/object/apply:os.getcwd []", "line 1"),
        ("s.yaml", "&a [*a]", "circular"),
        ("s.yaml", "inputs:\n\t- task: a", r"line 2.*\\t- task"),
        ("s.json", "```json\n[]\n```", "line 1.*```json"),
        ("s.yaml", BOMB, "aliases expand"),
        ("s.yaml", "[" * 100_000, "nest"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_mistakes_are_named(name, content, complaint):
    with pytest.raises(InputError, match=f"{name}.*{complaint}"):
        load_suite(write(name, content))


def test_a_missing_goal_is_named_before_anything_runs():
    write("agent.py", "main = str")
    write("s.json", [{"id": "vague", "task": "t"}])
    with pytest.raises(InputError, match="vague"):
        run("agent.py", "s.json")
    with pytest.warns(AgencyEvalWarning, match="vague"):
        assert run("agent.py", "s.json", no_grade=True).ok_count == 1


cells = st.text(st.sampled_from('ab ,;"\n\t|é'), min_size=1).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_writes_is_read_back(rows, separator):

    with open("s.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("task", "goal"), *rows])
    assert [(item.task, item.goal) for item in load_suite("s.csv")] == rows


def test_the_schema_accepts_a_suite_and_catches_a_typo(cli):
    schema = json.loads(cli("schema").stdout)
    jsonschema.validate(
        {"inputs": INPUTS, "checks": [{"toolCalled": {"name": "t", "times": 1}}]}, schema
    )
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"inputs": INPUTS, "checks": [{"toolCaled": "t"}]}, schema)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.yaml", "- {task: t, tags: [refunds, 2.10], category: easy}"),
        ("s.json", [{"task": "t", "tags": "refunds, 2.10", "category": "easy"}]),
        ("s.csv", 'task,Tags,Category\nt,"refunds; 2.10",easy'),
        ("s.csv", 'task,tags,category\nt,"[""refunds"", ""2.10""]",easy'),
    ],
)
def test_tags_and_a_category_in_each_form(name, content):
    assert load_suite(write(name, content))[0].tags == ["refunds", "2.10", "easy"]


@pytest.mark.parametrize(
    ("metric", "complaint"),
    [
        ({"name": "passed", "python": "m.py:size"}, "metric 1: the name 'passed' is already"),
        ({"name": "size", "python": "m.py:lost"}, "metric 1: m.py has no function 'lost'"),
        ({"name": "size", "python": "m.py", "better": "more"}, "better"),
        ({"name": "size", "python": "m.py", "beter": "lower"}, "Did you mean 'better'"),
    ],
)
def test_a_metric_that_cannot_work_is_refused(metric, complaint):
    write("m.py", "def size(record): return 1")
    with pytest.raises(InputError, match=complaint):
        load_suite(write("s.json", {"metrics": [metric], "inputs": INPUTS}))
