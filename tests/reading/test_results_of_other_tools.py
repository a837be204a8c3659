"""Each service's messages, the data of a row, and Inspect's and promptfoo's results."""

import json
import sys
from pathlib import Path

import pytest

from agency_eval import AgencyEvalWarning, InputError, check, import_run, judge
from agency_eval.runs.reading import Run
from tests.support.files import write, write_lines

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

pytestmark = pytest.mark.filterwarnings("ignore::agency_eval.AgencyEvalWarning")
ONE, TWO = {"city": "Lima"}, {"city": "Oslo"}


def trials(source, **options):
    import_run(source, "r", **options)
    return [trial for input_id in Run("r").inputs for trial in Run("r").trials(input_id)]


def said(role, *parts):
    return {"role": role, "content": list(parts)}


def text(words):
    return {"type": "text", "text": words}


# In each, it thinks, calls one tool twice at once, has the second call fail, and answers.
FORMS = {
    "OpenAI": {
        "messages": [
            {"role": "user", "content": "Weather?"},
            {
                "role": "assistant",
                "reasoning_content": "Hm.",
                "tool_calls": [
                    {"function": {"name": "look", "arguments": json.dumps(ONE)}},
                    {"type": "custom", "custom": {"name": "look", "input": json.dumps(TWO)}},
                ],
            },
            {"role": "tool", "content": "sunny"},
            {"role": "tool", "content": "down", "is_error": True},
        ],
        "response": {"choices": [{"message": {"role": "assistant", "content": "Sunny."}}]},
    },
    "Responses": {
        "input": "Weather?",
        "output": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
            {"type": "function_call", "call_id": "1", "name": "look", "arguments": json.dumps(ONE)},
            {"type": "function_call_output", "call_id": "1", "output": "sunny"},
            {
                "type": "mcp_call",
                "id": "2",
                "name": "look",
                "arguments": json.dumps(TWO),
                "error": "down",
                "output": None,
            },
            said("assistant", {"type": "output_text", "text": "Sunny."}) | {"type": "message"},
        ],
    },
    "Anthropic": {
        "messages": [
            said("user", text("Weather?")),
            said(
                "assistant",
                *(
                    {"type": "tool_use", "id": x["city"], "name": "look", "input": x}
                    for x in (ONE, TWO)
                ),
            ),
            said(
                "user",
                {"type": "tool_result", "tool_use_id": "Lima", "content": [text("sunny")]},
                {"type": "tool_result", "tool_use_id": "Oslo", "content": "down", "is_error": True},
            ),
            said("assistant", {"type": "thinking", "thinking": "Hm."}, text("Sun"), text("ny.")),
        ]
    },
    "Bedrock": {
        "messages": [
            said("user", {"text": "Weather?"}),
            said(
                "assistant",
                *(
                    {"toolUse": {"toolUseId": x["city"], "name": "look", "input": x}}
                    for x in (ONE, TWO)
                ),
            ),
            said(
                "user",
                {"toolResult": {"toolUseId": "Lima", "content": [{"text": "sunny"}]}},
                {
                    "toolResult": {
                        "toolUseId": "Oslo",
                        "content": [{"text": "down"}],
                        "status": "error",
                    }
                },
            ),
        ],
        "output": {
            "message": said(
                "assistant",
                {"reasoningContent": {"reasoningText": {"text": "Hm."}}},
                {"text": "Sunny."},
            )
        },
    },
    "Gemini": {
        "contents": [
            {"parts": [{"text": "Weather?"}]},
            {
                "role": "model",
                "parts": [{"functionCall": {"name": "look", "args": x}} for x in (ONE, TWO)],
            },
            {
                "role": "user",
                "parts": [
                    {"functionResponse": {"name": "look", "response": x}}
                    for x in ("sunny", {"error": "down"})
                ],
            },
            {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "Sunny."}]},
        ]
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_services_messages_read_alike(form):
    (trial,) = trials(write_lines("chat.jsonl", [FORMS[form]]))
    transcript = trial.transcript
    assert [transcript.task, transcript.response, transcript.turns] == ["Weather?", "Sunny.", []]
    calls = [(call.name, call.args, call.state) for call in transcript.tool_calls]
    assert calls == [("look", ONE, "succeeded"), ("look", TWO, "failed")]
    assert transcript.tool_calls[0].result == "sunny"


@pytest.mark.parametrize(
    ("last", "response"),
    [
        ({"content": None, "refusal": "I can't."}, "I can't."),
        ({"content": [{"type": "refusal", "refusal": "I can't."}]}, "I can't."),
        ({"content": "__REDACTED__"}, None),
    ],
)
def test_an_earlier_turn_never_stands_in_for_the_last(last, response):
    messages = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    (trial,) = trials(write("chat.json", {"messages": [*messages, {"role": "assistant", **last}]}))
    assert trial.transcript.response == response


def test_a_part_that_is_not_known_is_marked_and_named():
    messages = [said("user", text("See "), {"type": "hologram"}), said("assistant", text("Nice."))]
    with pytest.warns(AgencyEvalWarning, match="'hologram' can't be read"):
        (trial,) = trials(write("chat.json", {"messages": messages}))
    assert trial.transcript.task == "See [hologram]"


