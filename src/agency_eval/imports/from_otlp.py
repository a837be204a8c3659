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
from agency_eval.traces.spans.converter import Converter, moment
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
    places = {(key, span.span_id) for span, key in calls}
    repeats, moved = Repeats(), set()
    for span, key in sorted(calls, key=lambda call: (call[0].start_ns, -call[0].end_ns)):
        if (key, span.parent_id or "") in places:
            continue
        report = Report(span.source, f"{key} {span.span_id}", span.start_ns, span.end_ns)
        report.completion = llm_fields(span)
        if first := repeats.original_of(report):
            home, _, parent_id = first.span_id.partition(" ")
            is_alone = all(
                other.kind == "other" or other.parent_id == span.span_id
                for other in traces[key]
                if other is not span
            )
            if home == key or is_alone:
                span.parent_id = parent_id
            if home != key and is_alone:
                traces[home] += traces[key]
                moved.add(key)
    return {key: spans for key, spans in traces.items() if key not in moved}


def _imported(place: str, trace_id: str, spans: list[Span]) -> Imported:
    by_id = {span.span_id: span for span in spans}
    known = [(span, _ancestors(span, by_id, place)) for span in spans if span.kind != "other"]
    converter = Converter()
    for span in spans:
        converter.learn(span)
    events = [
        event
        for span, ancestors in sorted(known, key=lambda entry: (-len(entry[1]), entry[0].start_ns))
        for event in converter.end(span, ancestors, TOP_THREAD)
    ]
    events.sort(key=lambda event: event[1]["timestamp"])
    top = [span for span, ancestors in known if all(a.kind == "other" for a in ancestors)]
    first, last = min(top, key=lambda span: span.start_ns), max(top, key=lambda span: span.end_ns)
    task = _boundary(first, ("input.value",), ("input", "question", "query"))
    own = [data for _, data in events if data["type"] == "agentMessages"]
    prompts = (data.get("messages") or () for data in (*own, *(data for _, data in events)))
    prompt: Any = next((found for found in prompts if any(_said(found, "user"))), [])
    asked = _said(prompt, "user")
    output = _boundary(last, ("final_result", "output.value"), ("answer", "output", "result"))
    if output is UNSET:
        on_top = [d for _, d in events if "completion" in d and d["threadId"] == TOP_THREAD]
        replies = [data["completion"] for data in own if data["completion"]]
        replies = replies or [data["completion"] for data in on_top if data not in own]
        if replies and replies[-1] and replies[-1]["output"] and not replies[-1]["toolCalls"]:
            output = replies[-1]["output"]
    # Without a reply between them, several user messages are a task with its context.
    is_chat = task is UNSET and len(asked) > 1 and bool(_said(prompt, "assistant"))
    spoken = (m for m in prompt if is_chat and m["role"] in ("user", "assistant") and m["content"])
    if task is UNSET:
        task = asked[0] if asked else None
    return Imported(
        place=place,
        id=trace_id if task is None else None,
        task=task,
        turns=asked[1:] if is_chat else [],
        output=output,
        error=last.error,
        events=[
            *(turn_event(message["role"], message["content"]) for message in spoken),
            *((span.span_id, span.parent_id, data) for span, data in events),
        ],
        started=moment(first.start_ns),
        ended=moment(last.end_ns),
    )


def _said(messages: Iterable[dict[str, Any]], role: str) -> list[str]:
    return [str(m["content"]) for m in messages if m["role"] == role and m["content"]]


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
    state = structure_in(value)
    if not isinstance(state, dict | list) or "final_result" in span.attributes:
        return state
    members = (fields.member(state, key) for key in state_keys)
    picked = next((member for member in members if member is not None), UNSET)
    is_conversation = isinstance(state, list) or "messages" in state
    return state if picked is UNSET and not is_conversation else picked
