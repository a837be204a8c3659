"""The limit on how many trials run at a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable


class Places:
    """Lets trials start in the order in which they asked. `capacity` says how many may run."""

    def __init__(self, capacity: Callable[[], Awaitable[int]]) -> None:
        self.capacity = capacity
        self._running = 0
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()

    @contextlib.asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        """Wait for a place, and hold it."""
        async with self._queue:
            while self._running >= await self.capacity():
                # The timeout lets a cluster's capacity grow while every trial is still running.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await self._freed.wait()
                self._freed.clear()
            self._running += 1
        try:
            yield
        finally:
            self._running -= 1
            self._freed.set()
