"""Every command and its Python function, on a small input, a usual one, and ten times that.

Each input has two trials of three tool calls, and two trials run at a time. The baseline is a bare
Python that parses the JSON in the same input files.
"""

import shutil

from agency_eval import import_run
from benchmarks import inputs
from benchmarks.harness import AGENCY_EVAL, Row, at_most, measure, python
from tests.support.files import chat, write, write_lines
from tests.support.server import Server

SIZES = (10, 200, 2000)
PARSE = """
import json, pathlib, sys
for path in map(pathlib.Path, sys.argv[1:]):
    for file in path.rglob("*.json") if path.is_dir() else [path]:
        list(map(json.loads, file.open() if file.suffix == ".jsonl" else [file.read_text()]))
"""
# The command's arguments, the same job in Python, and the files that it reads.
JOBS = [
    ("extract log.jsonl -o out.json", "extract('log.jsonl', out='out.json')", "log.jsonl"),
    (
        "run --agent agent/tools.py --inputs suite.jsonl --trials 2 -n 2",
        "run('agent/tools.py', 'suite.jsonl', trials=2, parallel=2)",
        "suite.jsonl",
    ),
    (
        "compare --agent agent/tools.py --inputs suite.jsonl --trials 2 -n 2"
        " --baseline-param word=bad",
        "compare('agent/tools.py', 'suite.jsonl', trials=2, parallel=2,"
        " baseline_params={'word': 'bad'})",
        "suite.jsonl",
    ),
    ("judge a b -o v.json", "judge('a', 'b', out='v.json')", "a b"),
    ("check a --checks checks.json", "check('a', 'checks.json')", "a"),
    ("score a", "score('a')", "a"),
    ("rank a b c", "rank('a', 'b', 'c')", "a b c"),
    ("calibrate labels.jsonl", "calibrate('labels.jsonl')", "labels.jsonl"),
    ("report v.json", "report('v.json', 'v.html')", "v.json"),
    ("import table.jsonl -o imported", "import_run('table.jsonl', 'imported')", "table.jsonl"),
    ("list --runs-dir .", "list_runs('.')", "a b c"),
]
AGENT = """
from agency_eval import statelog

@statelog.tool
def look_up(page):
    return "text " * 40

def main(task, word="good"):
    return f"{word} {task} {[look_up(page) for page in range(3)]}"
"""
NEED_NO_MODEL = ("--help", "extract", "check", "report", "import", "list", "init")


def chats(size, every):
    for number, response in enumerate(inputs.responses(2 * size, 500, every)):
        calls = [("look_up", {"page": page}, inputs.prose(200, number + page)) for page in range(3)]
        messages = chat(f"task {number // 2}", *calls, response)
        yield {"id": number // 2, "trial": number % 2 + 1, "goal": "g", "messages": messages}


def prepare(folder, size):
    for name, every in zip("abc", (2, 3, 4), strict=True):
        import_run(write_lines(folder / "table.jsonl", chats(size, every)), folder / name)
    a, b = (inputs.responses(size, 500, every) for every in (2, 3))
    inputs.small_events_log(folder / "log.jsonl", 10 * size)
    inputs.suite(folder / "project/suite.jsonl", size)
    write(folder / "project/agent/tools.py", AGENT)
    write(folder / "checks.json", [{"notContains": "password"}])
    write_lines(
        folder / "labels.jsonl",
        [{"goal": "g", "a": x, "b": y, "label": "A"} for x, y in zip(a, b, strict=True)],
    )
    return folder


def rows(folder):
    places = [prepare(folder / str(size), size) for size in SIZES]
    with Server() as server:

        def cost(command, place, repeats):
            found = []
            for _ in range(repeats):
                for made in ("imported", "cache", "project/runs", "starter"):
                    shutil.rmtree(place / made, ignore_errors=True)
                cwd = place / "project" if "suite.jsonl" in str(command) else place
                env = server.env | {"AGENCY_EVAL_CACHE_DIR": str(place / "cache")}
                found.append(measure(command, cwd=cwd, env=env))
            return min(found, key=lambda cost: cost.seconds)

        def costs(command):
            found = [cost(command, place, 3 if place is places[0] else 1) for place in places]
            seconds = " / ".join(f"{each.seconds:.2f}" for each in found)
            return f"{seconds} s, {found[-1].peak_mb:.0f} MB"

        for arguments, call, files in JOBS:
            ours = costs([*AGENCY_EVAL, *arguments.split()])
            baseline = costs(python(PARSE, *files.split()))
            yield Row(f"`{arguments.split()[0]}`, {' / '.join(map(str, SIZES))}", ours, baseline)
            ours = costs(python(f"import agency_eval; agency_eval.{call}"))
            yield Row(f"`{call.partition('(')[0]}()`", ours)

        sdk = measure(python("import openai"), repeats=7).seconds
        for arguments in ("--help", "init starter", *(job[0] for job in JOBS)):
            if (name := arguments.split()[0]) in NEED_NO_MODEL:
                ours = cost([*AGENCY_EVAL, *arguments.split()], places[0], 7).seconds
                yield at_most(f"`{name}`, the smallest job", ours, sdk, 0.25, "s", "import openai")
