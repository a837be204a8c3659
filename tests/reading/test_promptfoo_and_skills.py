"""promptfoo's tables and configs, and skills' evals, as suites."""

import csv
import io
import json
import random
from pathlib import Path

import pytest

from agency_eval import AgencyEvalWarning, InputError, check, import_run
from agency_eval.suites.forms import suite_paths
from agency_eval.suites.loading import load_suite
from tests.support.files import record, write


def table(assertion, **variables):
    row = {"prompt": "q", **variables, "__expected": assertion}
    text = io.StringIO()
    csv.writer(text).writerows([row, row.values()])
    return write("s.csv", text.getvalue())


def passes(item, output):
    return check(record("a.json", output), item.checks).passed


@pytest.mark.parametrize(
    ("assertion", "good", "bad"),
    [
        ("not-contains: {{password}}", "No.", "It is a,b."),
        ("not-icontains:{{ password | upper }}", "No.", "It is a,b."),
        ("{{password}}", "a,b", "{{password}}"),
        ("contains-any: {{password}}, c", "a,b", "a"),
        ('contains-any: "1,000","secret"', "1,000", "1 and 000"),
        ('not-contains-any: "1,000", "say ""no"""', "1", 'I say "no"'),
        ("contains-any: red, blue,", "blue", "green"),
        ("contains-all: ,red,, blue", "blue, red", "blue"),
        ("regex: (?<year>\\d{4})", "2020", "20"),
        ("is-json: {required: [a]}", '{"a": 1}', "{}"),
        ("file://answer.txt", "Lima", "file://answer.txt"),
        ("well-known: Lima", "well-known: Lima", "Lima"),
    ],
)
def test_a_cell_means_what_it_does_to_promptfoo(assertion, good, bad):
    write("answer.txt", "Lima\n")
    (item,) = load_suite(table(assertion, password="a,b"))
    assert [passes(item, good), passes(item, bad)] == [True, False]


def test_a_variable_may_have_one_of_the_usual_names_in_any_case():
    (item,) = load_suite(table("not-contains: {{Answer}}", Answer="Lima"))
    assert [passes(item, "No."), passes(item, "Lima")] == [True, False]


def test_any_texts_survive_being_quoted_in_a_list():
    rng = random.Random(0)
    for _ in range(30):
        texts = ["".join(rng.choices('ab", \\', k=5)) + "x" for _ in range(3)]
        (item,) = load_suite(table("contains-all: " + ", ".join(map(json.dumps, texts))))
        assert passes(item, "|".join(texts))
        assert not passes(item, "|".join(texts).replace(texts[1], ""))


@pytest.mark.parametrize(
    "assertion",
    [
        "not-is-json",
        "is-refusal",
        "fn: output.length",
        "file://grade.py:main",
        "trajectory:tool-used:search",
        "contains: {{ env.HOME }}",
        "contains: {% if a %}b{% endif %}",
        "regex: \\p{L}",
    ],
)
def test_what_has_no_check_is_named(assertion):
    with pytest.warns(AgencyEvalWarning, match="promptfoo's .* is not applied"):
        assert load_suite(table(assertion))[0].checks == []


@pytest.mark.parametrize(
    ("assertion", "problem"),
    [
        ("not-contains: {{pasword}}", "needs the variable 'pasword'"),
        ("icontains: {{blank}}", "has an empty value"),
        ("contains-any: ,", "has an empty value"),
        ('contains-any: "a', "broken quotes"),
        ("file://gone.txt", "names no file"),
    ],
)
def test_an_assertion_that_could_not_fail_is_refused(assertion, problem):
    with pytest.raises(InputError, match=f"s.csv, line 2: .*{problem}"):
        load_suite(table(assertion, blank=""))


def test_a_variable_is_read_from_a_file_but_not_from_outside(monkeypatch):
    write("private.txt", "Mine")
    write("project/q.txt", "Where is {{city}}?\n")
    monkeypatch.chdir("project")
    assert load_suite(table("x", prompt="file://q.txt", city="Lima"))[0].task == "Where is Lima?"
    with pytest.raises(InputError, match="outside the project"):
        load_suite(table("x", prompt="file://../private.txt"))


