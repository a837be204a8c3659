"""Async plumbing: the plain form of work that is written async, and ending groups of tasks."""

import asyncio
import contextlib
import contextvars
import functools
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Wrap `name_async` as `name`, which also works under a running loop, as in a notebook."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        results = []

        # Not returned by the task: asyncio.run would build its repr, which can be huge.
        async def work() -> None:
            results.append(await function(*args, **kwargs))

        (_run_in_thread if _loop_is_running() else asyncio.run)(work())
        return results[0]

    wrapper.__name__ = wrapper.__qualname__ = function.__name__.removesuffix("_async")
    return wrapper


@contextlib.asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """Open a TaskGroup that raises its first error itself, and not a group of errors."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _run_in_thread(work: Coroutine[Any, Any, T]) -> T:
    loop = asyncio.new_event_loop()
    task = loop.create_task(work, context=contextvars.copy_context())

    def drive() -> T:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(drive)
        try:
            return outcome.result()
        except KeyboardInterrupt:
            # Leaving the pool waits for the cancelled task to save what it has.
            if not outcome.done():
                loop.call_soon_threadsafe(task.cancel)
            raise
