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


Change = Literal["added", "modified", "deleted"]


class RecordTurn(msgspec.Struct, rename="camel", omit_defaults=True):
    """One message of a conversation."""

    role: str
    content: str
    t_ms: int | float
    given: bool = False
    """Whether the input gave it as said before the trial."""


class UserSpend(msgspec.Struct, rename="camel"):
    """What a simulated user took, which is no part of the agent's cost or time."""

    cost_usd: float | None = 0
    duration_ms: float = 0

    def add(self, cost_usd: float | None, duration_ms: float) -> None:
        is_known = self.cost_usd is not None and cost_usd is not None
        self.cost_usd = (self.cost_usd or 0) + (cost_usd or 0) if is_known else None
        self.duration_ms += duration_ms


class Reported(msgspec.Struct, rename="camel", omit_defaults=True):
    """What the source of an import said of a whole trial."""

    cost_usd: float | None = None
    tokens: float | None = None
    scores: dict[str, bool | float] = {}


class GatewayTotals(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    """What passed through the gateway in one trial."""

    calls: int = 0
    shared: int = 0
    """How many of the calls got the reply to another version's request, and so were not sent."""
    paid_usd: float = 0
    paid_tokens: int = 0
    saved_usd: float = 0
    requests: str | None = None
    """A digest of the requests, which is the same for two trials that sent the same ones."""
    unread: int = 0
    """How many calls, or connections to a model's host, were passed on unread."""
    causes: list[str] = []
    """Why, with any remedy."""
    other_hosts: list[str] = []
    """The first few hosts that it reached and that are not known to serve models."""


class FileChange(msgspec.Struct, omit_defaults=True):
    """One file that a trial changed, by its path from the working directory."""

    path: str
    change: Change
    diff: str | None = None
    """The unified diff. None for a file that is binary, very large or holds keys."""
    digest: str | None = None
    """The SHA-256 of a file that has no diff, unless it holds keys."""


class RecordEvent(TypedDict, total=False):
    tMs: int | float
    threadId: str | None
    spanId: str | None
    parentSpanId: str | None
    kind: Literal["llm", "tool_start", "tool_end"]
    model: str | None
    tools: list[str]
    tool: str
    sameAs: str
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
    turns: list[RecordTurn] | msgspec.UnsetType = msgspec.UNSET
    """The messages of a conversation. A trial of one plain task has none."""
    changed_files: dict[str, Change] | msgspec.UnsetType = msgspec.UNSET
    """What became of each file that the trial changed. Unset if nobody watched its folder."""
    retrievals: int | msgspec.UnsetType = msgspec.UNSET
    """How many searches for documents the statelog holds, if any."""
    calls_hidden: bool | msgspec.UnsetType = msgspec.UNSET
    """True if the agent may have called tools that its trace could not show. False if it is
    known to have tools, and their calls are recorded."""
    unmarked_functions: list[str] | msgspec.UnsetType = msgspec.UNSET
    """A Python agent's own functions whose calls would leave no trace."""
    reported: Reported | msgspec.UnsetType = msgspec.UNSET
    user: UserSpend | msgspec.UnsetType = msgspec.UNSET
    gateway: GatewayTotals | msgspec.UnsetType = msgspec.UNSET
    """Unset if the trial's calls did not go through the gateway."""

    @property
    def final_output(self) -> StatelogEvalValue | None:
        """The output that is judged: the last one, or None when there is none."""
        return self.eval_outputs[-1] if self.eval_outputs else None
