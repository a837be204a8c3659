"""What `--max-cost` lets the agents spend."""

import asyncio
import contextlib

import pytest

from agency_eval.models.budget import Budget
from agency_eval.models.protocol import StopError


@pytest.mark.parametrize("first", [0, 0.01])
def test_a_cheap_first_trial_does_not_let_all_the_dear_ones_start(first):
    budget = Budget(None, 1)

    async def trial(cost):
        with contextlib.suppress(StopError):
            hold = await budget.reserve_trial()
            await asyncio.sleep(0)
            budget.settle_trial(hold, cost)

    async def all_at_once():
        await asyncio.gather(*map(trial, [first, *[0.4] * 8]))

    asyncio.run(all_at_once())
    assert budget.spent == pytest.approx(first + 0.8)
