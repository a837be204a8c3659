"""The decorator that records a tool's calls."""

import contextlib
import functools
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from types import AsyncGeneratorType, GeneratorType
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from agency_eval.traces.events import error_event
from agency_eval.traces.recording import elapsed_ms
from agency_eval.traces.scope import Scope, current, entered, marked_tools
from agency_eval.traces.values import capture, joined_chunks

if TYPE_CHECKING:
    from inspect import Signature

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(*, name: str) -> Callable[[Function], Function]: ...
def tool(function: Callable[..., Any] | None = None, /, *, name: str | None = None) -> Any:
    """Record each call of a plain or async function: its arguments, and its result or failure.

    The call of a generator ends when the generator does, and its result is what that yielded.

    Args:
        function: The tool.
        name: What to call it in the trace, in place of the function's own name.

    Example:
        @statelog.tool
        def search(query: str) -> list[str]: ...
    """
    if function is None:
        return lambda function: _watch(function, name)
    return _watch(function, name)


def _watch(function: Function, name: str | None) -> Function:
    import inspect

    tool_name = name or getattr(function, "__name__", type(function).__name__)
    start = functools.partial(_start, tool_name, inspect.signature(function))
    marked_tools.add(tool_name)

    @functools.wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        if not (call := start(args, kwargs)):
            return function(*args, **kwargs)
        with call.running():
            result = function(*args, **kwargs)
        return call.ended_by(result)

    @functools.wraps(function)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        if not (call := start(args, kwargs)):
            return await function(*args, **kwargs)
        with call.running():
            result = await function(*args, **kwargs)
        return call.ended_by(result)

    # Frameworks look at the kind of function to know how to call a tool.
    @functools.wraps(function)
    def streamed(*args: Any, **kwargs: Any) -> Any:
        return (yield from plain(*args, **kwargs))

    @functools.wraps(function)
    async def streamed_async(*args: Any, **kwargs: Any) -> Any:
        async with contextlib.aclosing(plain(*args, **kwargs)) as chunks:
            async for chunk in chunks:
                yield chunk

    kinds: list[tuple[Callable[[Any], bool], Any]] = [
        (inspect.iscoroutinefunction, awaited),
        (inspect.isgeneratorfunction, streamed),
        (inspect.isasyncgenfunction, streamed_async),
    ]
    return cast(Function, next((wrapper for is_it, wrapper in kinds if is_it(function)), plain))


def _start(
    name: str, signature: "Signature", args: tuple[Any, ...], kwargs: dict[str, Any]
) -> "_Call | None":
    """Record the start of a call, unless there is no trace or a span has the call."""
    if not (outer := current()):
        return None
    scope, repeats = outer.child(tool=name), outer.trace.repeats
    arguments = capture(_named_arguments(signature, args, kwargs), strict=False)
    link = repeats.tool_start(name, scope.span_id, arguments) if repeats else {}
    return None if link is None else _Call(scope, name, arguments, link)


def _named_arguments(
    signature: "Signature", args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError:  # The call itself is about to raise this, and that is recorded.
        return {"args": args, **kwargs}
    bound.apply_defaults()
    arguments = {}
    for key, value in bound.arguments.items():
        if (parameter := signature.parameters[key]).kind is parameter.VAR_KEYWORD:
            arguments.update(value)
        elif key not in ("self", "cls"):
            arguments[key] = value
    return arguments


class _Call:
    """One call of a tool, from its start event to its end or its error."""

    def __init__(self, scope: Scope, name: str, args: Any, link: dict[str, str]) -> None:
        self._scope, self._name, self._started = scope, name, time.perf_counter()
        self._fields = {"toolName": name, "args": args, "threadId": self._scope.thread_id}
        self._scope.record({"type": "toolCallStart", **self._fields, **link})

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Enclose the tool's own code, so that what it records and raises belongs to this call."""
        try:
            with entered(self._scope):
                yield
        except Exception as failure:
            self._scope.record(error_event(failure, "toolError") | {"functionName": self._name})
            raise

    def ended_by(self, result: Any) -> Any:
        """Record the end and return the result, or for a generator one that does so at its end."""
        if isinstance(result, GeneratorType):
            return self._follow(result)
        if isinstance(result, AsyncGeneratorType):
            return self._follow_async(result)
        self._end(result)
        return result

    def _end(self, output: Any) -> None:
        ending = {"output": capture(output, strict=False), "timeTaken": elapsed_ms(self._started)}
        self._scope.record({"type": "toolCall", **self._fields, **ending})

    def _follow(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        chunks, sent = [], None
        with contextlib.closing(generator), contextlib.suppress(GeneratorExit):
            while True:
                with self.running():
                    try:
                        chunks.append(generator.send(sent))
                    except StopIteration as end:
                        self._end(joined_chunks(chunks) if chunks else end.value)
                        return end.value
                sent = yield chunks[-1]
        self._end(joined_chunks(chunks))  # Its caller stopped reading.
        return None

    async def _follow_async(self, generator: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
        chunks, end = [], object()
        async with contextlib.aclosing(generator):
            with contextlib.suppress(GeneratorExit):
                while True:
                    with self.running():
                        chunk = await anext(generator, end)
                    if chunk is end:
                        break
                    chunks.append(chunk)
                    yield chunk
        self._end(joined_chunks(chunks))
