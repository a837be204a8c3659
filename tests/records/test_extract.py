import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agency_eval import InputError, extract
from tests.support.files import read, write, write_lines

LOG = "a.statelog.jsonl"


def event(kind, span=None, **data):
    return {
        "trace_id": "t",
        "span_id": span,
        "data": {"type": kind, "timestamp": "2026-01-01T00:00:00.000Z", **data},
    }


def completion(prompt, output, thread="0", **more):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": prompt},
        {"role": "user", "content": "later"},
    ]
    return event(
        "promptCompletion",
        messages=messages,
        completion={"output": output, **more},
        threadId=thread,
    )


def ends(*events):
    record = extract(write_lines(LOG, events))
    return [
        [entry.value for entry in entries] for entries in (record.eval_values, record.eval_outputs)
    ]


TOP = event("threadCreated", threadId="0")


def test_fallbacks_prefer_the_top_thread():
    calls = (
        completion("aside", "x", "1"),
        completion([{"text": "a"}, {"text": "sk"}], "answer"),
        completion("y", "z", "1"),
    )
    assert ends(TOP, *calls) == [["ask"], ["answer"]]
    assert len(extract(LOG).warnings) == 2


def test_a_return_value_beats_the_last_completion():
    assert ends(TOP, completion("q", "raw"), event("agentEnd", result="shown")) == [
        ["q"],
        ["shown"],
    ]


def test_a_completion_that_asks_for_a_tool_is_no_output():
    assert ends(
        TOP, completion("q", "first"), completion("q", "wait", toolCalls=[{"name": "t"}])
    ) == [["q"], []]


def test_a_trace_without_threads_is_one_thread():
    assert ends(completion("q", "one", None), completion("r", "two", None)) == [["q"], ["two"]]


def test_a_failed_tool_ends_and_counts():
    events = (
        event("toolCallStart", "s", toolName="constructor"),
        event("error", "s", errorType="toolError", message="no"),
    )
    record = extract(write_lines(LOG, events))
    assert record.events[-1]["kind"] == "tool_end"
    assert record.events[-1]["error"] == "no"
    assert record.metrics["toolCounts"] == {"constructor": 1}
    assert record.incomplete == []


def test_previews_are_javascript_json_cut_at_code_points():
    args = {"b": [2.0, 1e-7, 1e-5, 1e21], "1": "🚲🚲🚲"}
    write_lines(LOG, [event("toolCallStart", args=args)])
    assert extract(LOG).events[0]["argsPreview"] == '{"1":"🚲🚲🚲","b":[2,1e-7,0.00001,1e+21]}'
    assert extract(LOG, preview_chars=8).events[0]["argsPreview"] == '{"1":"🚲…'


@given(text=st.text(min_size=100, max_size=200), limit=st.integers(40, 90))
def test_a_capped_value_fits_the_cap(monkeypatch, text, limit):
    monkeypatch.setenv("STATELOG_EVAL_MAX_VALUE_BYTES", str(limit))
    output = extract(write_lines(LOG, [event("evalOutputRecorded", value=text)])).eval_outputs[0]
    assert output.truncated
    assert limit - 6 < len(json.dumps(output.value, ensure_ascii=False).encode()) <= limit
    assert text.startswith(output.value.rpartition("…[truncated")[0])


def test_a_log_as_windows_saves_it():
    line = json.dumps(event("evalOutputRecorded", value="x"))
    assert len(extract(write(LOG, f"\ufeff{line}\r\n\r\n  {line}\r\n")).eval_outputs) == 2


@pytest.mark.parametrize(
    "bad",
    [
        "{oops",
        "[1]",
        '{"trace_id":"t"}',
        '{"data":' + "[" * 100_000,
        json.dumps(event("evalOutputRecorded", value="@")).replace('"@"', "[" * 300 + "]" * 300),
    ],
    ids=range(5),
)
def test_a_bad_line_is_named(bad):
    good = json.dumps(TOP)
    with pytest.raises(InputError, match=f"{LOG}, line 3"):
        extract(write(LOG, f"{good}\n\n{bad}\n{good}\n"))


def test_an_endless_line_is_refused():
    with pytest.raises(InputError, match="line 1: longer than 64 MB"):
        extract("/dev/zero")


def test_the_command_writes_beside_the_log(cli):
    write_lines(
        LOG,
        [TOP, *[event("toolCallStart")] * 450, event("evalOutputRecorded", value="\ud83d\u2028")],
    )
    done = cli("extract", LOG)
    assert done.returncode == 0
    assert (
        done.stdout == "Wrote eval record to a.eval.json (450 events, 1 threads, 450 incomplete)\n"
    )
    cli("extract", LOG, "--compact", "-o", "b.json")
    assert read("a.eval.json") == read("b.json")
    assert read("b.json")["evalOutputs"] == [{"value": "\ud83d\u2028", "threadId": None, "tMs": 0}]
    assert b"\n" not in Path("b.json").read_bytes()


def test_a_trace_without_output_is_written_and_exits_1(cli):
    done = cli("extract", write_lines(LOG, [TOP]))
    assert done.returncode == 1
    assert "no gradable output" in done.stderr
    assert read("a.eval.json")["evalOutputs"] == []


@pytest.mark.parametrize(
    "args",
    [
        ["nothing.jsonl"],
        [LOG, "-o", LOG],
        [LOG, "-o", "no/such.json"],
        [LOG, "-o", "."],
        [LOG, "--preview-chars", "x"],
    ],
)
def test_bad_usage_exits_2_and_harms_nothing(cli, args):
    before = write_lines(LOG, [TOP]).read_bytes()
    done = cli("extract", *args)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert Path(LOG).read_bytes() == before
