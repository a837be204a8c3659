"""The eval record: what an agent was asked, what it did and what it answered."""

from typing import Any, Literal, TypedDict

import msgspec


class StatelogEvalValue(msgspec.Struct, rename="camel"):
    """An input or an output that an agent recorded, with its thread and its time."""

    value: Any
    thread_id: str | None = None
    t_ms: int | float = 0
    truncated: bool | msgspec.UnsetType = msgspec.UNSET
    """True when the value was capped. Otherwise unset, which is falsy and is not written."""


class RecordEvent(TypedDict, total=False):
    tMs: int | float
    threadId: str | None
    spanId: str | None
    parentSpanId: str | None
    kind: Literal["llm", "tool_start", "tool_end"]
    model: str | None
    tools: list[str]
    tool: str
    argsPreview: str
    outputPreview: str
    durationMs: int | float | None
    costUsd: int | float | None
    tokensIn: int | float | None
    tokensOut: int | float | None
    error: str


class Metrics(TypedDict, total=False):
    """A record's counts and totals. One that was built or loaded here has every key."""

    llmCalls: int
    toolStarts: int
    toolEnds: int
    models: list[str]
    tokensInTotal: int | float
    tokensOutTotal: int | float
    costUsdTotal: int | float
    toolCounts: dict[str, int]


def empty_metrics() -> Metrics:
    return Metrics(
        llmCalls=0,
        toolStarts=0,
        toolEnds=0,
        models=[],
        tokensInTotal=0,
        tokensOutTotal=0,
        costUsdTotal=0,
        toolCounts={},
    )


class StatelogEvalRecord(msgspec.Struct, rename="camel", kw_only=True):
    """The summary of one trace that `extract` makes. docs/formats.md describes its fields."""

    trace_id: str = ""
    record_version: int = 2
    format_version: int = 1
    duration_ms: int | float = 0
    source: str = ""
    eval_values: list[StatelogEvalValue] = []
    eval_outputs: list[StatelogEvalValue] = []
    threads: list[dict[str, Any]] = []
    events: list[RecordEvent] = []
    interrupts: list[dict[str, Any]] = []
    errors: list[dict[str, Any]] = []
    incomplete: list[dict[str, Any]] = []
    metrics: Metrics = msgspec.field(default_factory=empty_metrics)
    warnings: list[str] = []
    timed: bool | msgspec.UnsetType = msgspec.UNSET
    """False for an import whose source gave no times. Otherwise unset, and not written."""

    @property
    def final_output(self) -> StatelogEvalValue | None:
        """The output that is judged: the last one, or None when there is none."""
        return self.eval_outputs[-1] if self.eval_outputs else None
