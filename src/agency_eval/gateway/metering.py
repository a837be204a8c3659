"""Keeping a job's limits on cost and tokens, call by call."""

import asyncio
from collections.abc import Callable

import msgspec

from agency_eval.core.messages import dollars


class Spend(msgspec.Struct, frozen=True):
    usd: float = 0
    tokens: int = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.usd + other.usd, self.tokens + other.tokens)

    def at_least(self, other: "Spend") -> "Spend":
        return Spend(max(self.usd, other.usd), max(self.tokens, other.tokens))


class Limits(msgspec.Struct, frozen=True):
    max_cost: float | None = None
    max_tokens: int | None = None


class OverBudget(Exception):
    """A call may not be sent. The message says why, and what to do."""


class Meter:
    """What the agents' calls have cost. Other threads may read it, but not use it."""

    def __init__(self, limits: Limits, spent_elsewhere: Callable[[], Spend] = Spend) -> None:
        self.limits = limits
        self.spent = Spend()
        self.stopped: str | None = None
        """Why no more calls may be sent."""
        self._spent_elsewhere = spent_elsewhere
        self.dearest: Spend | None = None
        self._held: list[Spend] = []
        self._settled = asyncio.Event()

    @property
    def has_limit(self) -> bool:
        return self.limits != Limits()

    async def reserve(self, estimate: Spend) -> Spend:
        """Hold room for a call, waiting for others to end if that may free it. Raises OverBudget.

        A call is taken to cost as much as the dearest so far, so the first one goes alone.
        """
        while not self.stopped:
            hold = estimate.at_least(self.dearest or estimate)
            excess = self._excess(hold)
            if not (excess or (self.has_limit and self.dearest is None and self._held)):
                self._held.append(hold)
                return hold
            if self._held:
                self._settled.clear()
                await self._settled.wait()
            else:
                self.stopped = excess
        raise OverBudget(self.stopped)

    def settle(self, hold: Spend, spend: Spend) -> None:
        """Replace what was held for a call by what it took."""
        self._held.remove(hold)
        self.charge(spend)

    def charge(self, spend: Spend) -> None:
        self.spent += spend
        if spend != Spend():
            self.dearest = spend.at_least(self.dearest or spend)
        self._settled.set()

    def refuse_unseen(self, cause: str) -> None:
        """Stop, if there is a limit, since something was spent that can't be counted."""
        if self.has_limit:
            flag = "--max-tokens" if self.limits.max_cost is None else "--max-cost"
            self.stopped = self.stopped or f"{flag} can't be kept, since {cause}."

    def refuse_unpriced(self, model: str) -> None:
        if self.limits.max_cost is not None:
            self.stopped = self.stopped or unpriced(model)

    def _excess(self, hold: Spend) -> str | None:
        spent = self.spent + self._spent_elsewhere()
        planned = sum(self._held, spent + hold)
        max_cost, max_tokens = self.limits.max_cost, self.limits.max_tokens
        if max_cost is not None and planned.usd > max_cost:
            return (
                f"--max-cost {max_cost:g} is reached: {dollars(spent.usd)} is spent and the "
                f"agent's next call can cost {dollars(hold.usd)}. Raise it to go on."
            )
        if max_tokens is not None and planned.tokens > max_tokens:
            return (
                f"--max-tokens {max_tokens} is reached: {spent.tokens:,} are used and the "
                f"agent's next call can take {hold.tokens:,}. Raise it to go on."
            )
        return None


def unpriced(model: str) -> str:
    """Word the refusal of a limit on cost for a model that has no price."""
    return (
        f"--max-cost can't be kept, since the model {model} has no known price. Give yours, in "
        f"dollars for a million tokens, as --price {model}=IN,OUT, or use --max-tokens instead."
    )
