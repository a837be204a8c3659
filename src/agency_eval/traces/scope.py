"""Which trace, thread and span the running code records into."""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import msgspec

from agency_eval.core.messages import warn
from agency_eval.traces.writer import Writer, new_id

if TYPE_CHECKING:
    from agency_eval.traces.repeats import Repeats

STATELOG_VARIABLE = "AGENCY_EVAL_STATELOG"
TRACE_ID_VARIABLE = "AGENCY_TRACE_ID"
TOP_THREAD = "0"


class Trace:
    def __init__(self, writers: list[Writer], on_emit: Callable[[Any], object] | None) -> None:
        self.writers = writers
        self.on_emit = on_emit
        self.thread_numbers = itertools.count(1)
        self.opened_on = threading.current_thread()
        self.repeats: Repeats | None = None
        """Set once a span is seen, as until then no call can be reported twice."""


class Scope(msgspec.Struct, frozen=True):
    trace: Trace
    thread_id: str
    span_id: str
    parent_span_id: str | None
    tool: str | None = None
    """The tool whose call this is."""

    def record(self, data: dict[str, Any]) -> None:
        for writer in self.trace.writers:
            writer.write(self.span_id, self.parent_span_id, data)

    def child(self, thread_id: str | None = None, tool: str | None = None) -> "Scope":
        return Scope(self.trace, thread_id or self.thread_id, new_id(), self.span_id, tool)


_current: ContextVar[Scope | None] = ContextVar("agency_eval_scope", default=None)
_open: dict[Trace, Scope] = {}
_ambient: Scope | None = None
marked_tools: set[str] = set()
"""The names of the tools that this process has marked."""


def current() -> Scope | None:
    """The scope to record into, or None outside a trace."""
    if (scope := _current.get()) is not None:
        return scope
    # A pool thread inherits no context. The main thread and a trace's own thread do, so code
    # there that has none really is outside the trace.
    thread = threading.current_thread()
    scopes = [scope for trace, scope in list(_open.items()) if trace.opened_on is not thread]
    if not scopes or len(scopes) < len(_open) or thread is threading.main_thread():
        return _ambient
    if len(scopes) == 1:
        return scopes[0]
    warn(
        "an event was not recorded: several traces are open and this thread belongs to none. "
        "Start its work with contextvars.copy_context().run or asyncio.to_thread."
    )
    return None


@contextlib.contextmanager
def entered(scope: Scope) -> Iterator[None]:
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)


@contextlib.contextmanager
def open_trace(path: str, on_emit: Callable[[Any], object] | None) -> Iterator[Scope]:
    """Start a trace in a file of its own, and make it the current one."""
    host = _ambient if _current.get() is None else None
    if host and os.path.realpath(path) == os.path.realpath(os.environ.get(STATELOG_VARIABLE, "")):
        own = []
    else:
        own = [Writer(path, new_id(), fresh=True)]
    # A script that opens its own trace under `eval run` is recorded by the run as well.
    scope = _start(Trace(own + (host.trace.writers if host else []), on_emit))
    _open[scope.trace] = scope
    try:
        with entered(scope):
            yield scope
    finally:
        del _open[scope.trace]
        scope.trace.writers = []
        for writer in own:
            writer.close()


def open_ambient_trace() -> None:
    """Record this whole process into the file that the environment names, if it names one."""
    global _ambient
    path = os.environ.get(STATELOG_VARIABLE)
    if path and _ambient is None:
        # Processes that share a trace id share the file; a process with none starts afresh.
        shared_id = os.environ.get(TRACE_ID_VARIABLE)
        trace_id = os.environ[TRACE_ID_VARIABLE] = shared_id or new_id()
        _ambient = _start(Trace([Writer(path, trace_id, fresh=not shared_id)], None))


def record_process_into(path: str) -> Writer:
    """Record this whole process into `path` from now on, and return its writer."""
    if _ambient is not None:
        _ambient.trace.writers[0].move_to(path)
    os.environ[STATELOG_VARIABLE] = path
    open_ambient_trace()
    assert _ambient
    return _ambient.trace.writers[0]


@functools.cache
def watch_spans() -> None:
    """Start recording frameworks' LLM and tool spans, if the `otel` extra is installed."""
    with contextlib.suppress(ImportError):
        from agency_eval.traces.spans import live

        live.install(current)


def _start(trace: Trace) -> Scope:
    watch_spans()
    scope = Scope(trace, TOP_THREAD, new_id(), None)
    scope.record({"type": "agentStart"})
    scope.record({"type": "threadCreated", "threadId": TOP_THREAD, "threadType": "thread"})
    return scope


def _reset_locks() -> None:
    for trace in (*_open, *([_ambient.trace] if _ambient else [])):
        for writer in trace.writers:
            writer.reset_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_locks)
