"""Getting the answer out of whatever a Python agent returns: a value, a coroutine or a stream."""

import inspect
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from agency_eval.traces.values import joined_chunks

if TYPE_CHECKING:
    import asyncio


class Caller:
    """Finishes an agent's calls. One event loop serves every turn, as its clients may need."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def finish(self, result: Any) -> Any:
        """Return the answer, once a coroutine is awaited and a stream is read to its end."""
        if not is_async(result):
            return read_stream(result)
        if self._loop is None:
            import asyncio

            # Not asyncio.run, which would wait for any thread that the agent abandoned.
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(awaited(result))


def is_async(result: Any) -> bool:
    return inspect.isawaitable(result) or isinstance(result, AsyncIterator)


async def awaited(result: Any) -> Any:
    """Return the answer of an async agent."""
    result = await result if inspect.isawaitable(result) else result
    if isinstance(result, AsyncIterator):
        return joined_chunks([chunk async for chunk in result])
    return read_stream(result)


def read_stream(result: Any) -> Any:
    """Read a stream to its end. One that yields nothing gives what its generator returned."""
    if not isinstance(result, Iterator):
        return result
    chunks = []
    try:
        while True:
            chunks.append(next(result))
    except StopIteration as end:
        has_text = any(isinstance(chunk, str | bytes) for chunk in chunks)
        return joined_chunks(chunks) if has_text or end.value is None else end.value
