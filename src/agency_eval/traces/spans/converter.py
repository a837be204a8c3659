"""Turning spans into events as they end, so that no call is counted twice."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from agency_eval.core.clock import EPOCH
from agency_eval.traces.events import error_event
from agency_eval.traces.spans import conventions
from agency_eval.traces.spans.conventions import Span

SpanEvent = tuple[Span, dict[str, Any]]


def moment(nanoseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=nanoseconds // 1000)


class Converter:
    """`ancestors` go from a span's parent outwards, and a span must end before they do."""

    def __init__(self) -> None:
        self._held: dict[str, list[SpanEvent]] = {}
        self._started: set[str] = set()

    def start(self, span: Span, ancestors: Sequence[Span], thread_id: str) -> Iterator[SpanEvent]:
        """Optional. It makes a tool that never ends show as incomplete."""
        is_ready = span.kind == "tool" and conventions.tool_args(span) is not None
        if is_ready and not _repeats_a_tool(span, ancestors):
            self._started.add(span.span_id)
            yield _tool_start(span, _thread(ancestors, thread_id))

    def end(self, span: Span, ancestors: Sequence[Span], thread_id: str) -> Iterator[SpanEvent]:
        thread_id = _thread(ancestors, thread_id)
        if span.kind == "tool" and not _repeats_a_tool(span, ancestors):
            if span.span_id not in self._started:
                yield _tool_start(span, thread_id)
            self._started.discard(span.span_id)
            yield span, _tool_end(span, thread_id)
        elif span.kind == "llm":
            # A framework and the SDK under it each make a span for the same call.
            calls = self._llm_calls(span, thread_id)
            outer = next((a for a in ancestors if a.kind != "other"), None)
            if outer and outer.kind == "llm":
                self._held.setdefault(outer.span_id, []).extend(calls)
            else:
                yield from calls

    def _llm_calls(self, span: Span, thread_id: str) -> list[SpanEvent]:
        inner = self._held.pop(span.span_id, [])
        if span.error is not None:
            return inner or [(span, error_event(span.error, "llmError") | _ending(span))]
        own = {
            "type": "promptCompletion",
            **conventions.llm_fields(span),
            "threadId": thread_id,
            **_ending(span),
        }
        completions = [data for _, data in inner if data["type"] == "promptCompletion"]
        if len(completions) == 1:
            completions[0].update(
                {key: value for key, value in own.items() if not completions[0][key]}
            )
        return inner if completions else [*inner, (span, own)]


def _repeats_a_tool(span: Span, ancestors: Sequence[Span]) -> bool:
    outer = next((ancestor for ancestor in ancestors if ancestor.kind != "other"), None)
    return (
        outer is not None
        and outer.kind == "tool"
        and conventions.tool_name(outer) == conventions.tool_name(span)
    )


def _thread(ancestors: Sequence[Span], thread_id: str) -> str:
    """What happens inside a tool is not the conversation that the user sees."""
    return next((f"tool-{span.span_id}" for span in ancestors if span.kind == "tool"), thread_id)


def _ending(span: Span) -> dict[str, Any]:
    return {"timeTaken": (span.end_ns - span.start_ns) / 1e6, "timestamp": moment(span.end_ns)}


def _tool_fields(span: Span, thread_id: str) -> dict[str, Any]:
    return {
        "toolName": conventions.tool_name(span),
        "args": conventions.tool_args(span),
        "threadId": thread_id,
    }


def _tool_start(span: Span, thread_id: str) -> SpanEvent:
    return span, {
        "type": "toolCallStart",
        **_tool_fields(span, thread_id),
        "timestamp": moment(span.start_ns),
    }


def _tool_end(span: Span, thread_id: str) -> dict[str, Any]:
    if span.error is not None:
        return error_event(span.error, "toolError") | _ending(span)
    output = conventions.tool_result(span)
    return {"type": "toolCall", **_tool_fields(span, thread_id), "output": output, **_ending(span)}
