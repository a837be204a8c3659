"""One result from each OTLP trace."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.limits import MAX_NESTING
from agency_eval.core.messages import counted, warn
from agency_eval.records import fields
from agency_eval.runs.importing.imported import Imported
from agency_eval.traces.scope import TOP_THREAD
from agency_eval.traces.spans.conventions import Span, parsed
from agency_eval.traces.spans.converter import Converter, moment
from agency_eval.traces.spans.otlp import read_traces


def from_otlp(path: StrPath) -> Iterator[Imported]:
    traces = read_traces(path)
    agent_traces = {
        key: spans for key, spans in traces.items() if any(s.kind != "other" for s in spans)
    }
    if skipped := len(traces) - len(agent_traces):
        warn(f"{path}: skipped {counted(skipped, 'trace')} without an agent, LLM or tool span.")
    for trace_id, spans in agent_traces.items():
        yield _imported(f"{path}, trace {trace_id}", trace_id, spans)


def _imported(place: str, trace_id: str, spans: list[Span]) -> Imported:
    by_id = {span.span_id: span for span in spans}
    known = [(span, _ancestors(span, by_id, place)) for span in spans if span.kind != "other"]
    converter = Converter()
    events = [
        event
        for span, ancestors in sorted(known, key=lambda entry: (-len(entry[1]), entry[0].start_ns))
        for event in converter.end(span, ancestors, TOP_THREAD)
    ]
    events.sort(key=lambda event: event[1]["timestamp"])
    top = [span for span, ancestors in known if all(a.kind == "other" for a in ancestors)]
    first, last = min(top, key=lambda span: span.start_ns), max(top, key=lambda span: span.end_ns)
    task = _boundary(first, ("input.value",), ("input", "question", "query"))
    if task is UNSET:
        asked = (message for _, data in events for message in data.get("messages") or ())
        task = next((m["content"] for m in asked if m["role"] == "user" and m["content"]), None)
    output = _boundary(last, ("final_result", "output.value"), ("answer", "output", "result"))
    if output is UNSET:
        replies = [
            d["completion"] for _, d in events if "completion" in d and d["threadId"] == TOP_THREAD
        ]
        if replies and replies[-1] and replies[-1]["output"] and not replies[-1]["toolCalls"]:
            output = replies[-1]["output"]
    return Imported(
        place=place,
        id=trace_id if task is None else None,
        task=task,
        output=output,
        error=last.error,
        events=[(span.span_id, span.parent_id, data) for span, data in events],
        started=moment(first.start_ns),
        ended=moment(last.end_ns),
    )


def _ancestors(span: Span, by_id: dict[str, Span], place: str) -> list[Span]:
    ancestors = []
    while parent := by_id.get(span.parent_id or ""):
        ancestors.append(span := parent)
        if len(ancestors) > MAX_NESTING:
            raise InputError(
                f"{place}: its spans form a loop, or nest over {MAX_NESTING} deep. "
                "Remove that trace."
            )
    return ancestors


def _boundary(span: Span, attributes: tuple[str, ...], state_keys: tuple[str, ...]) -> Any:
    """What went into or came out of the whole agent. A chain gives all of its state."""
    value = span.first(*attributes) if span.kind == "agent" else None
    if value is None:
        return UNSET
    state = parsed(value)
    if not isinstance(state, dict | list) or "final_result" in span.attributes:
        return state
    members = (fields.member(state, key) for key in state_keys)
    picked = next((member for member in members if member is not None), UNSET)
    is_conversation = isinstance(state, list) or "messages" in state
    return state if picked is UNSET and not is_conversation else picked
