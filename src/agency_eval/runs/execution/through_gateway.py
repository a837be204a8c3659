"""Running a version's trials through the gateway, here or on a worker."""

import contextlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from agency_eval.agents.conversation import AskUser
from agency_eval.core.messages import notice
from agency_eval.gateway.metering import Meter
from agency_eval.gateway.options import OwnPrice
from agency_eval.gateway.tickets import Sharing
from agency_eval.runs import layout
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.execution.pool import PoolPlan, make_pool
from agency_eval.runs.trial import Trial

if TYPE_CHECKING:
    from agency_eval.gateway.gateway import Gateway

_MOST_STARTS = 3


class GatewaySetup(msgspec.Struct, frozen=True):
    """What it takes to start a job's gateway."""

    job: str
    model_hosts: list[str]
    prices: dict[str, OwnPrice]

    def start(self, from_files: Mapping[str, str]) -> "Gateway | None":
        """Start the gateway, unless it could not reach the providers as the agent does.

        `from_files` are the variables that the agent may load from a `.env` file.
        """
        from agency_eval.gateway.gateway import Gateway
        from agency_eval.gateway.upstream import Upstream

        variables = {**from_files, **os.environ}
        if not Upstream(variables).is_usable:
            notice("The agent's model calls are not recorded, since your proxy is no HTTP proxy.")
            return None
        return Gateway(variables, model_hosts=self.model_hosts, prices=self.prices)


class GatewayPool:
    """A pool whose trials each get a ticket, if there is a gateway and they start processes."""

    def __init__(self, plan: PoolPlan, gateway: "Gateway | None") -> None:
        self._gateway = gateway if plan.version else None
        self._name = os.urandom(8).hex()
        if gateway and plan.version:
            variables = plan.version.variables | gateway.trust
            version = msgspec.structs.replace(plan.version, variables=variables)
            plan = msgspec.structs.replace(plan, version=version)
            if plan.serve:
                plan.service_variables = gateway.admit_service(self._name)
        self._pool = make_pool(plan)
        self.start, self.close = self._pool.start, self._pool.close

    def run(
        self, spec: TrialSpec, ask_user: AskUser, sharing: Sharing | None, meter: Meter
    ) -> Trial:
        """Run one trial, and again if the gateway itself changed its course."""
        if self._gateway is None:
            return self._pool.run(spec, ask_user)
        for _ in range(_MOST_STARTS):
            with self._gateway.passage(self._name, sharing, meter) as passage:
                variables = spec.variables | passage.ticket.variables
                admitted = msgspec.structs.replace(spec, ticket=passage.ticket, variables=variables)
                trial = self._pool.run(admitted, ask_user)
                if trial.status != "missing":
                    with contextlib.suppress(OSError):  # Without them, calls are only made afresh.
                        passage.store_replies(spec.folder / layout.REPLIES)
                        if sharing and sharing.copy:
                            passage.store_replies(sharing.copy)
            if not passage.report.disturbed:
                break
        return trial
