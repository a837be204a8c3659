"""Records and runs, written straight to disk in Agency's format."""

import json
import time
from pathlib import Path

import psutil

NOTHING = object()


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content)
    path.write_text(text, encoding="utf-8", newline="")
    return path


def read(path):
    def refuse(constant):
        raise AssertionError(f"{path} holds {constant}, which is not JSON")

    return json.loads(Path(path).read_text(encoding="utf-8"), parse_constant=refuse)


def write_lines(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


def record(path, output, task="the task", **fields):
    outputs = [] if output is NOTHING else [{"value": output, "threadId": "0", "tMs": 1}]
    values = [{"value": task, "threadId": "0", "tMs": 0}]
    return write(
        path,
        {
            "traceId": "t",
            "recordVersion": 2,
            "evalValues": values,
            "evalOutputs": outputs,
            **fields,
        },
    )


def make_run(path, outputs, **fields):
    """`outputs` is a list, or a dict by id. An exception among them is a failed input."""
    outputs = (
        outputs
        if isinstance(outputs, dict)
        else {f"q{n}": output for n, output in enumerate(outputs)}
    )
    rows = []
    for input_id, output in outputs.items():
        folder = Path(path, "inputs", input_id)
        item = {"id": input_id, "task": f"task {input_id}", "goal": "be good", **fields}
        write(folder / "input.json", item)
        if isinstance(output, Exception):
            write(folder / "agent/error.txt", str(output))
        else:
            record(folder / "agent/eval-record.json", output, item["task"])
        rows.append(
            {"inputId": input_id, "status": "error" if isinstance(output, Exception) else "success"}
        )
    write(Path(path, "summary.json"), {"inputs": rows})
    return Path(path)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def is_gone(pid_file):
    try:
        return psutil.Process(int(Path(pid_file).read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
