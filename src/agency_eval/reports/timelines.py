"""The LLM and tool calls behind a response, for the HTML report. Verdicts don't hold them."""

import contextlib
import os
from collections.abc import Callable

from agency_eval.core.errors import InputError
from agency_eval.core.json_text import as_text
from agency_eval.records.steps import LlmCall, ToolCall, Turn
from agency_eval.records.transcript import Transcript
from agency_eval.runs.reading import Run

MAX_STEPS = 60
_PREVIEW_CHARS = 200
Bar = tuple[str, str, float, float, str]
"""Kind (llm, tool or failed), name, start and end in ms, and a detail."""


def timeline(transcript: Transcript | None, response: str | None) -> list[Bar] | None:
    """Lay out a transcript's steps. None if it is gone, or is no longer the one that was judged."""
    if transcript is None or transcript.response != response:
        return None
    steps = [step for step in transcript.steps if not isinstance(step, Turn)]
    end = transcript.record.duration_ms
    bars = [_bar(step, end) for step in steps[:MAX_STEPS]]
    if more := steps[MAX_STEPS:]:
        bars.append(("more", f"{len(more):,} more calls", more[0].start_ms, more[-1].end_ms, ""))
    return bars


def located(path: str, near: str) -> str:
    """Find a path of a result's, which is relative to where its command ran, often beside it."""
    return path if os.path.exists(path) else os.path.join(near, path)


def transcripts_of(run_path: str, near: str) -> Callable[[str, int], Transcript | None]:
    """Make a reader of a run's transcripts, by input and trial, that gives None if it is gone."""
    with contextlib.suppress(InputError):
        run = Run(located(run_path, near))
        return lambda input_id, trial: run.trial(input_id, trial).transcript
    return lambda _input_id, _trial: None


def _bar(step: LlmCall | ToolCall, trace_end: float) -> Bar:
    if isinstance(step, LlmCall):
        tokens = f"{step.tokens_in or '?'} tokens in, {step.tokens_out or '?'} out"
        return "llm", step.model or "LLM", round(step.start_ms), step.end_ms, tokens
    problem = {"unfinished": "never finished", "failed": step.error}.get(step.state)
    result = "only requested" if step.state == "requested" else problem or as_text(step.result)
    args = as_text(step.args) if step.args_preview is None else step.args_preview
    end = max(step.end_ms, trace_end) if step.state == "unfinished" else step.end_ms
    detail = f"{args[:_PREVIEW_CHARS]} → {result[:_PREVIEW_CHARS]}"
    return "tool" if problem is None else "failed", step.name, step.start_ms, end, detail
