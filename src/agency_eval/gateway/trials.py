"""What the gateway holds for one trial while it runs."""

import asyncio
import contextlib
import hashlib
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable

import msgspec

from agency_eval.core.messages import notice
from agency_eval.gateway.hosts import Address
from agency_eval.gateway.metering import Meter
from agency_eval.gateway.pricing import OwnPrices
from agency_eval.gateway.recording import Recorder
from agency_eval.gateway.sharing import SharedReplies, StoredReply
from agency_eval.gateway.tickets import Report
from agency_eval.wire.calls import ModelReply

ANY_REQUEST = ""
"""Stands for the request of a connection that failed before it had one."""
_MOST_LISTED = 5
_CUTS_THAT_MEAN_DISTRUST = 3


class Version(msgspec.Struct):
    """What the gateway has learnt of one version's clients."""

    tunnelled: dict[Address, str] = {}
    """The model hosts whose calls can only be passed on unread, each with the reason."""
    cuts: Counter[Address] = msgspec.field(default_factory=Counter)
    """How many trials connected to each host, and only ever hung up at once."""


class Job(msgspec.Struct):
    """What all the trials of a job have in common."""

    prices: OwnPrices
    is_sharing: bool = True
    """False once a shared reply has proved unfit for some version."""
    withheld: dict[str, StoredReply] = {}
    """The replies that hold a key, by id. Only a stand-in for each may be written to a file."""


class TrialState:
    def __init__(
        self,
        job: Job,
        meter: Meter,
        version: Version,
        shared: SharedReplies | None,
        had_before: set[str],
    ) -> None:
        self.job, self.meter, self.version = job, meter, version
        self.secret, self.token = secrets.token_hex(16), secrets.token_hex(16)
        self.shared = shared
        self.had_before = had_before
        """The replies that an earlier run of this very trial got, which a new run must not."""
        self.replies: list[StoredReply] = []
        self.slots: set[str] = set()
        """One for each request that is in flight or was answered."""
        self.recorder = Recorder()
        self.report = Report()
        self.faults: dict[str, str] = {}
        """The providers' faults that no retry has made good, by their requests."""
        self.background: dict[str, Callable[[ModelReply], None]] = {}
        """For each reply that is still to be fetched, what records it."""
        self.reached: set[Address] = set()
        self.cut_short: set[Address] = set()
        """The hosts to which a client connected, and then hung up at once."""
        self.connections: set[asyncio.Task[None]] = set()
        self.before_end: Callable[[TrialState], Awaitable[None]] | None = None
        self.is_over = False

    def caller(self) -> contextlib.AbstractContextManager["TrialState"]:
        """Return the trial that a request belongs to, for as long as the request lasts."""
        return contextlib.nullcontext(self)

    def note_unread(self, cause: str) -> None:
        """Count a call that was passed on unread, and so unmetered. `cause` gives any remedy."""
        self.count_unread(cause)
        self.meter.refuse_unseen(cause)

    def count_unread(self, cause: str) -> None:
        totals = self.report.totals
        totals.unread += 1
        if cause not in totals.causes and len(totals.causes) < _MOST_LISTED:
            totals.causes.append(cause)

    def note_other_host(self, address: Address) -> None:
        hosts = self.report.totals.other_hosts
        if address.name not in hosts and len(hosts) < _MOST_LISTED:
            hosts.append(address.name)

    def note_fault(self, request: str, fault: str) -> None:
        self.faults[request] = self.report.last_fault = fault
        self.report.gave_up = True

    def note_success(self, request: str) -> None:
        self.report.gave_up = False
        self.faults.pop(request, None)
        self.faults.pop(ANY_REQUEST, None)

    def stop_sharing(self, cause: str) -> None:
        """Share no more in this job. To skip only some replies would favour the second asker."""
        if self.shared and self.job.is_sharing:
            self.job.is_sharing = False
            notice(f"No more replies are shared, since {cause}.")

    def note_distrust(self, address: Address) -> None:
        """Leave a host's calls alone from now on, since the agent refused our certificate."""
        self.stop_opening(
            address,
            f"its client for {address.name} doesn't trust the gateway; have it obey SSL_CERT_FILE "
            "or NODE_EXTRA_CA_CERTS",
        )

    def stop_opening(self, address: Address, cause: str) -> None:
        self.version.tunnelled[address] = self.report.disturbed = cause

    async def end(self) -> Report:
        """Close the trial's connections, which records what they held, and sum up."""
        if self.is_over:
            return self.report
        self.is_over = True
        if self.before_end:
            await self.before_end(self)
        for connection in self.connections:
            connection.cancel()
        await asyncio.gather(*self.connections, return_exceptions=True)
        for address in self.cut_short - self.reached:
            # Now and then, a client that is at work elsewhere just exits as it connects.
            self.version.cuts[address] += 1
            if not self.reached or self.version.cuts[address] >= _CUTS_THAT_MEAN_DISTRUST:
                self.note_distrust(address)
            else:
                self.note_fault(ANY_REQUEST, f"a connection to {address.name} was cut short")
        for _ in self.background:
            self.note_unread("the agent never fetched a reply that it asked for in the background")
        self.report.events = self.recorder.finished_events()
        self.report.outage = next(reversed(self.faults.values()), None)
        if self.slots:
            requests = "".join(sorted(self.slots)).encode()
            self.report.totals.requests = hashlib.sha256(requests).hexdigest()[:16]
        return self.report
