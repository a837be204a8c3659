"""The names of a run directory's files (Agency's layout C), and what its two indexes hold."""

from typing import Any, Literal

import msgspec

from agency_eval.agents.outages import Outage
from agency_eval.records.record import UserSpend
from agency_eval.suites.inputs import Input

RUNS = "runs"
CONFIG = "config.json"
SUMMARY = "summary.json"
OUTAGES = "outages.json"
BUDGET = "budget.json"
FINGERPRINT = "fingerprint.json"
INPUTS = "inputs"

# Within an input's folder.
INPUT = "input.json"

# Within a trial's folder. A trial is finished once it has a record or an error: a failure's
# error is written before its record, and removed after it.
STATELOG = "statelog.jsonl"
RECORD = "eval-record.json"
ERROR = "error.txt"
STDOUT = "stdout.txt"
STDERR = "stderr.txt"
REPLIES = "replies.bin"
COMMANDS = "commands.json"


def trial_folder(trial: int) -> str:
    """Name a trial's folder within its input's. The first is where Agency keeps its only one."""
    return "agent" if trial == 1 else f"trials/{trial}"


def workdir(trial: int) -> str:
    """Name the folder, within an input's, that holds the files that a trial left."""
    return "workdir" if trial == 1 else f"trials/{trial}/workdir"


class Pairing(msgspec.Struct, rename="camel", kw_only=True):
    """What both runs of one `compare` store of it."""

    id: str
    trials: int
    """Any trial past these is a follow-up."""
    baseline: dict[str, Any] = {}
    options: dict[str, Any] = {}
    """The flags of `judge` that it was given."""
    left_out: list[str] = []
    """The inputs that stopping early made unnecessary."""
    after_stop: list[str] = []
    """The inputs that were run after an early stop, as they have a critical check."""
    notes: list[str] = []


class TrialOutages(msgspec.Struct, rename="camel"):
    """The outages that one trial met, oldest first."""

    input_id: str
    trial: int
    outages: tuple[Outage, ...]


class Config(msgspec.Struct, rename="camel", kw_only=True):
    run_id: str
    agent_label: str
    inputs: list[Input]
    continue_on_error: bool = True
    started_at: str
    trials: int | None = None
    """How many each input is to have. None for an import, where they may differ."""
    provenance: dict[str, Any] = {}
    pairing: Pairing | None = None
    reused: list[tuple[str, int]] = []
    """The trials that were taken from an earlier run, by input and number."""


class SummaryRow(msgspec.Struct, rename="camel", omit_defaults=True):
    input_id: str
    status: Literal["success", "error"]
    eval_record_path: str
    statelog_path: str
    workdir_path: str
    error_message: str | None = None
    no_response: bool = False
    """Whether the error is only that it gave no response, which another suite may not need."""
    trial: int = 1


class RunSummary(msgspec.Struct, rename="camel", kw_only=True):
    """What `run` and `import_run` return.

    `inputs` has the first trial of each finished input, and `ok_count` and `error_count` count
    those. `later_trials` has the rest.
    """

    run_id: str
    run_dir: str
    agent_label: str
    inputs: list[SummaryRow]
    ok_count: int
    error_count: int
    input_count: int
    cost_usd: float | None
    unpriced_calls: int
    """LLM calls with no recorded cost, which `cost_usd` leaves out."""
    trial_count: int
    """How many trials the whole run is to have."""
    later_trials: list[SummaryRow]
    simulated_user: UserSpend | None
    """What playing the users took, which `cost_usd` leaves out."""
    others: "list[RunSummary] | msgspec.UnsetType" = msgspec.UNSET
    """From an import of several systems, the runs after the first. It is not stored."""

    @property
    def trials(self) -> list[SummaryRow]:
        """Every finished trial."""
        return self.inputs + self.later_trials
