"""A job's use of the gateway: starting it, and keeping the budget by it."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from agency_eval.checks.visibility import remedy_for_no_calls
from agency_eval.core.messages import notice
from agency_eval.gateway.hosts import check_model_host
from agency_eval.gateway.metering import Limits, Meter, Spend
from agency_eval.gateway.options import GatewayOptions, SharingOptions
from agency_eval.gateway.tickets import Sharing
from agency_eval.models.budget import Budget
from agency_eval.records.record import GatewayTotals
from agency_eval.runs import layout
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.execution.placing import Placement
from agency_eval.runs.execution.through_gateway import GatewaySetup
from agency_eval.runs.trial import Trial
from agency_eval.worlds.variables import read_env_files

if TYPE_CHECKING:
    from agency_eval.gateway.gateway import Gateway

_UNSEEN_TRIALS_TO_STOP = 3


class ModelCalls:
    """The model calls of all of a job's versions, whose runs are at `roots`."""

    def __init__(self, options: GatewayOptions, budget: Budget, roots: Sequence[Path]) -> None:
        for host in options.model_hosts:
            check_model_host(host)
        self.options, self._budget, self._roots = options, budget, roots
        self.setup = None
        if options.gateway:
            job = os.urandom(8).hex()
            self.setup = GatewaySetup(job, list(options.model_hosts), options.own_prices())
        self.shares = isinstance(options, SharingOptions) and options.share and len(roots) > 1
        self.versions_together = len(roots) if self.shares and options.gateway else 1
        """How many trials of one input and number must be on one worker."""
        budget.max_tokens = options.max_tokens
        self.gateway: Gateway | None = None
        """The one on this machine, if the trials run here."""
        self._limits = Limits(budget.max_cost, budget.max_tokens)
        self.meter = Meter(self._limits, lambda: Spend(*budget.unmetered()))
        budget.metered = lambda: msgspec.structs.astuple(self.meter.spent)
        self.placement = Placement()
        self._unseen_trials: int | None = 0

    @contextlib.contextmanager
    def opened_here(self, folders: Iterable[str]) -> Iterator[None]:
        """Start the gateway on this machine, for agents that may load a `.env` in these folders."""
        files = read_env_files(os.path.join(folder, ".env") for folder in folders).values()
        variables = {name: value for file in files for name, value in file.items() if value}
        self.gateway = self.setup.start(variables) if self.setup else None
        try:
            yield
        finally:
            if self.gateway:
                self.gateway.close()

    def sharing_for(self, spec: TrialSpec) -> Sharing | None:
        if self.versions_together == 1:
            return None
        place = Path(layout.INPUTS, Path(spec.input_folder).name, layout.trial_folder(spec.number))
        own = spec.folder / layout.REPLIES
        files = (Path(os.path.abspath(root / place / layout.REPLIES)) for root in self._roots)
        return Sharing(str(place), [file for file in files if file != own], own)

    def allowance(self) -> tuple[Limits, Spend]:
        """Return the limits and what is spent, for a trial on another machine."""
        return self._limits, Spend(self._budget.spent, self._budget.tokens)

    def settle(self, hold: float, trial: Trial | None) -> None:
        """Charge the budget with what a trial paid, beyond what was metered call by call."""
        if trial is None:
            self._budget.settle_trial(hold, 0)
            return
        seen = trial.gateway or GatewayTotals()
        paid = trial.paid_usd or 0
        tokens = seen.paid_tokens if seen.calls else int(trial.tokens or 0)
        if self.gateway:
            self._budget.settle_trial(hold, paid, tokens, (seen.paid_usd, seen.paid_tokens))
        else:
            self._budget.settle_trial(hold, paid, tokens)

    def reason_to_stop(self, trial: Trial, trials_in_all: int, may_lack_model: bool) -> str | None:
        """Say why the budget can't go on after this trial.

        With `may_lack_model`, an agent that the gateway saw reach no host is taken to be free.
        """
        if reason := self.meter.stopped or trial.refusal:
            return reason
        if not self.meter.has_limit or trial.status != "ok":
            return None
        flag = "--max-tokens" if self._limits.max_cost is None else "--max-cost"
        if self._limits.max_cost is not None and trial.unpriced_calls and not _was_metered(trial):
            return (
                f"{flag} can't be kept, since the agent records model calls with no cost. "
                "Record their cost, or use --max-tokens instead."
            )
        if trial.has_llm_calls or self._unseen_trials is None:
            self._unseen_trials = None
            return None
        self._unseen_trials += 1
        # An agent may answer some inputs without a model.
        if self._unseen_trials < min(_UNSEEN_TRIALS_TO_STOP, trials_in_all):
            return None
        if may_lack_model and trial.gateway and not trial.gateway.other_hosts:
            notice(f"No model call of the agent's was seen, so {flag} counts nothing for it.")
            self._unseen_trials = None
            return None
        return (
            f"{flag} can't be kept, since no model call of the agent's was seen"
            f"{remedy_for_no_calls(trial.gateway)}. Or drop {flag}."
        )


def _was_metered(trial: Trial) -> bool:
    return bool(trial.gateway and trial.gateway.calls)
