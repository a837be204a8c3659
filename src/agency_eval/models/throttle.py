"""How many calls are in flight: fewer when the service pushes back, and more again after."""

import asyncio
from collections import deque

_SUCCESSES_A_STEP = 8


class Throttle:
    def __init__(self, ceiling: int) -> None:
        self._ceiling = self._limit = ceiling
        self._in_flight = 0
        self._streak = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        if self._in_flight < self._limit and not self._waiting:
            self._in_flight += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # The place was granted just as the wait was cancelled.
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        while self._waiting and self._in_flight < self._limit:
            if not (turn := self._waiting.popleft()).done():
                self._in_flight += 1
                turn.set_result(None)

    def back_off(self) -> None:
        """Lower the limit to the calls still in flight, which the service did admit."""
        self._limit = max(1, min(self._limit, self._in_flight - 1))
        self._streak = 0

    def recover(self) -> None:
        self._streak += 1
        if self._streak >= _SUCCESSES_A_STEP:
            self._limit = min(self._ceiling, self._limit + 1)
