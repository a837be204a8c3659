"""`run` on this machine."""

import asyncio
import json
import os
import random
import subprocess
import time
from collections import Counter

from starlette.responses import JSONResponse

from benchmarks import inputs
from benchmarks.harness import AGENCY_EVAL, Row, at_most, measure, python
from tests.support.files import write, write_lines
from tests.support.web_agent import serving

BIG_TRACE = """
from agency_eval import statelog
def main(task):
    statelog.llm_call("m", "x" * 200_000, task)
"""


NEVER_THE_SAME = """
import time, uuid
def main(messages):
    time.sleep(0.01)
    return str(uuid.uuid4())
"""


def run(folder, agent, size, *flags):
    """Run from the agent's own folder, which is then the project."""
    suite = inputs.suite(folder / "suite.jsonl", size)
    command = [*AGENCY_EVAL, "run", "--agent", agent, "--inputs", suite, *flags]
    return measure([*command, "--runs-dir", folder / "runs"], cwd=agent.parent)


def rows(folder):
    instant = inputs.instant_agent(folder)
    start_up = measure(python("import agency_eval.statelog"), repeats=10).seconds
    ours = min(run(folder, instant, 500).seconds for _ in range(3))
    yield at_most("Run 500 instant inputs", ours, 500 * start_up, 0.2, "s", "a Python each")
    yield from in_a_large_project(folder, instant, start_up)
    importing = write(folder / "imports/agent.py", f"import openai\n{instant.read_text()}")
    start_up = measure(python("import openai"), repeats=5).seconds
    ours = run(folder, importing, 500).seconds
    yield at_most("… that import `openai`", ours, 500 * start_up, 0.15, "s", "an import each")
    yield over_http(folder)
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


def in_a_large_project(folder, instant, start_up):
    """100,000 tracked files and 5 GB, most of it in sparse files that git ignores."""
    large = write(folder / "large/agent.py", instant.read_text())
    for n in range(100_000):
        write(large.parent / f"part{n % 1000}/{n}.txt", f"{n % 100}\n" * 100)
    for n in range(50):
        os.truncate(write(large.parent / f"data/{n}.bin", ""), 100 * 2**20)
    write(large.parent / ".gitignore", "data/")
    committing = "git init -q && git add -A && git -c user.name=b -c user.email=b@b commit -qm all"
    subprocess.run(f"{committing} && git status -s", shell=True, cwd=large.parent, check=True)
    few, many = (min(run(folder, large, n).seconds for _ in range(3)) for n in (1, 501))
    what = "… each further one, in 100,000 files and 5 GB"
    yield at_most(what, 1000 * (many - few) / 500, 1000 * start_up, 0.2, "ms", "a Python")
    write(large, f"{instant.read_text()}\n")
    suite = write(folder / "one.json", [{"task": "t", "checks": [{"noErrors": True}]}])
    command = [*AGENCY_EVAL, "compare", "--agent", large, "--inputs", suite, "--baseline", "HEAD"]
    start = min(
        seconds_to_start([*command, "--runs-dir", folder / "runs"], large) for _ in range(3)
    )
    yield Row("… until a comparison there starts", f"{start:.1f} s", "", "3 s", start <= 3)


def seconds_to_start(command, agent):
    """Time a command until it says that its trials run, which is when the first one starts."""
    started = time.perf_counter()
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=agent.parent, **options) as job:
        next(line for line in job.stderr if line.startswith("Trials run in"))
        seconds = time.perf_counter() - started
        job.stderr.read()
    return seconds


def over_http(folder):
    async def endpoint(request):
        await request.body()
        await asyncio.sleep(0.2)
        return JSONResponse({"choices": [{"message": {"content": "hello"}}]})

    with serving(endpoint) as url:
        suite = inputs.suite(folder / "suite.jsonl", 2000)
        command = [*AGENCY_EVAL, "run", "--agent-url", url, "--inputs", suite, "-n", "100"]
        ours = measure(command, cwd=folder, repeats=3).seconds
    return at_most("Run 2,000 HTTP trials of 200 ms, `-n 100`", ours, 4, 1.25, "s", "ideal")


def kills(folder):
    """Kill a run of conversations, with two trials each, and compare the trials that survive."""
    chance, scratch = random.Random(0), folder / "scratch"
    agent = write(folder / "slow/agent.py", NEVER_THE_SAME)
    root, count = agent.parent / "runs/killed", 1500
    turns = [{"id": f"q{n}", "turns": [f"q{n}", "more"], "goal": "g"} for n in range(count)]
    command = [*AGENCY_EVAL, "run", "--agent", agent, "--run-id", "killed", "-n", "4"]
    command += ["--inputs", write_lines(folder / "talks.jsonl", turns), "--trials", "2"]
    options = {"cwd": agent.parent, "env": os.environ | {"TMPDIR": str(scratch)}}
    scratch.mkdir()
    finished = {}
    for _ in range(20):
        resume = ["--resume"] * root.exists()
        job = subprocess.Popen(command + resume, stdout=subprocess.DEVNULL, **options)
        time.sleep(chance.uniform(0.1, 1.5))
        job.kill()
        job.wait()
        finished = answers(root) | finished
    subprocess.run([*command, "--resume"], stdout=subprocess.DEVNULL, check=True, **options)
    final = answers(root)
    repeated = sum(final[path] != answer for path, answer in finished.items())
    whole = Counter(path.relative_to(root).parts[1] for path in final)
    lost, left = sum(2 - whole[item["id"]] for item in turns), len(os.listdir(scratch))
    measured = (
        f"{lost} lost; {repeated} of {len(finished):,} finished trials run again; "
        f"{left} working directories left"
    )
    what = "`kill -9` at 20 moments, then `--resume`"
    return Row(what, measured, "", "none", lost == repeated == left == 0)


def answers(root):
    """Read each finished trial's answer. An unreadable file ends the benchmark."""
    found = {path: json.loads(path.read_bytes()) for path in root.glob("**/[!.]*.json")}
    return {
        path: content["turns"][3]["content"]
        for path, content in found.items()
        if path.name == "eval-record.json"
    }