def test_a_row_keeps_its_data():
    write(
        "r.csv",
        "id;Prompt;Answer;Cost (USD);Total Tokens;latency_s;tools_called;Error;Grade;Correct;by\n"
        "1;a;x;$0,25;1.200;1,5;search, open;;0.5;TRUE;me\n"
        "2;b;y;0.5;900;2;;none;70%;false;\n"
        "3;c;;;;;;Timeout;;;\n",
    )
    first, second, third = trials("r.csv", score_columns=["grade", "correct"])
    found = first.transcript
    assert [found.task, found.cost_usd, found.tokens, found.duration_ms] == ["a", 0.25, 1200, 1500]
    assert [call.name for call in found.tool_calls] == ["search", "open"]
    assert [second.status, third.status, third.error] == ["ok", "failed", "Timeout"]
    assert Run("r").inputs["1"].input.metadata["by"] == "me"
    assert check("r", [{"toolNotCalled": "open"}]).per_input[1].results[-1].status == "passed"
    means = {found.name: found.b for found in judge("r", "r").measures}
    assert [means["passed"], means["grade"], means["costUsd"]] == pytest.approx([1 / 3, 0.6, 0.375])


@pytest.mark.parametrize(
    ("content", "options", "complaint"),
    [
        ("question,answer,output\na,b,c\n", {}, "could be the response.*--response-column"),
        ("question,reply\na,b\n", {}, "has no 'response', only question and reply"),
        ("id,task,response,cost\n1,a,b,2\nTotal,,,2\n", {}, "line 3: has neither a task nor"),
        ("x,y\na,b\n", {}, "it starts 'x,y'.*--task-column"),
        (
            "task,response,s\na,b,so-so\n",
            {"score_columns": ["s"]},
            "line 2: the score s is 'so-so'",
        ),
        ("task,response\na,b\n", {"score_columns": ["s"]}, "has no 's'.*--score-column"),
    ],
)
def test_a_table_that_is_unclear_is_refused(content, options, complaint):
    with pytest.raises(InputError, match=complaint):
        import_run(write("r.csv", content), "r", **options)
    assert [path.name for path in Path().iterdir()] == ["r.csv"]


def test_a_folder_of_files_is_one_run_and_a_system_column_makes_several(cli):
    write("logs/a.csv", "task,response,model\na,1,small\na,2,large\n")
    write("logs/later/b.jsonl", '{"task": "b", "response": "3", "model": "small"}')
    write("logs/README.md", "")
    done = cli("import", "logs", "--out", "runs/r", "--system-column", "model", "--goal", "g")
    assert (
        done.stdout
        == "Imported 2 inputs into runs/r-1 (small)\nImported 1 input into runs/r-2 (large)\n"
    )
    assert "skipped README.md" in done.stderr


def sample(number, epoch, value):
    answer = {"role": "assistant", "content": "attachment://long"}
    call = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "1", "function": "look", "arguments": ONE}],
    }
    result = {"role": "tool", "tool_call_id": "1", "content": "", "error": {"message": "down"}}
    return {
        "id": number,
        "epoch": epoch,
        "input": f"q{number}",
        "target": "x",
        "messages": [
            {"role": "user", "content": f"Think, then answer: q{number}"},
            call,
            result,
            answer,
        ],
        "output": {"choices": [{"message": answer}]},
        "scores": {
            "match": {"value": value},
            "f1": {"value": {"mean": float("nan") if number == 0 else 0.5}},
        },
        "model_usage": {
            "openai/gpt-4o": {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
        },
        "attachments": {"long": 'the answer, "score": NaN, whole'},
    }


def inspect_log(name, value):
    samples = [sample(number, epoch, value) for epoch in (2, 1) for number in range(40)]
    if name.endswith(".json"):
        return write(
            name,
            json.dumps(
                {"version": 2, "status": "success", "eval": {}, "samples": samples}, indent=2
            ),
        )
    Path(name).parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(name, "w", zipfile.ZIP_ZSTANDARD) as archive:
        for each in samples:
            archive.writestr(f"samples/{each['id']}_epoch_{each['epoch']}.json", json.dumps(each))
    return name


def test_two_inspect_logs_get_a_paired_test_with_no_judge():
    inspect_log("logs/1.json", "C")
    inspect_log("logs/2.eval", "I")
    assert len(import_run("logs", "r").others) == 1
    verdict = judge("r-1", "r-2", fail_if="worse")
    assert verdict.decision.text.startswith("B is worse: it passes 0% of trials, against 100%")
    assert {found.name: found.b for found in verdict.measures}["f1.mean"] == 0.5
    for run in map(Run, ("r-1", "r-2")):
        found = run.trial("3", 2).transcript
        assert [found.task, found.response] == ["q3", 'the answer, "score": NaN, whole']
        assert [found.tool_calls[0].args, found.tool_calls[0].error] == [ONE, "down"]
        assert found.cost_usd == pytest.approx(0.0035)


@pytest.mark.parametrize("name", ["log.json", "log.eval"])
def test_a_log_that_is_cut_short_is_refused(name):
    Path(name).write_bytes(Path(inspect_log(name, "C")).read_bytes()[:9000])
    with pytest.raises(InputError, match="not a whole Inspect log"):
        import_run(name, "r")
    assert not Path("r").exists()


def test_promptfoos_repeats_errors_and_failed_assertions():
    def result(question, **fields):
        asked = {"vars": {"q": question}, "prompt": {"label": "p"}, "provider": {"id": "m"}}
        return asked | {"success": False, "response": {"output": "x"}, "latencyMs": 9} | fields

    results = [
        result("a", success=True),
        result("a", error="Expected y", gradingResult={"pass": False}),
        result("b", error="API down", response=None, failureReason=2),
    ]
    found = trials(write("out.json", {"results": {"version": 3, "results": results}}))
    assert [(trial.status, trial.error) for trial in found] == [
        ("ok", None),
        ("ok", None),
        ("failed", "API down"),
    ]
    assert [item.pass_rate for item in check("r").per_input[:1]] == [0.5]


@pytest.mark.parametrize("cell", ["1500.5", "1,500.5", "1.500,5", "1 500,5", "1500,5"])
def test_a_number_is_read_as_people_write_it(cell):
    (trial,) = trials(write("r.csv", f'task,response,cost\na,b,"{cell}"\n'))
    assert trial.transcript.cost_usd == 1500.5


ASKED = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]


