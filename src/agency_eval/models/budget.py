"""A job's limits on calls and cost, which count the calls and the trials in flight."""

import asyncio
from collections.abc import Callable

from agency_eval.models.protocol import StopError


class Budget:
    """`max_calls` is for the judge and the simulated user, and `max_tokens` for the agents."""

    def __init__(
        self, max_calls: int | None, max_cost: float | None, max_tokens: int | None = None
    ) -> None:
        self.max_calls = max_calls
        self.max_cost = max_cost
        self.max_tokens = max_tokens
        self.calls = 0
        self.metered: Callable[[], tuple[float, int]] = lambda: (0, 0)
        """Returns the cost and the tokens that the gateway has counted, call by call."""
        self._spent = 0.0
        self._tokens = 0
        self._held_for_calls = 0.0
        self._highest_cost = 0.0
        self._highest_trial = 0.0
        self._running_trials = self._ended_trials = 0
        self._held: list[float] = []
        self._settled = asyncio.Event()

    @property
    def spent(self) -> float:
        return self._spent + self.metered()[0]

    @property
    def tokens(self) -> int:
        return self._tokens + self.metered()[1]

    def unmetered(self) -> tuple[float, int]:
        """Return the cost and the tokens that the gateway must allow for besides its own."""
        return self._spent + self._held_for_calls, self._tokens

    def carry_over(self, calls: int, cost: float, tokens: int, dearest_trial: float) -> None:
        """Count what earlier sittings of the job spent."""
        self.calls += calls
        self._spent += cost
        self._tokens += tokens
        self._highest_trial = max(self._highest_trial, dearest_trial)

    async def reserve(self, worst_case: float) -> float:
        """Hold the most that a call can cost, waiting for others to settle if that may free it."""
        hold = max(worst_case, self._highest_cost)
        await self._wait_for_room(hold, "call")
        if self.max_calls is not None and self.calls >= self.max_calls:
            raise StopError(
                f"--max-calls {self.max_calls} is reached. "
                "Raise it and run the command again to go on."
            )
        self.calls += 1
        self._held_for_calls += hold
        self._held.append(hold)
        return hold

    def settle(self, hold: float, cost: float | None) -> None:
        """Replace what was held for a call by its cost, or charge it all if that is unknown."""
        self._highest_cost = max(self._highest_cost, cost or 0)
        self._held_for_calls -= hold
        self._charge(hold, hold if cost is None else cost)

    async def reserve_trial(self) -> float:
        """Hold the highest cost of a trial so far.

        That says little at first, so no more trials run at a time than have ended, or else one.
        """
        if self.max_tokens is not None and self.tokens >= self.max_tokens:
            raise StopError(
                f"--max-tokens {self.max_tokens} is reached: {self.tokens:,} are used. "
                "Raise it and run the command again to go on."
            )
        while self.max_cost is not None and self._held:
            fits = self.spent + sum(self._held) + self._highest_trial <= self.max_cost
            if fits and self._running_trials < max(1, self._ended_trials):
                break
            self._settled.clear()
            await self._settled.wait()
        await self._wait_for_room(hold := self._highest_trial, "trial")
        self._running_trials += 1
        self._held.append(hold)
        return hold

    def settle_trial(
        self, hold: float, cost: float, tokens: int = 0, metered: tuple[float, int] = (0, 0)
    ) -> None:
        """Replace what was held for a trial by what it paid, of which `metered` is counted."""
        self._tokens += max(0, tokens - metered[1])
        self._highest_trial = max(self._highest_trial, cost)
        self._running_trials -= 1
        self._ended_trials += 1
        self._charge(hold, max(0, cost - metered[0]))

    async def _wait_for_room(self, hold: float, what: str) -> None:
        while self.max_cost is not None and self.spent + sum(self._held) + hold > self.max_cost:
            if not self._held:
                raise StopError(
                    f"--max-cost {self.max_cost:g} is reached: ${self.spent:.4f} is spent and a "
                    f"{what} can cost ${hold:.4f}. Raise it and run the command again to go on."
                )
            self._settled.clear()
            await self._settled.wait()

    def _charge(self, hold: float, cost: float) -> None:
        self._held.remove(hold)
        self._spent += cost
        self._settled.set()
