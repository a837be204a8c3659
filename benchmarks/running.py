"""`run` on this machine."""

import json
import random
import subprocess
import time
from collections import Counter

from benchmarks import inputs
from benchmarks.harness import AGENCY_EVAL, Row, at_most, measure, python
from tests.support.files import write

BIG_TRACE = """
from agency_eval import statelog
def main(task):
    statelog.llm_call("m", "x" * 200_000, task)
"""


def run(folder, agent, size, *flags):
    suite = inputs.suite(folder / "suite.jsonl", size)
    return measure([*AGENCY_EVAL, "run", "--agent", agent, "--inputs", suite, *flags], cwd=folder)


def rows(folder):
    instant = inputs.instant_agent(folder)
    start_up = measure(python("import agency_eval.statelog"), repeats=10).seconds
    ours = min(run(folder, instant, 500).seconds for _ in range(3))
    yield at_most("Run 500 instant inputs", ours, 500 * start_up, 0.25, "s", "a Python each")
    ours = run(folder, inputs.sleepy_agent(folder), 200, "-n", "50").seconds
    yield at_most("Run 200 inputs of 1 s, `-n 50`", ours, 4, 1.5, "s", "ideal")
    some, many = run(folder, instant, 1000), run(folder, instant, 10_000)
    yield at_most("Run 10,000 inputs", many.seconds, some.seconds, 11, "s", "1,000")
    yield Row(
        "… its largest process",
        f"{many.peak_mb:.0f} MB",
        f"1,000: {some.peak_mb:.0f} MB",
        "200 MB",
        many.peak_mb < 200,
    )
    heavy = run(folder, write(folder / "big/agent.py", BIG_TRACE), 5000, "-n", "2")
    yield Row(
        "Run 5,000 inputs with 200 KB traces", f"{heavy.seconds:.1f} s, {heavy.peak_mb:.0f} MB"
    )
    yield kills(folder)


def kills(folder):
    log, root, chance = folder / "starts.log", folder / "runs/killed", random.Random(0)
    body = f"open({str(log)!r}, 'a').write(task + '\\n'); time.sleep(0.02); return task"
    agent = write(folder / "slow/agent.py", f"import time\ndef main(task): {body}")
    command = [
        *AGENCY_EVAL,
        "run",
        "--agent",
        agent,
        "--inputs",
        inputs.suite(folder / "suite.jsonl", 3000),
        "--run-id",
        "killed",
        "-n",
        "4",
    ]
    log.touch()
    finished = {}
    for _ in range(20):
        job = subprocess.Popen(
            command + ["--resume"] * root.exists(), cwd=folder, stdout=subprocess.DEVNULL
        )
        time.sleep(chance.uniform(0.1, 1.5))
        job.kill()
        job.wait()
        starts = Counter(log.read_text().splitlines())
        for path in root.glob("**/[!.]*.json"):
            content = json.loads(path.read_bytes())  # An unreadable file ends the benchmark.
            if path.name == "eval-record.json":
                task = content["evalOutputs"][0]["value"]
                finished.setdefault(task, starts[task] or 1)
    subprocess.run([*command, "--resume"], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    starts = Counter(log.read_text().splitlines())
    repeated = sum(starts[task] > count for task, count in finished.items())
    lost = 3000 - json.loads((root / "summary.json").read_bytes())["okCount"]
    measured = f"{lost} lost; {repeated} of {len(finished):,} finished inputs run again"
    return Row(
        "`kill -9` at 20 moments, then `--resume`", measured, "", "none", lost == repeated == 0
    )
