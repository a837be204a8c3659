"""`check` on a large run."""

from benchmarks.harness import AGENCY_EVAL, at_most, measure, python
from benchmarks.running import run
from tests.support.files import write

AGENT = """
from agency_eval import statelog
search = statelog.tool(name="search")(lambda query: ["New Delhi"])
def main(task):
    asked = [{"name": "search", "arguments": {"query": task}}]
    statelog.llm_call("m", task, None, tool_calls=asked, cost_usd=0.001)
    search(task)
    statelog.llm_call("m", task, "New Delhi", cost_usd=0.001)
    return "New Delhi"
"""
LOAD_ALL = """
import json, os, sys
for folder in os.scandir(sys.argv[1]):
    for name in ("input.json", "agent/eval-record.json"):
        with open(f"{folder.path}/{name}") as file: json.load(file)
    if sys.argv[2] == "True":
        with open(f"{folder.path}/agent/statelog.jsonl") as file:
            [json.loads(line) for line in file]
"""


def rows(folder):
    run(folder, write(folder / "bot/agent.py", AGENT), 10_000, "-n", "2", "--run-id", "r")
    checks = [{"contains": "Delhi"}, {"toolCalled": "search"}, {"maxCostUsd": 0.01}]
    for reads_traces in (False, True):
        file = write(folder / "checks.json", checks + [{"toolNotCalled": "delete"}] * reads_traces)
        ours = measure([*AGENCY_EVAL, "check", folder / "runs/r", "--checks", file], repeats=3)
        bare = measure(python(LOAD_ALL, folder / "runs/r/inputs", reads_traces), repeats=3)
        what = f"Check 10,000 inputs, from their {'traces' if reads_traces else 'records'}"
        yield at_most(what, ours.seconds, bare.seconds, 3, "s", "`json.load`")