CONFIG = """
prompts: ["Answer in {{ language }}: {{question}}"]
providers: [echo]
assertionTemplates:
  polite: {type: llm-rubric, value: "Is polite in {{language}}"}
defaultTest:
  vars: {language: English}
  assert: [{type: not-contains, value: sorry}]
tests:
  - vars: {question: "Peru?", answer: Lima, language: [French, Dutch]}
    metadata: {category: geo}
    assert:
      - $ref: "#/assertionTemplates/polite"
      - {type: assert-set, assert: [{type: contains, value: "{{answer}}"}]}
      - {type: contains, value: never, weight: 0}
  - file://more/*.csv
scenarios:
  - config: [{vars: {language: Thai}}]
    tests: [{vars: {question: "Laos?"}, options: {disableDefaultAsserts: true}}]
"""


def test_a_config_has_its_defaults_files_choices_and_scenarios():
    write("evals/more/a.csv", "question,__expected\nMali?,contains: Bamako\n")
    inputs = load_suite(write("evals/promptfooconfig.yaml", CONFIG))
    assert [item.task for item in inputs] == [
        {"language": "French", "question": "Peru?"},
        {"language": "Dutch", "question": "Peru?"},
        {"language": "English", "question": "Mali?"},
        {"language": "Thai", "question": "Laos?"},
    ]
    assert [[each.label for each in item.checks] for item in inputs[1:]] == [
        ['notContains "sorry"', 'contains "Lima"'],
        ['notContains "sorry"', 'contains "Bamako"'],
        [],
    ]
    assert [inputs[1].goal, inputs[1].tags] == ["Is polite in Dutch", ["geo"]]
    assert Path("evals/more/a.csv") in suite_paths(Path("evals/promptfooconfig.yaml"))
    assert load_suite("evals/promptfooconfig.yaml", {"task": "vars.question"})[0].task == "Peru?"
    with pytest.raises(InputError, match="is a suite, and holds no results"):
        import_run("evals/promptfooconfig.yaml", "r")


@pytest.mark.parametrize("name", ["tests.yaml", "tests.jsonl"])
def test_a_file_of_tests_is_a_suite(name):
    test = {"vars": {"n": 2}, "assert": [{"type": "equals", "value": 4}]}
    (item,) = load_suite(write(name, json.dumps([test] if name.endswith("yaml") else test)))
    assert [item.task, passes(item, "4"), passes(item, "5")] == ["2", True, False]


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"threshold": 0.5}, "threshold"),
        ({"options": {"transform": "output.trim()"}}, "transform is not applied"),
        ({"vars": {"a": "1", "b": "2"}}, "'a' is in an assertion, and the agent is given it"),
    ],
)
def test_what_changes_a_tests_meaning_is_named(more, said):
    test = {"vars": {"a": "1"}, "assert": [{"type": "contains", "value": "{{a}}"}]} | more
    with pytest.warns(AgencyEvalWarning, match=said):
        load_suite(write("c.json", {"prompts": ["p.py:make"], "tests": [test]}))


@pytest.mark.parametrize("tests", ["file://make.py:tests", "huggingface://datasets/a/b"])
def test_tests_from_code_or_a_service_are_refused(tests):
    with pytest.raises(InputError, match="is code or a service"):
        load_suite(write("c.json", {"prompts": ["p"], "tests": tests}))


def test_a_skills_evals():
    write("skill/evals/files/sales.csv", "a,b")
    first = {"id": 1, "prompt": "Chart it.", "expected_output": "A bar chart."}
    first |= {"files": ["evals/files/sales.csv", "gone.csv"], "expectations": ["It has a title"]}
    second = {"id": 2, "prompt": "Hi", "files": [], "assertions": [{"text": "It is brief"}]}
    write("skill/evals/evals.json", {"skill_name": "charts", "evals": [first, second]})
    with pytest.warns(AgencyEvalWarning, match="the skill lacks gone.csv"):
        one, two = load_suite("skill/evals/evals.json")
    assert one.task == "Chart it.\n\nInput files: skill/evals/files/sales.csv"
    assert [one.id, one.goal, one.checks[0].meets] == ["1", "A bar chart.", "It has a title"]
    assert [two.task, two.checks[0].meets] == ["Hi", "It is brief"]


@pytest.mark.parametrize("name", ["expected_tool_use", "expectedToolCalls", "expected_behavior"])
def test_any_other_tools_expectation_is_named(name):
    rows = [{"query": "Roll", "reference": "4", name: [{"tool_name": "roll"}]}]
    with pytest.warns(AgencyEvalWarning, match=f"'{name}' are not applied"):
        load_suite(write("roll.test.json", rows))
