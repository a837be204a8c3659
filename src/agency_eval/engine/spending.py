"""Keeping a job's budget, and what it has spent, from one sitting to the next."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from agency_eval.core.files import read_json, write_json
from agency_eval.core.json_text import Stored
from agency_eval.gateway.metering import Spend
from agency_eval.gateway.options import GatewayOptions, SharingOptions
from agency_eval.models.budget import Budget
from agency_eval.runs import layout
from agency_eval.runs.execution.model_calls import ModelCalls
from agency_eval.runs.plan import Plan

_SECONDS_BETWEEN_SAVES = 1


class Account(Stored):
    """A budget's limits, and what every sitting so far has spent."""

    max_cost: float | None = None
    max_calls: int | None = None
    cost_usd: float = 0
    calls: int = 0
    tokens: int = 0
    dearest_call: Spend | None = None
    gateway: dict[str, Any] = {}
    """The options of the gateway, with the limit on tokens and the user's own prices."""


def stored_limits(plan: Plan) -> dict[str, Any]:
    """Return the limits that a resumed run had, and how they were metered,, as options."""
    account = _stored_account(plan.root)
    limits = {"max_cost": account.max_cost, "max_calls": account.max_calls}
    limits |= SharingOptions.from_stored(account.gateway).values()
    return {name: limit for name, limit in limits.items() if limit is not None}


@contextlib.asynccontextmanager
async def keeping_account(
    root: Path, budget: Budget, calls: ModelCalls, trial_costs: list[float]
) -> AsyncIterator[None]:
    """Charge a budget with what earlier sittings spent, and keep its account in the run at `root`.

    `trial_costs` are those of the finished trials, which a kill may have kept out of the account.
    """
    saved = _stored_account(root)
    spent = max(saved.cost_usd, sum(trial_costs))
    budget.carry_over(saved.calls, spent, saved.tokens, max(trial_costs, default=0))
    group = SharingOptions if isinstance(calls.options, SharingOptions) else GatewayOptions
    options = calls.options.part(group).stored_form()
    calls.meter.dearest = saved.dearest_call

    def save() -> None:
        nonlocal saved
        account = Account(
            budget.max_cost,
            budget.max_calls,
            budget.spent,
            budget.calls,
            budget.tokens,
            calls.meter.dearest,
            options,
        )
        if account != saved:
            with contextlib.suppress(
                OSError
            ):  # A full disk is reported by the trial that meets it.
                write_json(root / layout.BUDGET, account)
            saved = account

    async def save_often() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SAVES)
            save()

    save()
    saving = asyncio.create_task(save_often())
    try:
        yield
    finally:
        saving.cancel()
        save()


def _stored_account(root: Path) -> Account:
    path = root / layout.BUDGET
    return read_json(path, Account, "a run's budget") if path.is_file() else Account()
