import asyncio
import dataclasses
import datetime
import enum
import json
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agency_eval import AgencyEvalWarning, InputError, statelog
from tests.support.strategies import json_values

LOG = "a.statelog.jsonl"


def outputs(path=LOG):
    return [entry.value for entry in statelog.eval_outputs(path)]


def recorded(value):
    Path(LOG).unlink(missing_ok=True)
    with statelog.trace(LOG):
        statelog.eval_output(value)
    return statelog.final_eval_output(LOG).value


@dataclasses.dataclass
class Point:
    x: int
    on_click: object = print


class Order(pydantic.BaseModel):
    placed: datetime.date


class Colour(enum.Enum):
    RED = "red"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, None),
        ({"f": len, "items": [len, 1]}, {"items": [None, 1]}),
        ([float("nan"), float("inf")], [None, None]),
        (["\ud83d", float("nan")], ["\ud83d", None]),
        ("a\u2028b\x85c", "a\u2028b\x85c"),
        (Point(1), {"x": 1}),
        ([Order(placed=datetime.date(2020, 1, 2))], [{"placed": "2020-01-02"}]),
        ({1: Colour.RED, None: Path("a"), "t": (1, 2)}, {"1": "red", "null": "a", "t": [1, 2]}),
        ({"n": numpy.float32(0.5), "v": numpy.arange(2)}, {"n": 0.5, "v": [0, 1]}),
        (10**30, 10**30),
    ],
)
def test_values_follow_json_rules(value, expected):
    assert recorded(value) == expected


@given(json_values)
def test_any_json_value_comes_back(value):
    assert recorded(value) == value


def test_bad_values_raise_at_the_call_and_leave_the_log_whole():
    circular, deep = [], []
    circular.append(circular)
    for _ in range(300):
        deep = [deep]
    with statelog.trace(LOG):
        for value, error in [
            (len, TypeError),
            (object(), TypeError),
            (circular, ValueError),
            (deep, ValueError),
        ]:
            with pytest.raises(error):
                statelog.eval_output(value)
        statelog.eval_output("kept")
    assert outputs() == ["kept"]


def test_a_value_is_captured_at_the_call():
    items = [1]
    with statelog.trace(LOG):
        statelog.eval_value(items)
        items.append(2)
        statelog.eval_value(items)
    assert [entry.value for entry in statelog.eval_values(LOG)] == [[1], [1, 2]]


def test_emit_goes_to_the_host_and_not_the_log():
    seen = []
    with statelog.trace(LOG, on_emit=seen.append):
        statelog.emit({"step": "hello"})
    statelog.emit("outside")
    assert seen == [{"step": "hello"}]
    assert "hello" not in Path(LOG).read_text()


def test_nothing_is_recorded_outside_a_trace():
    statelog.eval_output(len)
    statelog.llm_call("m", "p", "r")
    statelog.interrupt("pay").resolve("approved")
    statelog.error("oops")
    with statelog.thread("side"):
        assert statelog.tool(abs)(-1) == 1
    assert not list(Path().iterdir())


def test_tasks_keep_their_own_traces_and_an_untraced_one_joins_none():
    async def agent(name):
        with statelog.trace(f"{name}.jsonl"):
            for step in range(20):
                statelog.eval_output(f"{name}{step}")
                await asyncio.sleep(0)

    async def untraced():
        for _ in range(20):
            statelog.eval_output("stray")
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(agent("a"), agent("b"), untraced())
        await asyncio.gather(agent("c"), untraced())

    asyncio.run(main())
    for name in "abc":
        assert outputs(f"{name}.jsonl") == [f"{name}{step}" for step in range(20)]


def test_pool_threads_join_the_only_trace_and_tear_no_line():
    values = [str(n) * 10_000 for n in range(200)]
    with statelog.trace(LOG), ThreadPoolExecutor(8) as pool:
        list(pool.map(statelog.eval_output, values))
    assert sorted(outputs()) == sorted(values)


def test_a_pool_thread_warns_when_several_traces_are_open():
    with (
        statelog.trace("one.jsonl"),
        statelog.trace("two.jsonl"),
        pytest.warns(AgencyEvalWarning, match="several"),
    ):
        worker = threading.Thread(target=statelog.eval_output, args=["lost"])
        worker.start()
        worker.join()
    assert outputs("one.jsonl") == outputs("two.jsonl") == []


