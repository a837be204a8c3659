"""The options that say what a run is, and where and how it is made."""

from dataclasses import dataclass
from typing import Any

from agency_eval.agents.options import AgentOptions
from agency_eval.core.files import StrPath
from agency_eval.core.options import Heading, Options, option, path_option
from agency_eval.gateway.options import GatewayOptions
from agency_eval.models.protocol import Model
from agency_eval.runs import layout
from agency_eval.suites.options import ColumnOptions, SuiteOptions
from agency_eval.worlds.options import WorldOptions

DEFAULT_TIMEOUT = 60


@dataclass(frozen=True, kw_only=True)
class Invocation(WorldOptions, SuiteOptions, AgentOptions):
    """The options that say what a run is. They are stored, so `--resume` needs only the id."""

    heading = Heading.RUNNING
    trials: int | None = option(None, "Tries of each input.", metavar="N", default_text="1")
    timeout: float | None = option(
        None,
        "For each turn of an input without timeoutSec.",
        metavar="SECONDS",
        default_text=str(DEFAULT_TIMEOUT),
    )
    user_model: str | Model | None = option(
        None,
        "The model that plays an input's user.",
        metavar="PROVIDER:MODEL",
        default_text="the judge",
        checked_as=Any,
    )


@dataclass(frozen=True, kw_only=True)
class RunsDirOptions(Options):
    heading = Heading.STORED_RUNS
    runs_dir: StrPath = path_option(layout.RUNS, "Where runs are kept, and found by id.", "DIR")


@dataclass(frozen=True, kw_only=True)
class ExecutionOptions(GatewayOptions, RunsDirOptions):
    """Where a run is kept and where its trials run, which may change when it is resumed."""

    heading = Heading.STORED_RUNS
    run_id: str | None = option(
        None, "The run's name.", metavar="ID", default_text="the date and time"
    )
    resume: bool = option(False, "Run what is not finished.", metavar="[ID]", if_bare="")
    retry_failed: bool = option(False, "Resume, and also run the failed trials again.")
    parallel: int | None = option(
        None,
        "Trials at a time.",
        short_flag="-n",
        default_text="1, or all a cluster takes",
        heading=Heading.RUNNING,
    )
    cluster: str | None = option(
        None,
        "Run trials on this Dask scheduler's workers.",
        metavar="ADDRESS",
        heading=Heading.RUNNING,
    )

    @property
    def resumes(self) -> bool:
        return self.resume or self.retry_failed


@dataclass(frozen=True, kw_only=True)
class StoredRunOptions(RunsDirOptions, ColumnOptions):
    """How a command finds stored runs, and the suite to hold them to."""

    heading = Heading.READING
    inputs: StrPath | None = path_option(
        None, "Use this suite's goals and checks, not those stored with a run.", "SUITE"
    )
