import os
from pathlib import Path

import pytest

from agency_eval import InputError, check, import_run, judge
from tests.support.files import read, record, write, write_lines


def records(run="r"):
    rows = read(f"{run}/summary.json")["inputs"]
    return [read(Path(run, row["evalRecordPath"])) for row in rows]


def test_two_spreadsheets_become_a_verdict_in_three_commands(cli, server):
    write("old.csv", "Question,Answer\nOne?,bad\nTwo?,bad\n")
    write("new.csv", "\ufeffResults;\r\nquestion;answer\r\nTwo?;good\r\n;\r\nOne?;\r\n")
    for name in ("old", "new"):
        done = cli(
            "import",
            f"{name}.csv",
            "--out",
            name,
            "--goal",
            "g",
            "--task-column",
            "question",
            "--response-column",
            "answer",
        )
        assert done.stdout == f"Imported 2 inputs into {name}\n"
    assert "preferred B on 1 input and A on 0, with 1 tie" in cli("judge", "old", "new").stdout
    assert [
        item["inputs"][1]["response"] for item in read("old.vs.new.verdict.json")["perInput"]
    ] == ["", "good"]


def test_a_suite_supplies_ids_goals_and_checks(model):
    write(
        "suite.json",
        [
            {
                "id": "x",
                "task": "One?",
                "goal": "today",
                "checks": [{"equals": 0}, {"maxDurationMs": 9}],
            }
        ],
    )
    import_run(write_lines("a.jsonl", [{"task": "One?", "response": 0}]), "a", inputs="suite.json")
    import_run(write("b.csv", "id,response\nx,good\n"), "b", inputs="suite.json")
    item = judge("a", "b", judge=model).per_input[0]
    assert item.input_id == "x"
    assert item.goal == "today"
    assert item.winner == "B"
    assert [result.status for result in check("a").per_input[0].results] == ["passed", "unknown"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("id,task,response\n1,a,b\n1,c,d\n", "line 3: the id '1' is repeated"),
        ("task,reply\na,b\n", "--response-column"),
        ("text,response\na,b\n", "--task-column"),
        ("task,response\n", "holds no results"),
        ("task,response\na,b\ncut short\n", "line 3: has no 'response'"),
    ],
)
def test_a_bad_table_leaves_nothing_behind(content, complaint):
    with pytest.raises(InputError, match=complaint):
        import_run(write("t.csv", content), "r", goal="g")
    assert os.listdir() == ["t.csv"]


def span(span_id, parent, start, end, status=0, **attributes):
    pairs = [
        {
            "key": f"gen_ai.{key.replace('__', '.')}",
            "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)},
        }
        for key, value in attributes.items()
    ]
    times = {"startTimeUnixNano": str(start * 10**9), "endTimeUnixNano": end * 10**9}
    return {
        "traceId": "t",
        "spanId": span_id,
        "parentSpanId": parent,
        "attributes": pairs,
        "status": {"code": status},
        **times,
    }


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


SPANS = [
    span("1", "", 1, 9, operation__name="invoke_agent", usage__input_tokens=7),
    span("2", "1", 1, 2, status=2, operation__name="execute_tool", tool__name="search"),
    span(
        "3",
        "1",
        3,
        8,
        operation__name="chat",
        usage__input_tokens=7,
        prompt__0__role="user",
        prompt__0__content="Hi",
    ),
    span("4", "3", 3, 8, request__model="m", usage__input_tokens=7, completion__0__content="Hello"),
]


def test_nested_and_repeated_spans_count_once():
    import_run(write_lines("t.json", [export(*SPANS[2:]), export(*SPANS)]), "r", goal="g")
    (stored,) = records()
    assert stored["evalValues"][0]["value"] == "Hi"
    assert stored["evalOutputs"][0]["value"] == "Hello"
    assert stored["durationMs"] == 8000
    metrics = stored["metrics"]
    assert metrics["llmCalls"] == 1
    assert metrics["tokensInTotal"] == 7
    assert metrics["toolCounts"] == {"search": 1}
    assert len(stored["errors"]) == 1


