"""A job's limits on calls and cost, which count the calls in flight."""

import asyncio

from agency_eval.models.protocol import StopError


class Budget:
    def __init__(self, max_calls: int | None, max_cost: float | None) -> None:
        self.max_calls = max_calls
        self.max_cost = max_cost
        self._calls = 0
        self._spent = 0.0
        self._highest_cost = 0.0
        self._held: list[float] = []
        self._settled = asyncio.Event()

    async def reserve(self, worst_case: float) -> float:
        """Hold the most that a call can cost, waiting for others to settle if that may free it."""
        hold = max(worst_case, self._highest_cost)
        while self.max_cost is not None and self._spent + sum(self._held) + hold > self.max_cost:
            if not self._held:
                raise StopError(
                    f"--max-cost {self.max_cost:g} is reached: ${self._spent:.4f} is spent and a "
                    f"call can cost ${hold:.4f}. Raise it and run the command again to go on."
                )
            self._settled.clear()
            await self._settled.wait()
        if self.max_calls is not None and self._calls >= self.max_calls:
            raise StopError(
                f"--max-calls {self.max_calls} is reached. Run the command again to go on."
            )
        self._calls += 1
        self._held.append(hold)
        return hold

    def settle(self, hold: float, cost: float | None) -> None:
        """Replace what was held for a call by its cost, or charge it all if that is unknown."""
        self._held.remove(hold)
        self._spent += hold if cost is None else cost
        self._highest_cost = max(self._highest_cost, cost or 0)
        self._settled.set()
