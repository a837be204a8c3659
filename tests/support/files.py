"""Records and runs, written straight to disk in Agency's format."""

import itertools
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


class Trials(list):
    """The outputs of several trials of one input."""


def make_run(path, outputs, **fields):
    """Write a run. `outputs` is a list, or a dict by id, and an exception is a failed trial.

    Each field is a part of every input, or a function that gives it from the input's id.
    """
    if not isinstance(outputs, dict):
        outputs = {f"q{n}": output for n, output in enumerate(outputs)}
    rows = []
    for input_id, given in outputs.items():
        item = {"id": input_id, "task": f"task {input_id}", "goal": "be good"}
        item |= {
            key: value(input_id) if callable(value) else value for key, value in fields.items()
        }
        write(Path(path, "inputs", input_id, "input.json"), item)
        for trial, output in enumerate(given if isinstance(given, Trials) else [given], 1):
            folder = Path(path, "inputs", input_id, "agent" if trial == 1 else f"trials/{trial}")
            if isinstance(output, Exception):
                write(folder / "error.txt", str(output))
            elif isinstance(output, Recorded):
                record(folder / "eval-record.json", output.output, item["task"], **output.fields)
            else:
                record(folder / "eval-record.json", output, item["task"])
            status = "error" if isinstance(output, Exception) else "success"
            rows.append({"inputId": input_id, "status": status, "trial": trial})
    first, later = ([row for row in rows if (row["trial"] > 1) == n] for n in (False, True))
    write(Path(path, "summary.json"), {"inputs": first, "laterTrials": later})
    return Path(path)


class Recorded:
    """An output, with more fields for its record."""

    def __init__(self, output, **fields):
        self.output, self.fields = output, fields


def costing(output, cost, **fields):
    """An output that took one LLM call of 100 tokens, at this cost."""
    return Recorded(
        output,
        events=[{"kind": "llm", "costUsd": cost, "tokensIn": 90, "tokensOut": 10}],
        metrics={"llmCalls": 1, "costUsdTotal": cost, "tokensInTotal": 90, "tokensOutTotal": 10},
        **fields,
    )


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


def chat(*steps):
    """OpenAI's messages. Texts are the user's and the agent's in turn, and a triple is a call."""
    messages, roles = [], itertools.cycle(("user", "assistant"))
    for number, step in enumerate(steps):
        if isinstance(step, str):
            messages.append({"role": next(roles), "content": step})
            continue
        name, args, result = step
        call = {"id": str(number), "function": {"name": name, "arguments": json.dumps(args)}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        content = result if isinstance(result, str) else json.dumps(result)
        messages.append({"role": "tool", "tool_call_id": str(number), "content": content})
    return messages
