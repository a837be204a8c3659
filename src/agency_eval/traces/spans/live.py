"""Recording the spans of a running program. Importing this needs the `otel` extra.

OpenTelemetry lets a process set its tracer provider only once, so setting ours would lock out the
user's. We set none. We listen to every provider instead, and stand in only while there is none.
"""

# A provider uses a thread pool after a fork, and hangs unless the pool's own hook comes first.
import concurrent.futures.thread  # noqa: F401
import functools
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from opentelemetry import trace as api
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from agency_eval.core.messages import warn
from agency_eval.traces.repeats import Repeats, Report
from agency_eval.traces.spans.conventions import Span
from agency_eval.traces.spans.converter import Converter, SpanEvent


def install(current_scope: Callable[[], Any]) -> None:
    listener = _Listener(current_scope)
    for processor in (sdk.SynchronousMultiSpanProcessor, sdk.ConcurrentMultiSpanProcessor):
        processor.on_start = _then(processor.on_start, listener.on_start)  # type: ignore[method-assign]
        processor.on_end = _then(processor.on_end, listener.on_end)  # type: ignore[method-assign]

    # These two names are private. A function that a tracer decorated before now holds on to the
    # public methods as they were, and a tracer has no public name. tests/traces guards both.
    usual_tracer = vars(api.ProxyTracer)["_tracer"].fget

    def tracer(proxy: api.ProxyTracer) -> Any:
        usual = usual_tracer(proxy)
        is_unheard = isinstance(usual, api.NoOpTracer) and current_scope()
        return _stand_in(proxy._instrumenting_module_name) if is_unheard else usual

    api.ProxyTracer._tracer = property(tracer)  # type: ignore[method-assign, assignment]


@functools.cache
def _stand_in(instrumentor: str) -> api.Tracer:
    # A long conversation has more than the default 128 attributes, and would lose its first.
    limits = sdk.SpanLimits(max_span_attributes=100_000)
    # The provider is not kept, as one that is alive starts threads in each fork.
    return sdk.TracerProvider(
        ALWAYS_ON, Resource.get_empty(), shutdown_on_exit=False, span_limits=limits
    ).get_tracer(instrumentor)


def _then(method: Callable[..., None], listen: Callable[[Any], None]) -> Callable[..., None]:
    @functools.wraps(method)
    def both(self: object, span: Any, *args: Any, **kwargs: Any) -> None:
        method(self, span, *args, **kwargs)
        try:
            listen(span)
        except (ValueError, TypeError, OSError) as error:  # Watching must never break the agent.
            warn(f"the span {span.name!r} was not recorded: {error}")

    return both


class _Open(msgspec.Struct):
    """A running span. It may end on another thread, so it keeps the scope in which it started."""

    live: Any
    scope: Any
    within_tool: str | None
    """The `@tool` that was running as it started."""
    tool_report: Report | None = None
    is_repeat: bool = False


class _Listener:
    def __init__(self, current_scope: Callable[[], Any]) -> None:
        self._current_scope = current_scope
        self._converter = Converter()
        self._open: dict[int, _Open] = {}

    def on_start(self, live: Any) -> None:
        parent = self._open.get(live.parent.span_id) if live.parent else None
        current = self._current_scope()
        if scope := (parent.scope if parent else current):
            scope.trace.repeats = scope.trace.repeats or Repeats()
            opened = self._open[live.context.span_id] = _Open(live, scope, current and current.tool)
            events = self._converter.start(_span(live), self._ancestors(live), scope.thread_id)
            _write(opened, events, is_running=True)

    def on_end(self, live: Any) -> None:
        if opened := self._open.pop(live.context.span_id, None):
            span, thread_id = _span(live), opened.scope.thread_id
            if opened.tool_report:
                opened.tool_report.end_ns = span.end_ns
            _write(opened, self._converter.end(span, self._ancestors(live), thread_id))

    def _ancestors(self, live: Any) -> list[Span]:
        ancestors = []
        while live.parent and (opened := self._open.get(live.parent.span_id)):
            live = opened.live
            ancestors.append(_span(live))
        return ancestors


def _span(live: Any) -> Span:
    failed = live.status.status_code is api.StatusCode.ERROR
    return Span(
        span_id=f"{live.context.span_id:016x}",
        parent_id=f"{live.parent.span_id:016x}" if live.parent else None,
        name=live.name,
        start_ns=live.start_time,
        end_ns=live.end_time or live.start_time,
        attributes=live.attributes,
        error=(live.status.description or "failed") if failed else None,
        source=live.instrumentation_scope.name if live.instrumentation_scope else "",
    )


def _write(opened: _Open, events: Iterable[SpanEvent], *, is_running: bool = False) -> None:
    """Record a span's events, but no call that another source has reported."""
    trace = opened.scope.trace
    for span, data in events:
        span_id = span.span_id
        report = Report(span.source, span_id, span.start_ns, None if is_running else span.end_ns)
        if data["type"] == "promptCompletion":
            report.completion = data
            span_id, data = trace.repeats.once(report)
        elif data["type"] == "toolCallStart":
            report.tool, report.args, opened.tool_report = data["toolName"], data["args"], report
            is_within = report.tool == opened.within_tool
            opened.is_repeat = is_within or trace.repeats.original_of(report) is not None
            data |= {} if opened.is_repeat else trace.repeats.other_name(report)
        for writer in () if opened.is_repeat else trace.writers:
            writer.write(span_id, span.parent_id, data)
