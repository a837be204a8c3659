"""The decorator that records a tool's calls."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast, overload

from agency_eval.traces.events import error_event
from agency_eval.traces.recording import elapsed_ms
from agency_eval.traces.scope import current, entered
from agency_eval.traces.values import capture

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(*, name: str) -> Callable[[Function], Function]: ...
def tool(function: Callable[..., Any] | None = None, /, *, name: str | None = None) -> Any:
    """Record each call of a plain or async function: its arguments, and its result or failure.

    @statelog.tool
    def search(query: str) -> list[str]: ...
    """
    if function is None:
        return lambda function: _watch(function, name)
    return _watch(function, name)


def _watch(function: Function, name: str | None) -> Function:
    import inspect

    signature = inspect.signature(function)
    tool_name = name or getattr(function, "__name__", type(function).__name__)

    def named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:  # The call itself is about to raise this, and that is recorded.
            return {"args": args, **kwargs}
        bound.apply_defaults()
        arguments = {}
        for key, value in bound.arguments.items():
            if signature.parameters[key].kind is inspect.Parameter.VAR_KEYWORD:
                arguments.update(value)
            elif key not in ("self", "cls"):
                arguments[key] = value
        return arguments

    @contextlib.contextmanager
    def call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[list[Any]]:
        outputs: list[Any] = []
        if not (outer := current()):
            yield outputs
            return
        scope, started = outer.child(), time.perf_counter()
        arguments = capture(named(args, kwargs), strict=False)
        fields = {"toolName": tool_name, "args": arguments, "threadId": scope.thread_id}
        scope.record({"type": "toolCallStart", **fields})
        try:
            with entered(scope):
                yield outputs
        except Exception as failure:
            scope.record(error_event(failure, "toolError") | {"functionName": tool_name})
            raise
        ending = {"output": capture(outputs[0], strict=False), "timeTaken": elapsed_ms(started)}
        scope.record({"type": "toolCall", **fields, **ending})

    @functools.wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        with call(args, kwargs) as outputs:
            outputs.append(function(*args, **kwargs))
        return outputs[0]

    @functools.wraps(function)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        with call(args, kwargs) as outputs:
            outputs.append(await function(*args, **kwargs))
        return outputs[0]

    return cast(Function, awaited if inspect.iscoroutinefunction(function) else plain)
