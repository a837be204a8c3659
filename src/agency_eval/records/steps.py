"""The steps of a transcript, rebuilt from a statelog or, failing that, from a record."""

import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.content import Content, content_of, text_of
from agency_eval.records import fields
from agency_eval.records.record import RecordEvent, StatelogEvalRecord
from agency_eval.traces.events import CALL_DETAILS, NULL, RETRIEVAL, Event

_ROLES = {"evalValueRecorded": "user", "evalOutputRecorded": "assistant"}


class ToolCall(msgspec.Struct, kw_only=True):
    """One call of a tool. Times are in milliseconds from the start of the trace."""

    name: str
    args: Any
    """The arguments, or UNSET when only a shortened preview of them is left."""
    state: Literal["requested", "unfinished", "succeeded", "failed"]
    """A call is "requested" when the model asked for it and no run of it was recorded."""
    result: Any = None
    error: str | None = None
    args_preview: str | None = None
    is_repeat: bool = False
    """Whether it is another call of the trace, reported again by another name."""
    start_ms: float = 0
    end_ms: float = 0


class LlmCall(msgspec.Struct, kw_only=True):
    """One finished call of a model."""

    model: str
    tokens_in: float | None
    tokens_out: float | None
    start_ms: float
    end_ms: float
    output: str | None = None
    """What the model said, if the statelog is at hand."""


class Turn(msgspec.Struct, kw_only=True):
    """One message of a conversation."""

    role: str
    parts: Content
    given: bool = False
    """Whether the input gave it as said before the trial."""
    start_ms: float = 0
    end_ms: float = 0

    @property
    def content(self) -> str:
        """The parts as plain text."""
        return text_of(self.parts)


