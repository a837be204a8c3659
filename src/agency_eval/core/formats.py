"""Telling a file's format by what it holds, and refusing the formats that are not read."""

import contextlib
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agency_eval.core import json_text
from agency_eval.core.columns import field_at
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_lines
from agency_eval.core.messages import listed

WHAT_IS_READ = (
    "Suites and results are read from CSV, .xlsx, JSON, JSON Lines and YAML with a row for each. "
    "Suites also come from promptfoo's configs and skills' evals.json, and results from chats, "
    "OTLP traces, Inspect's logs, Harbor's jobs and trajectories, and promptfoo's output."
)
# Each format has sets of fields, and any one set gives it away.
_NOT_READ = {
    "a Jaeger trace": ("data.0.traceID", "traceID"),
    "a Zipkin trace": ("traceId localEndpoint",),
    "an ADK evalset": ("eval_cases", "eval_set_id", "name data.0.query"),
    "a Claude Code log": (
        "type sessionId",
        "type leafUuid",
        "type messageId snapshot",
        "type subtype session_id",
    ),
    "a Codex log": ("type timestamp payload", "type thread_id"),
    "a HAR file": ("log.entries.0.request",),
    "a Jupyter notebook": ("nbformat cells",),
}
_OURS = ("inputs", "task", "input", "question", "prompt", "response", "output", "messages")


def format_suffix(path: StrPath) -> str:
    """Return a file's suffix, or the right one if JSON and JSON Lines have been mixed up."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".json", ".jsonl", ".ndjson"):
        return suffix
    with contextlib.suppress(InputError, ValueError):
        lines = read_lines(path)
        top = [line.strip(b"\xef\xbb\xbf \t\r\n") for _, line in itertools.islice(lines, 2)]
        if top and (top[0] in (b"[", b"{") or top[0].startswith(b"[{")):
            return ".json"
        if len(top) == 2 and top[1].startswith(b"{") and isinstance(json_text.decode(top[0]), dict):
            return ".jsonl"
    return suffix


def refuse_other_tools_files(path: StrPath, start: Any) -> None:
    """Say what is read, if a file's document or first row shows that it is not."""
    first = start[0] if isinstance(start, list) and start else start
    if not isinstance(first, dict) or any(field_at(first, key) for key in _OURS):
        return
    for what, marks in _NOT_READ.items():
        if any(all(field_at(first, name) for name in mark.split()) for mark in marks):
            raise InputError(f"{path}: looks like {what}, which is not read. {WHAT_IS_READ}")


def unknown_rows(place: str, name: str, role: str, found: Mapping[str, Any]) -> InputError:
    """Make the error for a first row that lacks what every row needs."""
    return InputError(
        f"{place}: has no {name!r}, only {listed(list(found), 20) or 'empty fields'}. If one of "
        f"those is it, name it with --{role}-column. If not, this format is not read. "
        f"{WHAT_IS_READ}"
    )
