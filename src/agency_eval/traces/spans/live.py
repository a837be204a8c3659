"""Recording the spans of a running program. Importing this needs the `otel` extra.

OpenTelemetry lets a process set its tracer provider only once, so setting ours would lock out the
user's. We set none. We listen to every provider instead, and stand in only while there is none.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from opentelemetry import trace as api
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from agency_eval.core.messages import warn
from agency_eval.traces.spans.conventions import Span
from agency_eval.traces.spans.converter import Converter, SpanEvent


def install(current_scope: Callable[[], Any]) -> None:
    listener = _Listener(current_scope)
    for processor in (sdk.SynchronousMultiSpanProcessor, sdk.ConcurrentMultiSpanProcessor):
        processor.on_start = _then(processor.on_start, listener.on_start)  # type: ignore[method-assign]
        processor.on_end = _then(processor.on_end, listener.on_end)  # type: ignore[method-assign]

    # A long conversation has more than the default 128 attributes, and would lose its first.
    limits = sdk.SpanLimits(max_span_attributes=100_000)
    provider = sdk.TracerProvider(
        ALWAYS_ON, Resource.get_empty(), shutdown_on_exit=False, span_limits=limits
    )
    stand_in = provider.get_tracer(__name__)
    usual_tracer = vars(api.ProxyTracer)["_tracer"].fget

    def tracer(proxy: api.ProxyTracer) -> Any:
        usual = usual_tracer(proxy)
        return stand_in if isinstance(usual, api.NoOpTracer) and current_scope() else usual

    api.ProxyTracer._tracer = property(tracer)  # type: ignore[method-assign, assignment]


def _then(method: Callable[..., None], listen: Callable[[Any], None]) -> Callable[..., None]:
    @functools.wraps(method)
    def both(self: object, span: Any, *args: Any, **kwargs: Any) -> None:
        method(self, span, *args, **kwargs)
        try:
            listen(span)
        except (ValueError, TypeError, OSError) as error:  # Watching must never break the agent.
            warn(f"the span {span.name!r} was not recorded: {error}")

    return both


class _Listener:
    def __init__(self, current_scope: Callable[[], Any]) -> None:
        self._current_scope = current_scope
        self._converter = Converter()
        # A span may end on another thread, so it keeps the scope in which it started.
        self._open: dict[int, tuple[Any, Any]] = {}

    def on_start(self, live: Any) -> None:
        parent = self._open.get(live.parent.span_id) if live.parent else None
        if scope := (parent[1] if parent else self._current_scope()):
            self._open[live.context.span_id] = live, scope
            _write(
                scope, self._converter.start(_span(live), self._ancestors(live), scope.thread_id)
            )

    def on_end(self, live: Any) -> None:
        if opened := self._open.pop(live.context.span_id, None):
            scope = opened[1]
            _write(scope, self._converter.end(_span(live), self._ancestors(live), scope.thread_id))

    def _ancestors(self, live: Any) -> list[Span]:
        ancestors = []
        while live.parent and (opened := self._open.get(live.parent.span_id)):
            live = opened[0]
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
    )


def _write(scope: Any, events: Iterable[SpanEvent]) -> None:
    for span, data in events:
        for writer in scope.trace.writers:
            writer.write(span.span_id, span.parent_id, data)
