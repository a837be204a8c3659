"""Judging trials that did a lot."""

import contextlib
import io

from agency_eval import ScriptedModel, import_run, judge, statelog
from benchmarks import inputs
from benchmarks.harness import AGENCY_EVAL, Row, best_seconds, measure
from tests.support.files import chat, write_lines
from tests.support.server import Server, vote


def rows(folder):
    yield vast_trial_row(folder)
    for side in "ab":
        write_lines(folder / f"{side}.jsonl", (talk(side, n) for n in range(20_000)))
        import_run(folder / f"{side}.jsonl", folder / side, goal="g")
    with Server() as server:
        command = [*AGENCY_EVAL, "judge", "a", "b", "--no-cache", "--samples", 2]
        server.respond = lambda _: server.calls.clear() or vote("tie")
        cost = measure(command, cwd=folder, env=server.env)
    measured = f"{cost.peak_mb:.0f} MB, {cost.seconds:.0f} s"
    yield Row("Judge 20,000 inputs of 20 tool calls", measured, "", "400 MB", cost.peak_mb < 400)


def talk(side, number):
    calls = [(f"tool{n}", {"n": n}, f"{side} {number} {'result ' * 20}") for n in range(20)]
    return {
        "id": number,
        "messages": chat(f"task {number}", *calls, f"{side} {inputs.prose(200, number)}"),
    }


def vast_trial_row(folder):
    logs, sizes = [folder / f"{side}.statelog.jsonl" for side in "ab"], []
    for log, calls in zip(logs, (2000, 1), strict=True):
        with statelog.trace(log):
            statelog.eval_value("task")
            text = inputs.prose(25_000, 0)
            for number in range(calls):
                statelog.tool(name=f"tool{number % 9}")(lambda n, text=text: f"{n} {text}")(number)
            statelog.eval_output("Done.")
    model = ScriptedModel(lambda request: sizes.append(len(request.user)) or vote("tie"))
    with contextlib.redirect_stderr(io.StringIO()):
        seconds = best_seconds(lambda: judge(*logs, goal="g", judge=model))
    measured = f"{seconds:.2f} s, {max(sizes):,} characters"
    return Row("The prompt for 2,000 calls and 50 MB", measured, "", "1 s", seconds < 1)
