"""A service's calls, which belong to whichever of its trials is running."""

import asyncio
import contextlib
from collections.abc import Iterator

from agency_eval.gateway.metering import Limits, Meter
from agency_eval.gateway.trials import Job, TrialState, Version

_UNTOLD = "the service ran trials at once, so its calls can't be told apart; pass -n 1"
_SECONDS_FOR_A_LAST_CALL = 1


class ServiceState(TrialState):
    """A service outlasts its trials. It keeps what concerns its connections, for all of them."""

    def __init__(self, job: Job, version: Version) -> None:
        super().__init__(job, Meter(Limits()), version, None, set())
        self.trials: set[TrialState] = set()
        self._in_flight: dict[asyncio.Event, list[TrialState]] = {}

    @contextlib.contextmanager
    def caller(self) -> Iterator[TrialState]:
        running = [trial for trial in tuple(self.trials) if not trial.is_over]
        if running:
            self.meter = running[0].meter
        is_told = len(running) == 1
        caller = (
            running[0] if is_told else TrialState(self.job, self.meter, self.version, None, set())
        )
        ended = asyncio.Event()
        self._in_flight[ended] = running
        try:
            yield caller
        finally:
            for trial in () if is_told else running:
                _share_out(caller, trial)
            del self._in_flight[ended]
            ended.set()

    async def let_go(self, trial: TrialState) -> None:
        """Give a trial that ends all that may bear on it."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_A_LAST_CALL):
                for ended, running in list(self._in_flight.items()):
                    if trial in running:
                        await ended.wait()
        if any(trial in running for running in self._in_flight.values()):
            trial.count_unread("the service was still calling its model after it had answered")
        for cause in self.report.totals.causes:
            trial.note_unread(cause)
        trial.report.totals.other_hosts = self.report.totals.other_hosts.copy()
        trial.report.disturbed = trial.report.disturbed or self.report.disturbed
        trial.faults |= self.faults
        trial.cut_short |= self.cut_short
        self.report.disturbed, self.faults, self.cut_short = None, {}, set()


def _share_out(caller: TrialState, trial: TrialState) -> None:
    """Tell a trial of a call that may have been its own. The call itself was metered."""
    seen, report = caller.report, trial.report
    if seen.totals.calls or seen.totals.unread:
        trial.count_unread(_UNTOLD)
    report.keys |= seen.keys
    report.refusal = report.refusal or seen.refusal
    trial.faults |= caller.faults
    trial.reached |= caller.reached