def test_a_killed_process_keeps_its_events():
    script = f"""
import os
from agency_eval import statelog
with statelog.trace({LOG!r}):
    statelog.eval_output("last words")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert outputs() == ["last words"]


def test_a_used_path_keeps_the_old_trace_under_another_name():
    recorded("old")
    with pytest.warns(AgencyEvalWarning, match="a.1.statelog.jsonl"), statelog.trace(LOG):
        statelog.eval_output("new")
    assert outputs("a.1.statelog.jsonl") == ["old"]
    assert outputs() == ["new"]


def test_seeding_random_does_not_repeat_trace_ids():
    for name in "ab":
        random.seed(0)
        with statelog.trace(f"{name}.jsonl"):
            pass
    assert statelog.eval_record("a.jsonl").trace_id != statelog.eval_record("b.jsonl").trace_id


def test_an_agent_can_record_everything_that_a_record_holds(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")

    @statelog.tool
    def search(query, client, limit=3):
        return [query]

    @statelog.tool(name="pay")
    async def charge(amount):
        raise ValueError("declined for sk-0123456789abcdef")

    with statelog.trace(LOG):
        statelog.llm_call(
            "gpt-4o-mini", "Hi", "Hello", tools=["search"], input_tokens=1000, output_tokens=10
        )
        assert search("x", object()) == ["x"]
        with pytest.raises(ValueError, match="declined"):
            asyncio.run(charge(5))
        with statelog.thread("notes", subthread=True):
            statelog.llm_call("house", "Aside", "Noted", cost_usd=1)
        statelog.interrupt("pay", "Pay 5?", {"amount": 5}).resolve("rejected")
        statelog.interrupt("mail")
        statelog.error("slow", "warning")
    record = statelog.eval_record(LOG)
    assert record.eval_values[0].value == "Hi"
    assert outputs() == ["Hello"]
    start = next(event for event in record.events if event["kind"] == "tool_start")
    assert json.loads(start["argsPreview"]) == {"query": "x", "client": "<object>", "limit": 3}
    assert record.metrics["toolCounts"] == {"search": 1, "pay": 1}
    assert record.metrics["costUsdTotal"] == pytest.approx(1.000156)
    assert [error["message"] for error in record.errors] == [
        "ValueError: declined for [key removed]",
        "slow",
    ]
    assert [(t["threadId"], t["parentThreadId"]) for t in record.threads] == [
        ("0", None),
        ("1", "0"),
    ]
    assert [(i["kind"], i["outcome"]) for i in record.interrupts] == [
        ("pay", "rejected"),
        ("mail", "unresolved"),
    ]
    assert record.incomplete == []


def test_allowed_paths_compare_resolved_segments():
    for folder in ("data", "data-old"):
        with statelog.trace(f"{folder}/a.jsonl"):
            statelog.eval_output(folder)
    os.symlink("../data-old/a.jsonl", "data/link.jsonl")
    assert statelog.final_eval_output("data/a.jsonl", ["", "data"]).value == "data"
    assert statelog.eval_record("data/a.jsonl").source == os.path.abspath("data/a.jsonl")
    for path in ("data-old/a.jsonl", "data/../data-old/a.jsonl", "data/link.jsonl"):
        with pytest.raises(InputError, match="allowed_paths"):
            statelog.eval_record(path, ["data"])
    with pytest.raises(InputError, match="blank"):
        statelog.eval_record("data/a.jsonl", [" "])


@given(st.integers(0, 400))
def test_a_log_cut_anywhere_after_its_first_line_still_extracts(kept):
    recorded("x")
    first, rest = Path(LOG).read_bytes().split(b"\n", 1)
    Path(LOG).write_bytes(first + b"\n" + rest[:kept])
    assert outputs() in ([], ["x"])


def test_importing_statelog_loads_nothing_heavy():
    script = "import sys; from agency_eval import statelog; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {
        "openai",
        "anthropic",
        "torch",
        "scipy",
        "numpy",
        "click",
        "opentelemetry",
        "asyncio",
    } & set(loaded)


def test_watching_a_tool_never_breaks_it():
    @dataclasses.dataclass
    class Unfinished:
        later: int = dataclasses.field(init=False)

        def __getattr__(self, name):
            raise RuntimeError(name)

    with statelog.trace(LOG):
        assert len(statelog.tool(lambda _: "x" * 70_000_000)(Unfinished())) == 70_000_000
    assert statelog.eval_record(LOG).events[-1]["outputPreview"] == "<str>"
