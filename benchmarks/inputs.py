"""Seeded logs, suites and runs of any size."""

import json
import random

from tests.support.files import make_run, write, write_lines

_WORDS = [
    "the",
    "a",
    "order",
    "refund",
    "parcel",
    "arrives",
    "Monday",
    "sorry",
    "café",
    "policy",
    "we",
    "you",
    "can",
    "will",
    "see",
    "détail",
]


def prose(characters, seed):
    return " ".join(random.Random(seed).choices(_WORDS, k=characters // 4))[:characters]


def _line(kind, number, **data):
    stamp = f"2026-01-01T00:00:{number // 1000 % 60:02}.{number % 1000:03}Z"
    event = {"format_version": 1, "trace_id": "t", "project_id": "p", "span_id": f"s{number // 2}"}
    event |= {
        "parent_span_id": None,
        "data": {"type": kind, **data, "threadId": "0", "timestamp": stamp},
    }
    return json.dumps(event, separators=(",", ":"), ensure_ascii=False) + "\n"


def growing_log(path, megabytes):
    """Conversations of 150 turns, in which each LLM call repeats the history so far."""
    turns = [{"role": ("user", "assistant")[n % 2], "content": prose(400, n)} for n in range(300)]
    usage = {"inputTokens": 100, "outputTokens": 20}
    lines = [
        _line(
            "promptCompletion",
            n,
            messages=turns[: n + 1],
            completion={"output": "ok"},
            model="m",
            usage=usage,
        ).encode()
        for n in range(0, 300, 2)
    ]
    with open(path, "wb") as file:
        while file.tell() < megabytes * 1e6:
            file.writelines(line for line in lines if file.tell() < megabytes * 1e6)
    return path


def small_events_log(path, events):
    with open(path, "w", encoding="utf-8") as file:
        for n in range(events):
            file.write(
                _line(
                    ("toolCallStart", "toolCall")[n % 2], n, toolName="add", args={"n": n}, output=n
                )
            )
        file.write(_line("evalOutputRecorded", events, value="done"))
    return path


def suite(path, size):
    return write_lines(
        path, [{"id": f"q{n}", "task": f"task {n}", "goal": "g"} for n in range(size)]
    )


def instant_agent(folder):
    return write(folder / "instant/agent.py", "def main(task): return task")


def sleepy_agent(folder):
    return write(
        folder / "sleepy/agent.py", "import time\ndef main(task): return time.sleep(1) or task"
    )


def responses(size, characters, every):
    """Each response is different, and one in `every` says "good"."""
    texts = [prose(characters, f"{every} {n}") for n in range(100)]
    return [f"{'bad' if n % every else 'good'} {every} {n} {texts[n % 100]}" for n in range(size)]


def run_pair(folder, size, characters=200):
    return [
        make_run(folder / f"{name}{size}", responses(size, characters, every))
        for name, every in (("a", 3), ("b", 2))
    ]
