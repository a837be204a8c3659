"""The LLM and tool calls behind a response, for the HTML report. Verdicts don't hold them."""

import contextlib
import os
from collections.abc import Callable

from agency_eval.core.errors import InputError
from agency_eval.records.record import StatelogEvalRecord
from agency_eval.records.response import response_text
from agency_eval.runs.reading import Run

MAX_STEPS = 60
Step = tuple[str, str, float, float, str]
"""Kind (llm, tool or failed), name, start and end in ms, and a detail."""


def timeline(record: StatelogEvalRecord | None, response: str | None) -> list[Step] | None:
    """None if the record is gone, or is no longer the one that was judged."""
    if record is None or response_text(record) != response:
        return None
    ends = {
        event.get("spanId"): event for event in record.events if event.get("kind") == "tool_end"
    }
    steps: list[Step] = []
    for event in record.events:
        at = event.get("tMs", 0)
        if event.get("kind") == "llm":
            tokens = (
                f"{event.get('tokensIn') or '?'} tokens in, {event.get('tokensOut') or '?'} out"
            )
            start = max(0, at - (event.get("durationMs") or 0))
            steps.append(("llm", event.get("model") or "LLM", round(start), at, tokens))
        elif event.get("kind") == "tool_start":
            end = ends.get(event.get("spanId")) if event.get("spanId") else None
            problem = "never finished" if end is None else end.get("error")
            result = problem if problem is not None or end is None else end.get("outputPreview", "")
            detail = f"{event.get('argsPreview', '')[:200]} → {(result or '')[:200]}"
            until = end.get("tMs", at) if end else max(at, record.duration_ms)
            steps.append(
                ("tool" if problem is None else "failed", event.get("tool", ""), at, until, detail)
            )
    if (more := len(steps) - MAX_STEPS) > 0:
        steps[MAX_STEPS:] = [
            ("more", f"{more:,} more calls", steps[MAX_STEPS][2], steps[-1][3], "")
        ]
    return steps


def located(path: str, near: str) -> str:
    """A result's paths are relative to where its command ran, often the folder that holds it."""
    return path if os.path.exists(path) else os.path.join(near, path)


def records_of(run_path: str, near: str) -> Callable[[str], StatelogEvalRecord | None]:
    with contextlib.suppress(InputError):
        run = Run(located(run_path, near))
        return lambda input_id: run.attempt(input_id).record
    return lambda _input_id: None
