"""What an agent, or a test session, pays for having the package."""

import json
import subprocess
import sys

from agency_eval import statelog
from benchmarks.harness import Row, at_most, best_seconds, measure, python

EVENTS = 50_000
PLUGIN_IMPORT = """
import time, pytest
started = time.perf_counter()
import agency_eval.pytest_plugin
print(time.perf_counter() - started)
"""


def rows(folder):
    value = {"answer": "The capital of India is New Delhi.", "sources": [1, 2]}
    with statelog.trace(folder / "a.jsonl"):
        ours = best_seconds(lambda: [statelog.eval_output(value) for _ in range(EVENTS)])
    event = json.loads((folder / "a.jsonl").read_text().splitlines()[5])
    with open(folder / "b.jsonl", "w") as file:
        bare = best_seconds(
            lambda: [(file.write(json.dumps(event) + "\n"), file.flush()) for _ in range(EVENTS)]
        )
    yield at_most(
        "Recording an event",
        ours / EVENTS * 1e6,
        bare / EVENTS * 1e6,
        1.5,
        "µs",
        "dumps, write, flush",
    )

    ours, bare = (
        measure(python(code), repeats=20).seconds * 1000
        for code in ("from agency_eval import statelog", "import msgspec")
    )
    yield at_most("`from agency_eval import statelog`", ours, bare, 1.5, "ms", "`import msgspec`")

    plugin = (
        min(float(subprocess.check_output([sys.executable, "-c", PLUGIN_IMPORT])) for _ in range(3))
        * 1000
    )
    yield Row("Loading the pytest plugin", f"{plugin:.1f} ms", "", "20 ms", plugin < 20)