@pytest.mark.parametrize(
    ("name", "task", "answer", "tools", "figures"),
    [
        (
            "genai_legacy_kagent",
            "list all helm releases",
            "There are two Helm",
            {"helm_list_releases": 1},
            (2, 4648, 129),
        ),
        (
            "genai_pydantic_ai",
            "Seattle",
            "The current weather in Seattle",
            {"get_weather": 1},
            (2, 1251, 78),
        ),
        (
            "genai_openai_agents",
            "AMZN",
            "",
            {
                "ask_research_specialist": 1,
                "lookup_stock_price": 1,
                "ask_math_specialist": 1,
                "multiply_numbers": 2,
            },
            (8, 1870, 253),
        ),
        (
            "openinference_openai_agents",
            "What is 42 multiplied",
            "The result of",
            {"ask_math_specialist": 1, "multiply_numbers": 1, "divide_numbers": 2},
            (5, 1228, 194),
        ),
        (
            "openinference_langchain_rag",
            "what was meta's revenue",
            "Meta Platforms Inc.'s revenue",
            {},
            (1, 629, 19),
        ),
    ],
)
def test_other_tools_traces(shared, name, task, answer, tools, figures):
    import_run(shared / f"data/traces/{name}.otlp.json", "r", goal="g")
    (stored,) = records()
    metrics = stored["metrics"]
    assert task in stored["evalValues"][0]["value"][:120]
    assert stored["evalOutputs"][0]["value"].startswith(answer)
    assert (
        metrics["toolCounts"],
        metrics["llmCalls"],
        metrics["tokensInTotal"],
        metrics["tokensOutTotal"],
    ) == (tools, *figures)


def test_transcripts(shared):
    import_run(shared / "data/traces/openai_chat_tool_calls.jsonl", "r", goal="g")
    assert [(r["metrics"]["toolEnds"], len(r["evalOutputs"])) for r in records()] == [
        (2, 1),
        (1, 1),
        (0, 1),
        (1, 1),
    ]
    with pytest.warns(UserWarning, match="no response text"):
        import_run(shared / "data/traces/openai_chat_function_call.jsonl", "old", goal="g")
    called = {"name": "get_last_nday_stock_price", "args": {"symbol": "AMZN"}, "times": 1}
    assert check("old", [{"toolCalled": called}]).per_input[0].results[0].status == "passed"


def test_extra_rows_for_one_task_of_a_suite_keep_its_goal():
    suite = write("s.json", [{"task": "t", "goal": "today"}])
    import_run(write("t.csv", "task,response\nt,a\nt,b\nt,c\n"), "r", inputs=suite)
    stored = read("r/config.json")["inputs"]
    assert len({item["id"] for item in stored}) == 3
    assert {item["goal"] for item in stored} == {"today"}


@pytest.mark.parametrize("column", ["trial", "Epoch"])
@pytest.mark.parametrize("has_ids", [True, False])
def test_a_trial_column_gives_trials_in_the_order_of_its_labels(model, column, has_ids):
    rows = [("One?", 10, "c"), ("Two?", 0, "x"), ("One?", 0, "a"), ("One?", 9, "b")]
    table = [
        {"task": task, column: label, "response": response, "category": "geo"}
        | ({"id": task[:3]} if has_ids else {})
        for task, label, response in rows
    ]
    summary = import_run(write_lines("t.jsonl", table), "r", goal="g")
    assert summary.input_count == 2
    assert summary.trial_count == 4
    verdict = judge("r", "r", judge=model)
    one = verdict.per_input[0]
    assert [(pair.trial, pair.inputs[0].response) for pair in one.trials] == list(
        enumerate("abc", 1)
    )
    assert verdict.complete
    assert [(tagged.tag, tagged.inputs) for tagged in verdict.by_tag] == [("geo", 2)]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (
            "id,trial,task,response\n1,1,a,b\n1,1,a,d\n",
            "line 3: the id '1' with the trial '1' is rep",
        ),
        ("id,trial,task,response\n1,1,a,b\n1,2,c,d\n", "line 3: the id '1' has another task"),
    ],
)
def test_trials_that_clash_are_refused(content, complaint):
    with pytest.raises(InputError, match=complaint):
        import_run(write("t.csv", content), "r", goal="g")


def test_an_import_of_the_first_release_still_has_no_durations():
    record("a.json", "x", warnings=["the source gave no times, so every duration is 0."])
    assert check("a.json", [{"maxDurationMs": 5}]).per_input[0].results[0].status == "unknown"
