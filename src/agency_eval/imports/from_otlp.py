"""One result from each OTLP trace."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import UNSET

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.json_text import structure_in
from agency_eval.core.limits import MAX_NESTING
from agency_eval.core.messages import counted, warn
from agency_eval.imports.imported import Imported, turn_event
from agency_eval.records import fields
from agency_eval.traces.repeats import Repeats, Report
from agency_eval.traces.scope import TOP_THREAD
from agency_eval.traces.spans.conventions import Span, llm_fields
from agency_eval.traces.spans.converter import Converter, SpanEvent, moment
from agency_eval.traces.spans.otlp import read_traces


def from_otlp(path: StrPath) -> Iterator[Imported]:
    traces = _with_repeats_nested(read_traces(path))
    agent_traces = {
        key: spans for key, spans in traces.items() if any(s.kind != "other" for s in spans)
    }
    if skipped := len(traces) - len(agent_traces):
        warn(f"{path}: skipped {counted(skipped, 'trace')} without an agent, LLM or tool span.")
    for trace_id, spans in agent_traces.items():
        yield _imported(f"{path}, trace {trace_id}", trace_id, spans)


def _with_repeats_nested(traces: dict[str, list[Span]]) -> dict[str, list[Span]]:
    """Put an SDK's span under the framework's for the same call, even from a trace of its own."""
    calls = [(span, key) for key, spans in traces.items() for span in spans if span.kind == "llm"]
    if len({span.source for span, _ in calls}) < 2:
        return traces
    moved = set()
    for span, key, original_key, original_id in _repeated_calls(calls):
        if original_key == key:
            span.parent_id = original_id
        elif _is_alone(span, traces[key]):
            span.parent_id = original_id
            traces[original_key] += traces[key]
            moved.add(key)
    return {key: spans for key, spans in traces.items() if key not in moved}


def _repeated_calls(calls: list[tuple[Span, str]]) -> Iterator[tuple[Span, str, str, str]]:
    """Yield each span that repeats a call, its trace, and the original's trace and span id."""
    places = {(key, span.span_id) for span, key in calls}
    repeats = Repeats()
    for span, key in sorted(calls, key=lambda call: (call[0].start_ns, -call[0].end_ns)):
        if (key, span.parent_id or "") in places:
            continue  # It is under a call's span already.
        report = Report(span.source, f"{key} {span.span_id}", span.start_ns, span.end_ns)
        report.completion = llm_fields(span)
        if original := repeats.original_of(report):
            original_key, _, original_id = original.span_id.partition(" ")
            yield span, key, original_key, original_id


def _is_alone(span: Span, trace: list[Span]) -> bool:
    """Say whether a trace holds no agent, model or tool but this span and its children."""
    others = (other for other in trace if other is not span)
    return all(other.kind == "other" or other.parent_id == span.span_id for other in others)


def _imported(place: str, trace_id: str, spans: list[Span]) -> Imported:
    """Read one trace. The outermost spans give its task and output, or else its messages do."""
    nested = _with_ancestors(spans, place)
    events = _events(spans, nested)
    first, last = _outermost(nested)
    event_data = [data for _, data in events]

    imported = Imported(
        place=place, error=last.error, started=moment(first.start_ns), ended=moment(last.end_ns)
    )
    imported.task = _boundary(first, ("input.value",), ("input", "question", "query"))
    if imported.task is UNSET:
        _take_task_from(_first_prompt(event_data), imported)
    if imported.task is None:
        imported.id = trace_id
    imported.output = _boundary(
        last, ("final_result", "output.value"), ("answer", "output", "result")
    )
    if imported.output is UNSET:
        imported.output = _last_answer(event_data)
    imported.events += [(span.span_id, span.parent_id, data) for span, data in events]
    return imported


