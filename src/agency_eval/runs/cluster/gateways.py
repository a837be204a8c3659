"""A worker's gateway, which all the versions of a job have in common."""

import contextlib
import hashlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import msgspec

from agency_eval.gateway.metering import Limits, Meter, Spend
from agency_eval.gateway.tickets import Sharing
from agency_eval.runs.execution.through_gateway import GatewaySetup
from agency_eval.worlds.scratch import scratch_folder


class WorkersGateway:
    def __init__(self, setup: GatewaySetup, within: str) -> None:
        self.stack = contextlib.ExitStack()
        self.folder = Path(self.stack.enter_context(scratch_folder(within=within)))
        """Holds the replies of the trials that ended here."""
        self.gateway = setup.start({})
        if self.gateway:
            self.stack.callback(self.gateway.close)
        self.versions = 0


_by_job: dict[str, WorkersGateway] = {}
_lock = threading.Lock()


@contextlib.contextmanager
def jobs_gateway(setup: GatewaySetup, within: str) -> Iterator[WorkersGateway]:
    """Use the job's gateway in this process. The first version starts it, and the last ends it."""
    with _lock:
        shared = _by_job.get(setup.job) or WorkersGateway(setup, within)
        _by_job[setup.job] = shared
        shared.versions += 1
    try:
        yield shared
    finally:
        with _lock:
            shared.versions -= 1
            if not shared.versions:
                _by_job.pop(setup.job).stack.close()


class GatewayTerms(msgspec.Struct):
    """What is left of the budget, and the stored replies, as one trial is sent to a worker."""

    limits: Limits
    spent: Spend
    key: str | None = None
    others: list[bytes] = []
    own: bytes = b""

    @classmethod
    def of(cls, sharing: Sharing | None, limits: Limits, spent: Spend) -> Self:
        if sharing is None:
            return cls(limits, spent)
        return cls(limits, spent, sharing.key, list(map(_read, sharing.others)), _read(sharing.own))

    def meter(self) -> Meter:
        return Meter(self.limits, lambda: self.spent)

    def sharing(self, scratch: Path, kept: Path) -> Sharing | None:
        """Lay the replies out in `scratch`. `kept` has those of trials that ended meanwhile."""
        if self.key is None:
            return None
        own, *others = files = [scratch / f"replies-{n}" for n in range(1 + len(self.others))]
        for file, replies in zip(files, (self.own, *self.others), strict=True):
            file.write_bytes(replies)
        ended_here = kept / hashlib.sha256(self.key.encode()).hexdigest()
        return Sharing(self.key, [*others, ended_here], own, copy=ended_here)


def _read(path: Path | None) -> bytes:
    return path.read_bytes() if path and path.is_file() else b""
