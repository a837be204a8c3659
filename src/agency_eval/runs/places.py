"""The limit on how many trials run at a time."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable


class Places:
    """Lets trials start in the order in which they asked. `capacity` says how many may run."""

    def __init__(self, capacity: Callable[[], Awaitable[int]]) -> None:
        self.capacity = capacity
        self.running = 0
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()

    async def take(self) -> None:
        async with self._queue:
            while self.running >= await self.capacity():
                # The timeout lets a cluster's capacity grow while every trial is still running.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await self._freed.wait()
                self._freed.clear()
            self.running += 1

    def release(self) -> None:
        self.running -= 1
        self._freed.set()