class Document(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One document, or a piece of one, that a search found."""

    id: str | None = None
    score: float | None = None
    metadata: dict[str, Any] = {}
    content: str | None = None


class Retrieval(msgspec.Struct, kw_only=True):
    """One search for documents."""

    query: str
    documents: list[Document]
    start_ms: float = 0
    end_ms: float = 0


Step = ToolCall | LlmCall | Turn | Retrieval
_BySpan = dict[str | None, tuple[ToolCall, str | None]]
"""Each call, with the span of the one that it may repeat."""


class Logged(msgspec.Struct):
    """What a statelog holds whole, and a record only in part."""

    steps: list[Step]
    changes: msgspec.Raw
    """The changed files with their diffs, as JSON."""


def may_have_marked_turns(record: StatelogEvalRecord) -> bool:
    """Say whether the agent may have recorded a conversation by marking each input and output."""
    return not record.turns and min(len(record.eval_values), len(record.eval_outputs)) > 1


def read_logged(events: Iterable[Event], record: StatelogEvalRecord) -> Logged:
    """Read the steps and the changed files. Raises ValueError if the log holds another trace."""
    reader = _LogReader(reads_marks=may_have_marked_turns(record))
    start = None
    for event in events:
        if event.trace_id != record.trace_id:
            raise ValueError("the log holds another trace")
        start = start or event.data.timestamp
        reader.add(event, round((event.data.timestamp - start).total_seconds() * 1000))
    return Logged(_in_order(_without_answered_requests(reader.finished_steps())), reader.changes)


def steps_in_record(record: StatelogEvalRecord) -> list[Step]:
    """Rebuild the steps from a record, which has only previews, and no tool requests."""
    turns = [_turn(turn.role, turn.content, turn.t_ms, turn.given) for turn in record.turns or ()]
    # Within a millisecond, the record can't say which came first.
    users_turns = [turn for turn in turns if turn.role == "user"]
    agents_turns = [turn for turn in turns if turn.role != "user"]
    ordered = _in_order([*users_turns, *_calls_in_record(record), *agents_turns])
    as_recorded = iter(turns)
    return [next(as_recorded) if isinstance(step, Turn) else step for step in ordered]


def _calls_in_record(record: StatelogEvalRecord) -> list[Step]:
    ends = {e.get("spanId"): e for e in record.events if e.get("kind") == "tool_end"}
    steps: list[Step] = []
    by_span: _BySpan = {}
    for event in record.events:
        if event.get("kind") == "llm":
            steps.append(_recorded_llm_call(event))
        elif event.get("kind") == "tool_start":
            span_id = event.get("spanId")
            call = _recorded_tool_call(event, ends.get(span_id) if span_id else None)
            steps.append(call)
            by_span[span_id] = call, event.get("sameAs")
    _mark_repeats(by_span)
    return steps


def _recorded_llm_call(event: RecordEvent) -> LlmCall:
    at = event.get("tMs", 0)
    return LlmCall(
        model=event.get("model") or "",
        tokens_in=event.get("tokensIn"),
        tokens_out=event.get("tokensOut"),
        start_ms=max(0, at - (event.get("durationMs") or 0)),
        end_ms=at,
    )


def _recorded_tool_call(start: RecordEvent, end: RecordEvent | None) -> ToolCall:
    at = start.get("tMs", 0)
    preview = start.get("argsPreview", "")
    call = ToolCall(
        name=start.get("tool", ""),
        args=UNSET if preview.endswith("…") else json_text.parsed(preview),
        args_preview=preview,
        state="unfinished",
        start_ms=at,
        end_ms=at,
    )
    if end:
        _finish(call, end.get("tMs", at), end.get("outputPreview"), end.get("error"))
    return call


class _LogReader:
    def __init__(self, reads_marks: bool) -> None:
        self._roles = _ROLES if reads_marks else {}
        self.steps: list[Step] = []
        self.changes = NULL
        self._running: dict[str | None, ToolCall] = {}
        self._calls: _BySpan = {}
        self._marks: list[Turn] = []

    def finished_steps(self) -> list[Step]:
        """Return the steps. Marked values are turns only if they alternate."""
        _mark_repeats(self._calls)
        if not self._marks or len(list(itertools.groupby(mark.role for mark in self._marks))) > 3:
            return self.steps
        return [step for step in self.steps if not isinstance(step, Turn)]

    def add(self, event: Event, at: int) -> None:
        data = event.data
        if data.type == "toolCallStart":
            self._running[event.span_id] = self._start(data.tool_name, data.args, at)
            self._calls[event.span_id] = self._running[event.span_id], fields.text(data.same_as)
        elif data.type == "toolCall":
            call = self._running.pop(event.span_id, None)
            call = call or self._start(data.tool_name, data.args, at)
            _finish(call, at, json_text.decode(data.output), None)
        elif data.type == "error" and data.error_type == "toolError":
            self._fail(event, at)
        elif data.type == "promptCompletion":
            self._add_completion(event, at)
        elif data.type == CALL_DETAILS:
            self._add_requests(event, at)
        elif data.type == "turn" or data.type in self._roles:
            self._add_turn(event, at)
        elif data.type == RETRIEVAL:
            self.steps.append(_retrieval(event, at))
        elif data.type == "trialEnd":
            self.changes = data.changed_files

    def _start(self, name: Any, args: msgspec.Raw, at: int) -> ToolCall:
        call = _new_call(name, json_text.decode(args), "unfinished", at)
        self.steps.append(call)
        return call

    def _fail(self, event: Event, at: int) -> None:
        if call := self._running.pop(event.span_id, None):
            _finish(call, at, None, fields.text(event.data.message) or "")

    def _add_turn(self, event: Event, at: int) -> None:
        data = event.data
        role = _ROLES.get(data.type) or fields.text(data.role) or "user"
        turn = _turn(role, json_text.decode(data.value), at, bool(data.given))
        self.steps.append(turn)
        if data.type in _ROLES:
            self._marks.append(turn)

    def _add_completion(self, event: Event, at: int) -> None:
        data = event.data
        self.steps.append(
            LlmCall(
                model=fields.model_name(data.model),
                tokens_in=fields.number(fields.member(data.usage, "inputTokens")),
                tokens_out=fields.number(fields.member(data.usage, "outputTokens")),
                start_ms=max(0, at - (fields.number(data.time_taken) or 0)),
                end_ms=at,
                output=fields.text(fields.member(json_text.decode(data.completion), "output")),
            )
        )
        self._add_requests(event, at)

    def _add_requests(self, event: Event, at: int) -> None:
        requests = fields.member(json_text.decode(event.data.completion), "toolCalls")
        for request in requests if isinstance(requests, list) else ():
            call = fields.member(request, "function") or request
            name, args = fields.member(call, "name"), fields.member(call, "arguments")
            self.steps.append(_new_call(name, args, "requested", at))


def _turn(role: str, value: Any, at: float, given: bool) -> Turn:
    return Turn(role=role, parts=content_of(value), given=given, start_ms=at, end_ms=at)


def _retrieval(event: Event, at: int) -> Retrieval:
    data = event.data
    return Retrieval(
        query="" if data.query is None else json_text.value_text(data.query),
        documents=list(map(_document, fields.items(data.documents))),
        start_ms=max(0, at - (fields.number(data.time_taken) or 0)),
        end_ms=at,
    )


def _document(given: Any) -> Document:
    """Read a document. Any field of the user's own joins its metadata, so that none is lost."""
    if not isinstance(given, dict):
        return Document(content=json_text.value_text(given))
    rest = {name: value for name, value in given.items() if value is not None}

    def take(*names: str) -> str | None:
        name = next((name for name in names if name in rest), None)
        return None if name is None else json_text.value_text(rest.pop(name))

    document = Document(id=take("id", "id_"), content=take("content", "page_content", "text"))
    document.score = fields.number(rest.pop("score", None))
    metadata = json_text.structure_in(rest.pop("metadata", {}))
    document.metadata = rest | (metadata if isinstance(metadata, dict) else {"metadata": metadata})
    return document


def _in_order(steps: list[Step]) -> list[Step]:
    """Sort by when each was recorded, as a framework may report a call only once it has ended."""
    return sorted(
        steps, key=lambda s: s.end_ms if isinstance(s, LlmCall | Retrieval) else s.start_ms
    )


def _new_call(name: Any, args: Any, state: Literal["requested", "unfinished"], at: int) -> ToolCall:
    return ToolCall(
        name=fields.text(name) or "",
        args=json_text.parsed(args),
        state=state,
        start_ms=at,
        end_ms=at,
    )


def _finish(call: ToolCall, at: float, result: Any, error: str | None) -> None:
    call.state = "succeeded" if error is None else "failed"
    call.end_ms, call.result, call.error = at, result, error


def _mark_repeats(calls: _BySpan) -> None:
    """Mark each call that started as another did, by another name, and that also ended as it."""
    for call, same_as in calls.values():
        if same_as and same_as in calls:
            first = calls[same_as][0]
            # A framework may give a result as JSON, or as Python prints it.
            one, other = (str(json_text.parsed(each.result)) for each in (first, call))
            call.is_repeat = first.state == call.state and one == other


def _without_answered_requests(steps: list[Step]) -> list[Step]:
    """Drop each request that a run answers, as they are one call. Equal arguments pair first."""
    unpaired = {n: step for n, step in enumerate(steps) if isinstance(step, ToolCall)}
    if len({call.state == "requested" for call in unpaired.values()}) < 2:
        return steps
    answered = _pair_off(unpaired, lambda call: (call.name, json_text.encode(call.args)))
    answered |= _pair_off(unpaired, lambda call: call.name)
    return [step for index, step in enumerate(steps) if index not in answered]


def _pair_off(calls: dict[int, ToolCall], key: Callable[[ToolCall], Hashable]) -> set[int]:
    """Remove from `calls` each request with a run of its key, and return the requests' places."""
    runs: dict[Hashable, list[int]] = {}
    for index, call in calls.items():
        if call.state != "requested":
            runs.setdefault(key(call), []).append(index)
    answered = set()
    for index, call in list(calls.items()):
        if call.state == "requested" and (partners := runs.get(key(call))):
            answered.add(index)
            del calls[index], calls[partners.pop()]
    return answered
