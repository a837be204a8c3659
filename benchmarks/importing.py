"""Importing large tables and large Inspect logs."""

import json

from benchmarks import inputs
from benchmarks.harness import AGENCY_EVAL, Row, at_most, measure


def rows(folder):
    for what, write, sizes in (
        ("rows", table, (10_000, 100_000)),
        ("MB of an Inspect log", log, (50, 500)),
    ):
        small, large = (
            measure(
                [
                    *AGENCY_EVAL,
                    "import",
                    write(folder, size),
                    "-o",
                    folder / f"r{size}",
                    "--goal",
                    "g",
                ]
            )
            for size in sizes
        )
        name = f"Import {sizes[1]:,} {what}"
        yield at_most(name, large.seconds, small.seconds, 11, "s", f"{sizes[0]:,}")
        yield Row("… its memory", f"{large.peak_mb:.0f} MB", "", "400 MB", large.peak_mb < 400)


def table(folder, size):
    text = inputs.prose(400, 0)
    with open(folder / "rows.csv", "w") as file:
        file.write("question,actual_output,cost,latency_ms,category,source\n")
        file.writelines(f'task {n},"{text}",0.01,{n},tag {n % 9},web\n' for n in range(size))
    return folder / "rows.csv"


def log(folder, megabytes):
    """Samples of 100 KB, most of which is their events, as in a real log."""
    text = inputs.prose(2000, 0)
    messages = [{"role": role, "content": text} for role in ("user", "assistant") * 3]
    sample = {
        "epoch": 1,
        "input": "task",
        "messages": messages,
        "scores": {"match": {"value": "C"}},
    }
    sample["events"] = [{"event": "model", "input": messages}] * 7
    with open(folder / "log.json", "w") as file:
        file.write('{"version": 2, "status": "success", "eval": {}, "samples": [\n')
        for number in range(10 * megabytes):
            file.write("," * bool(number) + json.dumps({"id": number} | sample, indent=2))
        file.write("]}")
    return folder / "log.json"
