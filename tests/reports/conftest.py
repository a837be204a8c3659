import pytest

from agency_eval import judge
from tests.support.files import make_run, record, write

NASTY = (
    '</script><img src=x onerror="window.hacked=1"> @team '
    "![i](http://example.com/i.png) a|b\n\x1b[2J\x00 <!--cards-->"
)


@pytest.fixture
def verdict(model):
    """A suite verdict, also in v.json, with users' markup in every place that takes text."""
    outputs = [(f"bad answer {n}", f"good answer {n}") for n in range(120)]
    make_run(
        "a",
        {
            "nasty": NASTY,
            "crash": "x",
            "lost": "good one",
            **{f"q{n}": pair[0] for n, pair in enumerate(outputs)},
        },
    )
    make_run(
        "b",
        {
            "nasty": "y",
            "crash": RuntimeError(NASTY),
            "lost": "bad one",
            **{f"q{n}": pair[1] for n, pair in enumerate(outputs)},
        },
    )
    for side in "ab":
        write(
            f"{side}/inputs/nasty/input.json",
            {"id": NASTY, "task": NASTY, "goal": NASTY, "checks": [{"contains": "script"}]},
        )
        write(f"{side}/summary.json", {"inputs": []})
    events = [
        {"kind": "llm", "tMs": 40, "durationMs": 40, "model": "house-model"},
        {"kind": "tool_start", "tMs": 41, "tool": "search", "spanId": "s", "argsPreview": NASTY},
    ]
    record("b/inputs/lost/agent/eval-record.json", "bad one", events=events, durationMs=90)
    return judge("a", "b", judge=model, out="v.json", fail_if="worse")
