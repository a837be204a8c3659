"""What an agent calls to record itself. Outside a trace, each call records nothing."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from agency_eval.core import prices
from agency_eval.traces.events import UNCAUGHT, error_event
from agency_eval.traces.scope import TOP_THREAD, Scope, current, entered, open_trace
from agency_eval.traces.values import capture
from agency_eval.traces.writer import new_id


@contextlib.contextmanager
def trace(
    path: str | os.PathLike[str], on_emit: Callable[[Any], object] | None = None
) -> Iterator[None]:
    """Record the enclosed code into a statelog. `on_emit` receives what it passes to `emit`.

    A trace already at `path` is kept under a numbered name, with a warning.
    """
    started = time.perf_counter()
    with open_trace(os.fspath(path), on_emit) as scope:
        try:
            yield
        except Exception as failure:
            scope.record(error_event(failure, UNCAUGHT))
            raise
        finally:
            scope.record({"type": "agentEnd", "timeTaken": elapsed_ms(started)})


def emit(data: Any) -> None:
    """Send a custom event to the host's `on_emit`. Nothing is written to the statelog."""
    if (scope := current()) and scope.trace.on_emit:
        scope.trace.on_emit(data)


def eval_value(value: Any) -> None:
    """Record a value as part of the agent's user-facing input. Every call is kept, in order."""
    _mark("evalValueRecorded", value)


def eval_output(value: Any) -> None:
    """Record a value as the agent's user-facing response. The last one is what gets judged."""
    _mark("evalOutputRecorded", value)


def _mark(kind: str, value: Any) -> None:
    if scope := current():
        scope.record({"type": kind, "value": capture(value), "threadId": scope.thread_id})


def llm_call(
    model: str,
    messages: Sequence[Any] | str,
    output: str | None,
    *,
    tools: Sequence[str] = (),
    tool_calls: Sequence[Mapping[str, Any]] = (),
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cost_usd: float | None = None,
    duration_ms: float | None = None,
) -> None:
    """Record a finished call to a model.

    `messages` is the prompt, or a history of `{"role", "content"}`. `tools` names the tools on
    offer, and `tool_calls` holds the `{"name", "arguments"}` that the model asked for. The cost of
    a well-known model is worked out from the tokens if it is not given.
    """
    if not (scope := current()):
        return
    event = completion_event(
        model,
        [{"role": "user", "content": messages}] if isinstance(messages, str) else messages,
        output,
        tool_calls=tool_calls,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost_usd=cost_usd,
    )
    offered = [{"name": name} for name in tools]
    event |= {"timeTaken": duration_ms, "tools": offered, "threadId": scope.thread_id}
    call = scope.child()
    if repeats := scope.trace.repeats:
        span_id, event = repeats.completion(call.span_id, event, has_own_cost=cost_usd is not None)
        call = Scope(call.trace, call.thread_id, span_id, call.parent_span_id)
    for key in event.keys() & ("messages", "completion"):
        event[key] = capture(event[key], strict=False)
    call.record(event)


def completion_event(
    model: str,
    messages: Sequence[Any],
    output: str | None,
    *,
    tool_calls: Sequence[Mapping[str, Any]],
    input_tokens: int | None,
    output_tokens: int | None,
    cost_usd: float | None,
) -> dict[str, Any]:
    """Make the data of a `promptCompletion` event, with the cost of a well-known model."""
    if cost_usd is None and input_tokens is not None and output_tokens is not None:
        cost_usd = prices.cost_usd(model, input_tokens=input_tokens, output_tokens=output_tokens)
    return {
        "type": "promptCompletion",
        "messages": messages,
        "completion": {"output": output, "toolCalls": tool_calls},
        "model": model,
        "usage": {"inputTokens": input_tokens, "outputTokens": output_tokens},
        "cost": {"totalCost": cost_usd},
        "threadId": TOP_THREAD,
    }


@contextlib.contextmanager
def thread(
    label: str | None = None,
    *,
    session: str | None = None,
    hidden: bool = False,
    subthread: bool = False,
) -> Iterator[None]:
    """Record the enclosed code as a side conversation, or as a branch of the current one."""
    if not (scope := current()):
        yield
        return
    inner = scope.child(thread_id=str(next(scope.trace.thread_numbers)))
    inner.record(
        {
            "type": "threadCreated",
            "threadId": inner.thread_id,
            "threadType": "subthread" if subthread else "thread",
            "parentThreadId": scope.thread_id if subthread else None,
            "label": label,
            "session": session,
            "hidden": hidden,
        }
    )
    with entered(inner):
        yield


class Interrupt:
    """A pause for approval. It stays unresolved in the record until `resolve` is called."""

    def __init__(self, scope: Scope | None, fields: dict[str, Any]) -> None:
        self._scope = scope
        self._fields = fields

    def resolve(
        self,
        outcome: Literal["approved", "rejected", "propagated", "passed"],
        by: Literal["handler", "user", "policy", "ipc"] = "user",
    ) -> None:
        if self._scope:
            ending = {"outcome": outcome, "resolvedBy": by}
            self._scope.record({"type": "interruptResolved", **self._fields, **ending})


def interrupt(kind: str, message: str = "", data: Any = None) -> Interrupt:
    """Record that the agent stopped to ask for approval."""
    if not (scope := current()):
        return Interrupt(None, {})
    payload = capture(data, strict=False)
    fields = {
        "interruptId": new_id(),
        "interrupt": capture({"effect": kind, "message": message, "data": data}, strict=False),
    }
    scope.record({"type": "interruptThrown", **fields, "interruptData": payload})
    return Interrupt(scope, fields)


def error(problem: BaseException | str, error_type: str = "runtimeError") -> None:
    """Record an error that the agent met and handled."""
    if scope := current():
        scope.child().record(error_event(problem, error_type))


def elapsed_ms(started: float) -> float:
    return (time.perf_counter() - started) * 1000
