"""Every command and its Python function, on a small input, a usual one, and ten times that.

The baseline is a bare Python that parses the JSON in the same input files.
"""

import shutil

from benchmarks import inputs
from benchmarks.harness import AGENCY_EVAL, Row, measure, python
from tests.support.files import make_run, write, write_lines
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
        "run --agent instant/agent.py --inputs suite.jsonl --link [abc]",
        "run('instant/agent.py', 'suite.jsonl', link='[abc]')",
        "suite.jsonl",
    ),
    ("judge a b -o v.json", "judge('a', 'b', out='v.json')", "a b"),
    ("check a --checks checks.json", "check('a', 'checks.json')", "a"),
    ("score a", "score('a')", "a"),
    ("rank a b c", "rank('a', 'b', 'c')", "a b c"),
    ("calibrate labels.jsonl", "calibrate('labels.jsonl')", "labels.jsonl"),
    ("report v.json", "report('v.json', 'v.html')", "v.json"),
    ("import table.jsonl -o imported", "import_run('table.jsonl', 'imported')", "table.jsonl"),
]


def prepare(folder, size):
    a, b, c = (inputs.responses(size, 500, every) for every in (2, 3, 4))
    for name, outputs in zip("abc", (a, b, c), strict=True):
        make_run(folder / name, outputs)
    inputs.small_events_log(folder / "log.jsonl", 10 * size)
    inputs.suite(folder / "suite.jsonl", size)
    inputs.instant_agent(folder)
    write(folder / "checks.json", [{"notContains": "password"}])
    write_lines(
        folder / "labels.jsonl",
        [{"goal": "g", "a": x, "b": y, "label": "A"} for x, y in zip(a, b, strict=True)],
    )
    write_lines(folder / "table.jsonl", [{"task": x[:20], "goal": "g", "response": x} for x in a])
    return folder


def rows(folder):
    places = [prepare(folder / str(size), size) for size in SIZES]
    with Server() as server:

        def costs(command):
            found = []
            for place in places:
                for made in ("imported", "cache"):
                    shutil.rmtree(place / made, ignore_errors=True)
                found.append(
                    measure(command, cwd=place, env=server.env | {"AGENCY_EVAL_CACHE_DIR": "cache"})
                )
            return (
                " / ".join(f"{cost.seconds:.2f}" for cost in found)
                + f" s, {found[-1].peak_mb:.0f} MB"
            )

        for arguments, call, files in JOBS:
            ours = costs([*AGENCY_EVAL, *arguments.split()])
            baseline = costs(python(PARSE, *files.split()))
            yield Row(f"`{arguments.split()[0]}`, {' / '.join(map(str, SIZES))}", ours, baseline)
            yield Row(
                f"`{call.partition('(')[0]}()`",
                costs(python(f"import agency_eval; agency_eval.{call}")),
            )
