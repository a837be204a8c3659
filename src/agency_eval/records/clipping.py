"""Keeping a record small: previews of tool traffic, and the cap on eval values."""

import bisect
import os
from typing import Any

from agency_eval.core import json_text
from agency_eval.records.record import StatelogEvalValue

DEFAULT_PREVIEW_CHARS = 200
DEFAULT_MAX_VALUE_BYTES = 100_000


def preview(value: Any, limit: int) -> str:
    """At most `limit` code points of the value's text, or all of it when `limit` is 0."""
    text = json_text.as_text(value)
    return text[: limit - 1] + "…" if 0 < limit < len(text) else text


def capped_value(value: Any, thread_id: str | None, t_ms: int) -> StatelogEvalValue:
    limit = _max_value_bytes()
    text = json_text.as_text(value)
    size = len(json_text.encode(text) if isinstance(value, str) else text.encode())
    if size <= limit:
        return StatelogEvalValue(value, thread_id, t_ms)
    suffix = f"…[truncated {size - limit} bytes]"
    lengths = range(1, min(len(text), limit) + 1)
    kept = bisect.bisect(lengths, limit, key=lambda n: len(json_text.encode(text[:n] + suffix)))
    return StatelogEvalValue(text[:kept] + suffix, thread_id, t_ms, truncated=True)


def _max_value_bytes() -> int:
    setting = os.environ.get("STATELOG_EVAL_MAX_VALUE_BYTES", "")
    return (setting.isdecimal() and int(setting)) or DEFAULT_MAX_VALUE_BYTES
