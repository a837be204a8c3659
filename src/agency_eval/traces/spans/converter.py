"""Turning spans into events as they end, so that no call is counted twice."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from agency_eval.core.clock import EPOCH
from agency_eval.traces.events import RETRIEVAL, error_event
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
        self._only_parameters: dict[str, str] = {}

    def learn(self, span: Span) -> None:
        """Note the names of tools' arguments, as LangChain's span leaves out a lone one's."""
        if span.kind == "llm":
            self._only_parameters |= conventions.only_parameters(span)

    def start(self, span: Span, ancestors: Sequence[Span], thread_id: str) -> Iterator[SpanEvent]:
        """Optional. It makes a tool that never ends show as incomplete."""
        is_ready = span.kind == "tool" and conventions.tool_args(span) is not None
        if is_ready and not _repeats_a_tool(span, ancestors):
            self._started.add(span.span_id)
            yield _tool_start(span, self._tool_fields(span, _thread(ancestors, thread_id)))

    def end(self, span: Span, ancestors: Sequence[Span], thread_id: str) -> Iterator[SpanEvent]:
        thread_id = _thread(ancestors, thread_id)
        if span.kind == "tool" and not _repeats_a_tool(span, ancestors):
            fields = self._tool_fields(span, thread_id)
            if span.span_id not in self._started:
                yield _tool_start(span, fields)
            self._started.discard(span.span_id)
            yield span, _tool_end(span, fields)
        elif span.kind == "retrieval":
            # One that combines or reranks others has the documents that the agent really got.
            if all(ancestor.kind != "retrieval" for ancestor in ancestors):
                yield span, _retrieval(span) | {"threadId": thread_id} | _ending(span)
        elif own := conventions.agent_messages(span):
            if all(a.kind != "tool" and not conventions.agent_messages(a) for a in ancestors):
                yield span, {"type": "agentMessages", **own, "threadId": thread_id, **_ending(span)}
        elif span.kind == "llm":
            yield from self._end_llm_span(span, ancestors, thread_id)

    def _end_llm_span(
        self, span: Span, ancestors: Sequence[Span], thread_id: str
    ) -> list[SpanEvent]:
        """Return a model call's events, or hold them for an outer span of the same call."""
        self.learn(span)
        calls = self._llm_calls(span, thread_id)
        outer = next((a for a in ancestors if a.kind != "other"), None)
        if outer and outer.kind == "llm":  # A framework and the SDK under it each make a span.
            self._held.setdefault(outer.span_id, []).extend(calls)
            return []
        return calls

    def _tool_fields(self, span: Span, thread_id: str) -> dict[str, Any]:
        name, args = conventions.tool_name(span), conventions.tool_args(span)
        parameter = self._only_parameters.get(name)
        if parameter and args is not None and not isinstance(args, dict):
            args = {parameter: args}
        return {"toolName": name, "args": args, "threadId": thread_id}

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
        events = inner if completions else [*inner, (span, own)]
        if any(data["type"] == "toolCallStart" for _, data in inner):
            return events
        for tool in conventions.server_tool_spans(span):
            fields = self._tool_fields(tool, thread_id)
            events += [_tool_start(tool, fields), (tool, _tool_end(tool, fields))]
        return events


def _repeats_a_tool(span: Span, ancestors: Sequence[Span]) -> bool:
    outer = next((ancestor for ancestor in ancestors if ancestor.kind != "other"), None)
    return (
        outer is not None
        and outer.kind == "tool"
        and conventions.tool_name(outer) == conventions.tool_name(span)
    )


def _retrieval(span: Span) -> dict[str, Any]:
    if span.error is not None:
        return error_event(span.error, "retrievalError")
    return {"type": RETRIEVAL, **conventions.retrieval_fields(span)}


def _thread(ancestors: Sequence[Span], thread_id: str) -> str:
    """What happens inside a tool is not the conversation that the user sees."""
    return next((f"tool-{span.span_id}" for span in ancestors if span.kind == "tool"), thread_id)


def _ending(span: Span) -> dict[str, Any]:
    return {"timeTaken": (span.end_ns - span.start_ns) / 1e6, "timestamp": moment(span.end_ns)}


def _tool_start(span: Span, fields: dict[str, Any]) -> SpanEvent:
    return span, {"type": "toolCallStart", **fields, "timestamp": moment(span.start_ns)}


def _tool_end(span: Span, fields: dict[str, Any]) -> dict[str, Any]:
    output, error = conventions.tool_outcome(span)
    if error is not None:
        return error_event(error, "toolError") | _ending(span)
    return {"type": "toolCall", **fields, "output": output, **_ending(span)}