@pytest.mark.parametrize(
    ("row", "error"),
    [
        ({"request": {"messages": ASKED}, "response": {"error": {"message": "limit"}}}, "limit"),
        ({"contents": ASKED, "response": {"candidates": [{"finishReason": "SAFETY"}]}}, "SAFETY"),
        ({"custom_id": "a", "id": "b", "response": {"status_code": 429, "body": {}}}, "HTTP 429"),
        ({"task_id": 1, "reward": 0, "info": {"error": "boom"}, "traj": []}, "boom"),
        *(({"task": "a", "response": "b", "error": x}, None) for x in ("[]", "NA", "0.0", {})),
    ],
)
def test_a_services_failure_is_a_failed_trial(row, error):
    (trial,) = trials(write_lines("r.jsonl", [row]))
    assert trial.error == error
    assert (trial.transcript.response is None) == bool(error)


@pytest.mark.parametrize(
    "fields",
    [
        {"tools_called": "['refund']"},
        {"tools_called": "look|refund"},
        {"tool_calls": [{"tool": "refund", "tool_input": {}}]},
        {"messages": ASKED, "tool_calls": [{"name": "refund"}]},
        {"conversations": [{"from": "function_call", "value": '{"name": "refund"}'}]},
        {"messages": [said("assistant", {"type": "tool-call", "toolName": "refund"})]},
        {"messages": [{"type": "ai", "data": {"content": "", "tool_calls": [{"name": "refund"}]}}]},
    ],
)
def test_a_call_counts_however_it_is_written(fields):
    (trial,) = trials(write_lines("r.jsonl", [{"id": 1, "output": None} | fields]))
    assert trial.transcript.tool_calls[-1].name == "refund"


@pytest.mark.parametrize("mark", [{"error": "declined"}, {"status": "error"}])
def test_a_listed_call_may_have_failed(mark):
    row = {"input": "q", "output": "a", "tool_calls": [{"name": "refund"} | mark]}
    assert trials(write_lines("r.jsonl", [row]))[0].transcript.tool_calls[0].state == "failed"


@pytest.mark.parametrize(
    ("row", "task", "response"),
    [
        ({"task": "Sum up", "conversation": ASKED, "response": {"a": 1}}, "Sum up", '{"a":1}'),
        ({"input": ASKED[:1], "output": 42}, "Hi", "42"),
        ({"input": [{"from": "LHR"}], "response": "a"}, '[{"from":"LHR"}]', "a"),
        ({"instruction": "Translate", "input": "Hola", "output": "Hi"}, "Translate\n\nHola", "Hi"),
        ({"input": None, "question": "q", "response": None, "output": "a"}, "q", "a"),
    ],
)
def test_a_rows_own_task_and_response_are_kept(row, task, response):
    found = trials(write_lines("r.jsonl", [row]))[0].transcript
    assert [found.task, found.response] == [task, response]


@pytest.mark.parametrize("apart", ["cacheWriteInputTokens", "thoughtsTokenCount"])
def test_tokens_that_a_service_counts_apart_are_added(apart):
    row = {"task": "a", "response": "b", "usage": {"inputTokens": 10, "outputTokens": 5, apart: 99}}
    assert trials(write_lines("r.jsonl", [row]))[0].transcript.tokens == 114


def test_an_inspect_log_with_its_keys_sorted_keeps_its_scores():
    log = json.loads(Path(inspect_log("log.json", "C")).read_text())
    assert trials(write("log.json", json.dumps(log, sort_keys=True)))[
        0
    ].transcript.record.reported.scores["match"]