def _with_ancestors(spans: list[Span], place: str) -> list[tuple[Span, list[Span]]]:
    """Pair each span of an agent, a model or a tool with the spans that it lies within."""
    by_id = {span.span_id: span for span in spans}
    return [(span, _ancestors(span, by_id, place)) for span in spans if span.kind != "other"]


def _events(spans: list[Span], nested: list[tuple[Span, list[Span]]]) -> list[SpanEvent]:
    """Convert the spans to events, in the order of time."""
    converter = Converter()
    for span in spans:
        converter.learn(span)
    events: list[SpanEvent] = []
    # The innermost go first, as they would have ended.
    for span, ancestors in sorted(nested, key=lambda entry: (-len(entry[1]), entry[0].start_ns)):
        events += converter.end(span, ancestors, TOP_THREAD)
    return sorted(events, key=lambda event: event[1]["timestamp"])


def _outermost(nested: list[tuple[Span, list[Span]]]) -> tuple[Span, Span]:
    """Of the spans that lie within no other, return the first to start and the last to end."""
    top = [span for span, ancestors in nested if all(a.kind == "other" for a in ancestors)]
    return min(top, key=lambda span: span.start_ns), max(top, key=lambda span: span.end_ns)


def _agents_own(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """List the events that hold an agent's own messages, which beat those of a call within it."""
    return [data for data in events if data["type"] == "agentMessages"]


def _first_prompt(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the first list of messages in which the user says something."""
    for data in [*_agents_own(events), *events]:
        messages: list[dict[str, Any]] = data.get("messages") or []
        if _said(messages, "user"):
            return messages
    return []


def _take_task_from(prompt: list[dict[str, Any]], imported: Imported) -> None:
    """Make the user's first message the task, and the rest of a conversation its turns."""
    asked = _said(prompt, "user")
    imported.task = asked[0] if asked else None
    # Without a reply between them, several user messages are a task with its context.
    if len(asked) > 1 and _said(prompt, "assistant"):
        imported.turns = asked[1:]
        imported.events = [
            turn_event(message["role"], message["content"])
            for message in prompt
            if message["role"] in ("user", "assistant") and message["content"]
        ]


def _last_answer(events: list[dict[str, Any]]) -> Any:
    """Return the text of the last reply, or UNSET if there is none or it calls a tool."""
    own = _agents_own(events)
    replies = [data["completion"] for data in own if data["completion"]]
    if not replies:
        replies = [data["completion"] for data in events if _is_top_call(data)]
    last = replies[-1] if replies else None
    return last["output"] if last and last["output"] and not last["toolCalls"] else UNSET


def _is_top_call(data: dict[str, Any]) -> bool:
    is_call = "completion" in data and data["type"] != "agentMessages"
    return is_call and data["threadId"] == TOP_THREAD


def _said(messages: Iterable[dict[str, Any]], role: str) -> list[str]:
    return [str(m["content"]) for m in messages if m["role"] == role and m["content"]]


def _ancestors(span: Span, by_id: dict[str, Span], place: str) -> list[Span]:
    ancestors = []
    while parent := by_id.get(span.parent_id or ""):
        ancestors.append(parent)
        span = parent
        if len(ancestors) > MAX_NESTING:
            raise InputError(
                f"{place}: its spans form a loop, or nest over {MAX_NESTING} deep. "
                "Remove that trace."
            )
    return ancestors


def _boundary(span: Span, attributes: tuple[str, ...], state_keys: tuple[str, ...]) -> Any:
    """Return what went into or came out of the whole agent. A chain gives all of its state."""
    value = span.first(*attributes) if span.kind == "agent" else None
    if value is None:
        return UNSET
    state = structure_in(value)
    if not isinstance(state, dict | list) or "final_result" in span.attributes:
        return state
    members = (fields.member(state, key) for key in state_keys)
    picked = next((member for member in members if member is not None), UNSET)
    is_conversation = isinstance(state, list) or "messages" in state
    return state if picked is UNSET and not is_conversation else picked
