"""The measures of what a trial used. To add one, add a line to `RESOURCES`."""

from collections.abc import Callable

import msgspec

from agency_eval.core.messages import dollars, duration, figure
from agency_eval.records.transcript import Transcript


class Resource(msgspec.Struct, frozen=True):
    """How to read an amount from a transcript, which gives None if it is unknown, and show it."""

    label: str
    read: Callable[[Transcript], float | None]
    show: Callable[[float], str]
    is_from_llm_calls: bool = False


RESOURCES = {
    "costUsd": Resource("cost", lambda t: t.cost_usd, dollars, is_from_llm_calls=True),
    "tokens": Resource("tokens", lambda t: t.tokens, figure, is_from_llm_calls=True),
    "durationMs": Resource("duration", lambda t: t.duration_ms, duration),
    "toolCalls": Resource(
        "tool calls", lambda t: t.tool_call_count if t.is_traced else None, figure
    ),
}
