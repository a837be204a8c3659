"""A trial, as every part of the program knows it. Stored forms are converted to and from this."""

import os
from pathlib import Path
from typing import Literal

import msgspec

from agency_eval.agents.outages import Outage
from agency_eval.checks.check import CheckResult
from agency_eval.core.folders import all_files, folder_digest
from agency_eval.core.measurement import Measurement
from agency_eval.judges.showing import Shown
from agency_eval.records.record import GatewayTotals, UserSpend
from agency_eval.records.transcript import Transcript
from agency_eval.runs import layout
from agency_eval.runs.left_files import KeptFiles
from agency_eval.suites.inputs import Input

NO_RESPONSE = "it gave no response\nReturn the answer, or pass it to statelog.eval_output()."
TIMEOUT = "timeout"
"""The type of the error that ends a trial whose time ran out."""

TrialKey = tuple[str, int]
"""An input's id, and a trial's number."""


class Trial(msgspec.Struct, tag=True):
    """One try of one input. `error` is the agent's if it failed, and ours if it is missing.

    A transcript can be large. So it is dropped by `summed_up`, and when the trial is measured.
    """

    status: Literal["ok", "failed", "missing"]
    transcript: Transcript | None = None
    error: str | None = None
    path: str | None = None
    """Its record."""
    number: int = 1
    workdir: str | None = None
    """Where the files that it left are, if it ran in a folder of its own."""
    project_folder: str | None = None
    """Set if it worked in a copy of this folder, so that `workdir` has only what it changed."""
    outages: tuple[Outage, ...] = ()
    """Those that it met. It was started again after each, and is missing if none was got past."""
    large_write: str | None = None
    """As it ends, the largest file that it wrote outside the project, if it wrote much there."""
    refusal: str | None = None
    """Why the budget cut it short, which leaves it missing."""

    # Set by `summed_up`.
    failure: Literal["crash", "timeout", "no response"] | None = None
    cost_usd: float | None = None
    unpriced_calls: int = 0
    has_llm_calls: bool = False
    tokens: float | None = None
    gateway: GatewayTotals | None = None
    user: UserSpend | None = None

    # Set when it is measured.
    task: str | None = None
    """The input that the agent recorded."""
    response: str | None = None
    is_truncated: bool = False
    checks: list[CheckResult] = []
    values: dict[str, Measurement] = {}
    """Each metric, and each amount that it used, by name."""
    shown: Shown | None = None

    @property
    def paid_usd(self) -> float | None:
        """Its cost, less that of the replies that another version's trial paid for."""
        if self.gateway is None or not (self.gateway.calls or self.gateway.paid_usd):
            return self.cost_usd
        if self.cost_usd is None:
            return self.gateway.paid_usd or None
        return max(self.gateway.paid_usd, self.cost_usd - self.gateway.saved_usd)

    def summed_up(self, item: Input) -> "Trial":
        """Return how it ended and what it cost, without the transcript."""
        trial = msgspec.structs.replace(self, transcript=None)
        if self.status == "failed":
            trial.failure = "timeout" if self._has_timed_out() else "crash"
        elif self._lacks_response(item):
            trial.status, trial.failure, trial.error = "failed", "no response", NO_RESPONSE
        if transcript := self.transcript:
            metrics = transcript.record.metrics
            trial.user = transcript.record.user or None
            trial.has_llm_calls = transcript.has_llm_calls
            trial.tokens = transcript.tokens
            trial.gateway = transcript.record.gateway or None
            trial.unpriced_calls = transcript.unpriced_calls
            trial.cost_usd = transcript.cost_usd
            if 0 < trial.unpriced_calls < metrics["llmCalls"]:
                trial.cost_usd = metrics["costUsdTotal"]
        return trial

    def left_files(self) -> KeptFiles | None:
        """Return the files that it left and the results of its checks, if either were kept."""
        if not (self.transcript and self.path):
            return None
        results = Path(self.path).with_name(layout.COMMANDS)
        if not (self.workdir and os.path.isdir(self.workdir)):
            return KeptFiles(None, results, {}, None) if results.exists() else None
        changes = self.transcript.record.changed_files
        project = None if changes is msgspec.UNSET else self.project_folder
        return KeptFiles(Path(self.workdir), results, changes or {}, project)

    def _has_timed_out(self) -> bool:
        errors = self.transcript.record.errors if self.transcript else []
        return any(error.get("errorType") == TIMEOUT for error in errors[-1:])

    def _lacks_response(self, item: Input) -> bool:
        """Say whether it finished without a response that it owed, and so counts as failed."""
        if self.status != "ok" or not self.transcript or self.transcript.record.eval_outputs:
            return False
        reported = self.transcript.record.reported
        if reported and reported.scores:  # Its source has scored it, so it owes no words.
            return False
        return item.needs_response and not self._has_changed_files(item)

    def _has_changed_files(self, item: Input) -> bool:
        if self.transcript and self.transcript.record.changed_files is not msgspec.UNSET:
            return bool(self.transcript.record.changed_files)
        # Release 0.1 kept the whole folder, and no list of changes.
        if self.workdir is None or not os.path.isdir(self.workdir):
            return False
        if item.files_digest:
            return folder_digest(Path(self.workdir)) != item.files_digest
        return any(all_files(Path(self.workdir)))


def crashed(error: str, cost_usd: float | None = None) -> Trial:
    """Return a trial that failed, and left no transcript."""
    return Trial("failed", error=error, failure="crash", cost_usd=cost_usd)
