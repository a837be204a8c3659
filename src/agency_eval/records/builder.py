"""Folding a stream of events into a record, without keeping the stream."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.clock import EPOCH
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.records import fields, interrupts
from agency_eval.records.record import (
    FileChange,
    GatewayTotals,
    Metrics,
    RecordEvent,
    RecordTurn,
    Reported,
    StatelogEvalRecord,
    StatelogEvalValue,
    UserSpend,
    empty_metrics,
)
from agency_eval.records.values import Fallbacks, capped, max_value_bytes
from agency_eval.traces.events import CALL_DETAILS, FROM_GATEWAY, RETRIEVAL, Event, EventData
from agency_eval.traces.reader import bad_line, read_events
from agency_eval.traces.usage import require_readable

DEFAULT_PREVIEW_CHARS = 200
_MILLISECOND = timedelta(milliseconds=1)
_NO_THREADS = "the LLM and tool events name no thread, so the trace is read as one thread."


class _Named(msgspec.Struct, gc=False):
    name: Any = None


_tools_decoder = msgspec.json.Decoder(list[_Named] | None)


def build_record(
    path: StrPath,
    preview_chars: int = DEFAULT_PREVIEW_CHARS,
    *,
    value_bytes: int | None = None,
    infer_input: bool = True,
) -> StatelogEvalRecord:
    """Stream the statelog at `path` into its record, with values capped at `value_bytes`."""
    builder = _Builder(os.fspath(path), preview_chars, value_bytes or max_value_bytes())
    for number, event in read_events(path, builder.record.warnings):
        try:
            builder.add(event)
        except ValueError as error:
            raise bad_line(path, number, error) from None
    try:
        return builder.finish(infer_input)
    except ValueError as error:
        raise InputError(f"{path}: a value can't be read: {error}. Fix the log.") from None


def record_of_events(events: Iterable[Event]) -> StatelogEvalRecord:
    """Make the record of a trace that is in no file."""
    builder = _Builder("", DEFAULT_PREVIEW_CHARS, max_value_bytes())
    for event in events:
        builder.add(event)
    return builder.finish(infer_input=True)


class _Builder:
    def __init__(self, source: str, preview_chars: int, value_bytes: int) -> None:
        self.record = StatelogEvalRecord(source=source)
        self._preview_chars = preview_chars
        self._value_bytes = value_bytes
        self._start_ms: int | None = None
        self._agent_ms: int | None = None
        self._fallbacks = Fallbacks()
        self._llm_calls: list[RecordEvent] = []
        self._shows_tool_requests = False
        self._starts: list[RecordEvent] = []
        self._ends: list[RecordEvent] = []
        self._running: dict[str, RecordEvent] = {}
        self._interrupts: list[tuple[int, EventData]] = []

    def add(self, event: Event) -> None:
        now_ms = (event.data.timestamp - EPOCH) // _MILLISECOND
        if self._start_ms is None:
            self._start_ms = now_ms
            self.record.trace_id = event.trace_id
            self.record.format_version = event.format_version
        t_ms = self.record.duration_ms = now_ms - self._start_ms
        if handler := _HANDLERS.get(event.data.type):
            handler(self, event, fields.text(event.data.thread_id), t_ms)

    def finish(self, infer_input: bool) -> StatelogEvalRecord:
        record = self.record
        record.events.sort(key=lambda event: event["tMs"])
        if record.events and all(event["threadId"] is None for event in record.events):
            record.warnings.append(_NO_THREADS)
        if infer_input and not record.eval_values:
            record.eval_values = list(map(self._capped, self._fallbacks.inputs(record.warnings)))
        if not record.eval_outputs:
            record.eval_outputs = list(map(self._capped, self._fallbacks.outputs(record.warnings)))
        record.interrupts = interrupts.summarise(self._interrupts)
        ended = {end["spanId"] for end in self._ends} - {None}
        record.incomplete = [
            {
                "tool": start["tool"],
                "startedAtMs": start["tMs"],
                "spanId": start["spanId"],
                "threadId": start["threadId"],
            }
            for start in self._starts
            if start["spanId"] not in ended
        ]
        record.metrics = self._metrics()
        if self._agent_ms is not None:
            record.duration_ms = self._agent_ms
        return record

    def _metrics(self) -> Metrics:
        metrics = empty_metrics()
        metrics["llmCalls"] = len(self._llm_calls)
        metrics["toolStarts"] = len(self._starts)
        metrics["toolEnds"] = len(self._ends)
        metrics["models"] = sorted({call["model"] for call in self._llm_calls if call["model"]})
        # Not `sum`, which from Python 3.12 rounds floats differently from Agency.
        for call in self._llm_calls:
            metrics["tokensInTotal"] += call["tokensIn"] or 0
            metrics["tokensOutTotal"] += call["tokensOut"] or 0
            metrics["costUsdTotal"] += call["costUsd"] or 0
        metrics["toolCounts"] = dict(Counter(end["tool"] for end in self._ends if end["tool"]))
        return metrics

    def _capped(self, entry: StatelogEvalValue) -> StatelogEvalValue:
        return capped(entry, self._value_bytes)

    def _preview(self, value: msgspec.Raw) -> str:
        text, limit = json_text.as_text(json_text.decode(value)), self._preview_chars
        return text[: limit - 1] + "…" if 0 < limit < len(text) else text

    def _value(self, event: Event, thread_id: str | None, t_ms: int) -> None:
        value = json_text.decode(event.data.value)
        self.record.eval_values.append(self._capped(StatelogEvalValue(value, thread_id, t_ms)))

    def _output(self, event: Event, thread_id: str | None, t_ms: int) -> None:
        value = json_text.decode(event.data.value)
        self.record.eval_outputs.append(self._capped(StatelogEvalValue(value, thread_id, t_ms)))

    def _agent_end(self, event: Event, thread_id: str | None, t_ms: int) -> None:
        self._fallbacks.see_end(event.data, thread_id, t_ms)

    def _thread(self, event: Event, _: str | None, t_ms: int) -> None:
        data = event.data
        thread_id = json_text.as_text(data.thread_id)
        parent = None if data.parent_thread_id is None else json_text.as_text(data.parent_thread_id)
        self._fallbacks.see_thread(thread_id, parent)
        self.record.threads.append(
            {
                "threadId": thread_id,
                "threadType": "subthread" if data.thread_type == "subthread" else "thread",
                "parentThreadId": parent,
                "label": fields.text(data.label),
                "session": fields.text(data.session),
                "hidden": bool(data.hidden),
                "createdAtMs": t_ms,
            }
        )

    def _completion(self, event: Event, thread_id: str | None, t_ms: int) -> None:
        data = event.data
        if data.source != FROM_GATEWAY:
            require_readable(data)
            # What the gateway saw a model say is not what the agent answered.
            self._fallbacks.see_completion(data, thread_id, t_ms)
        entry = _entry(event, thread_id, t_ms)
        entry.update(_llm_fields(data))
        self._shows_tool_requests |= data.source != FROM_GATEWAY or bool(entry["tools"])
        self._llm_calls.append(entry)
        self.record.events.append(entry)

    def _call_details(self, event: Event, thread_id: str | None, t_ms: int) -> None:
        earlier = (call for call in reversed(self._llm_calls) if call["spanId"] == event.span_id)
        if entry := next(earlier, None):
            given: Any = {key: value for key, value in _llm_fields(event.data).items() if value}
            entry.update(given)
            if event.data.source != FROM_GATEWAY:
                self._fallbacks.see_details(event.data, entry["threadId"], t_ms)

    def _agent_messages(self, event: Event, thread_id: str | None, t_ms: int) -> None:
        self._fallbacks.see_agent(event.data, thread_id, t_ms)

    def _tool_start(self, event: Event, thread_id: str | None, t_ms: int) -> None:
        entry = _entry(event, thread_id, t_ms)
        entry["kind"] = "tool_start"
        entry["tool"] = fields.text(event.data.tool_name) or ""
        entry["argsPreview"] = self._preview(event.data.args)
        entry["model"] = fields.model_name(event.data.model) or None
        if same_as := fields.text(event.data.same_as):
            entry["sameAs"] = same_as
        self._starts.append(entry)
        self.record.events.append(entry)
        if event.span_id is not None:
            self._running[event.span_id] = entry

    def _tool_end(self, event: Event, thread_id: str | None, t_ms: int) -> None:
        self._running.pop(event.span_id or "", None)
        entry = _entry(event, thread_id, t_ms)
        entry["kind"] = "tool_end"
        entry["tool"] = fields.text(event.data.tool_name) or ""
        entry["outputPreview"] = self._preview(event.data.output)
        entry["durationMs"] = fields.number(event.data.time_taken)
        self._ends.append(entry)
        self.record.events.append(entry)

    def _retrieval(self, event: Event, _: str | None, t_ms: int) -> None:
        self.record.retrievals = (self.record.retrievals or 0) + 1

    def _error(self, event: Event, _: str | None, t_ms: int) -> None:
        kind = fields.text(event.data.error_type) or "Error"
        message = fields.text(event.data.message) or ""
        self.record.errors.append(
            {"tMs": t_ms, "errorType": kind, "message": message, "spanId": event.span_id}
        )
        # Agency writes no toolCall for a tool that failed, only this.
        if kind == "toolError" and (start := self._running.pop(event.span_id or "", None)):
            entry = _entry(event, start["threadId"], t_ms)
            entry["kind"] = "tool_end"
            entry["tool"] = start["tool"]
            entry["outputPreview"] = ""
            entry["durationMs"] = t_ms - start["tMs"]
            entry["error"] = message
            self._ends.append(entry)
            self.record.events.append(entry)

    def _turn(self, event: Event, _: str | None, t_ms: int) -> None:
        data, text = event.data, json_text.value_text(json_text.decode(event.data.value))
        content = self._capped(StatelogEvalValue(text)).value
        self.record.turns = self.record.turns or []
        self.record.turns.append(
            RecordTurn(fields.text(data.role) or "user", content, t_ms, bool(data.given))
        )

    def _trial_end(self, event: Event, _: str | None, t_ms: int) -> None:
        data, record = event.data, self.record
        if (took := fields.number(data.time_taken)) is not None:
            self._agent_ms = round(took)
        if (changes := json_text.decode(data.changed_files)) is not None:
            found = msgspec.convert(changes, list[FileChange])
            record.changed_files = {entry.path: entry.change for entry in found}
        if data.calls_hidden is not None:
            record.calls_hidden = bool(data.calls_hidden)
        if data.gateway is not None:
            record.gateway = msgspec.convert(data.gateway, GatewayTotals)
        if data.unmarked_functions is not None and not self._shows_tool_requests:
            record.unmarked_functions = msgspec.convert(data.unmarked_functions, list[str])
        if data.reported is not None:
            record.reported = msgspec.convert(data.reported, Reported)
        if data.user is not None:
            record.user = msgspec.convert(data.user, UserSpend)

    def _interrupt(self, event: Event, _: str | None, t_ms: int) -> None:
        if isinstance(event.data.interrupt_id, str):
            self._interrupts.append((t_ms, event.data))


def _entry(event: Event, thread_id: str | None, t_ms: int) -> RecordEvent:
    return {
        "tMs": t_ms,
        "threadId": thread_id,
        "spanId": event.span_id,
        "parentSpanId": event.parent_span_id,
    }


def _llm_fields(data: EventData) -> RecordEvent:
    return {
        "kind": "llm",
        "model": fields.model_name(data.model),
        "tools": _tool_names(data.tools),
        "durationMs": fields.number(data.time_taken),
        "costUsd": fields.number(fields.member(data.cost, "totalCost")),
        "tokensIn": fields.number(fields.member(data.usage, "inputTokens")) or None,
        "tokensOut": fields.number(fields.member(data.usage, "outputTokens")) or None,
    }


def _tool_names(tools: msgspec.Raw) -> list[str]:
    try:
        # Skips each tool's schema, which is most of the text.
        names = [tool.name for tool in _tools_decoder.decode(tools) or ()]
    except msgspec.DecodeError:
        names = [fields.member(tool, "name") for tool in fields.items(tools)]
    return [name for name in names if isinstance(name, str)]


_HANDLERS: dict[str, Callable[[_Builder, Event, str | None, int], None]] = {
    "evalValueRecorded": _Builder._value,
    "evalInputRecorded": _Builder._value,
    "evalOutputRecorded": _Builder._output,
    "agentEnd": _Builder._agent_end,
    "threadCreated": _Builder._thread,
    "promptCompletion": _Builder._completion,
    CALL_DETAILS: _Builder._call_details,
    "agentMessages": _Builder._agent_messages,
    "toolCallStart": _Builder._tool_start,
    "toolCall": _Builder._tool_end,
    RETRIEVAL: _Builder._retrieval,
    "error": _Builder._error,
    "turn": _Builder._turn,
    "trialEnd": _Builder._trial_end,
    **dict.fromkeys(interrupts.EVENT_TYPES, _Builder._interrupt),
}
