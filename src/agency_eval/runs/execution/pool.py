"""Pools, which run an agent's trials on this machine. Each is safe to use from many threads."""

import threading
import time
from pathlib import Path
from typing import Any, Protocol

import msgspec

from agency_eval.agents.conversation import AskUser
from agency_eval.agents.protocol import Agent, Surroundings, TrialUnfinished
from agency_eval.core import json_text
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.core.files import write_json
from agency_eval.core.secrets import known_secrets, note_removed
from agency_eval.runs import layout
from agency_eval.runs.execution.hosts import Host, exchange
from agency_eval.runs.execution.messages import AskingUser, Finished, HostSetup, Problem, TrialSpec
from agency_eval.runs.execution.seeds import host_seed
from agency_eval.runs.execution.trial import run_trial
from agency_eval.runs.trial import Trial, crashed
from agency_eval.runs.writing import finish_trial
from agency_eval.worlds.setting_up import SettingUp
from agency_eval.worlds.version import Version

_CLEAN_UP_SECONDS = 1
_FromSlot: Any = Finished | AskingUser | Problem


class Pool(Protocol):
    def start(self) -> list[str]:
        """Get the agent ready, and list the user's files that it loaded. Raises InputError."""

    def run(self, spec: TrialSpec, ask_user: AskUser) -> Trial:
        """Run one trial. Raises TrialUnfinished, or UnfinishedError if no other can run either."""

    def close(self) -> None:
        """End whatever is still running."""


class PoolPlan(msgspec.Struct, kw_only=True):
    """What a pool runs."""

    agent: Agent
    version: Version | None
    """None if no process is started, as for an endpoint that is already running."""
    workdir: str
    setup: str | None
    serve: str | None
    service_variables: dict[str, str] = {}


def make_pool(plan: PoolPlan) -> Pool:
    """Make the pool that suits the agent."""
    return _ThreadPool(plan.agent) if plan.version is None else _ProcessPool(plan, plan.version)


class _ThreadPool:
    """Runs each trial in the thread that asks for it."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._closed = False

    def start(self) -> list[str]:
        return self._agent.prepare(Surroundings(trial_id="", timeout=0)).sources

    def run(self, spec: TrialSpec, ask_user: AskUser) -> Trial:
        return run_trial(spec, self._agent, ask_user, is_abandoned=lambda: self._closed)

    def close(self) -> None:
        self._closed = True


class _ProcessPool:
    """Runs each trial in a slot of a host. There is a host for each hash seed that forks need."""

    def __init__(self, plan: PoolPlan, version: Version) -> None:
        self._plan, self._version = plan, version
        self._setting_up = SettingUp(version, plan.setup)
        # A copy is at another path, and a set-up may change what Python itself starts with.
        needs_own_start = version.isolation == "copy" or plan.setup
        self._agent: Any = plan.agent.unshared() if needs_own_start else plan.agent
        self._hosts: dict[str, Host] = {}
        self._lock = threading.Lock()
        self._closed = False

    def start(self) -> list[str]:
        self._version = self._setting_up.finish()
        ready = self._host_for(1).ready()
        self._agent = ready.agent or self._agent
        if not ready.is_fit:
            self._end_hosts()
            self._host_for(1).ready()
        return ready.sources

    def run(self, spec: TrialSpec, ask_user: AskUser) -> Trial:
        host = self._host_for(spec.number)
        try:
            host.ready()
        except InputError as error:
            raise UnfinishedError(str(error)) from None
        slot = host.take_slot()
        message: object = spec
        while reply := exchange(slot, message):
            answer = json_text.decode_as(reply, _FromSlot)
            if isinstance(answer, AskingUser):
                message = ask_user(answer.messages)
                continue
            host.give_back(slot)
            if isinstance(answer, Finished):
                note_removed(answer.new_keys)
                return answer.trial
            raise (UnfinishedError if answer.stops_run else TrialUnfinished)(answer.message)
        if self._closed:
            raise UnfinishedError("the run was stopped.")
        trial = crashed("the process that watched the agent was killed")
        spec.folder.mkdir(parents=True, exist_ok=True)
        write_json(Path(spec.input_folder, layout.INPUT), spec.input)
        finish_trial(Path(spec.input_folder), spec.number, None, trial.error)
        return trial

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._setting_up.stop()
        self._end_hosts()

    def _host_for(self, number: int) -> Host:
        has_many_hosts = self._agent.is_forked() and not self._plan.agent.is_slow_to_prepare()
        seed = host_seed(number if has_many_hosts else 1)
        with self._lock:
            if self._closed:
                raise UnfinishedError("the run was stopped.")
            if str(seed) not in self._hosts:
                plan, version = self._plan, self._version
                setup = HostSetup(
                    self._agent,
                    version,
                    plan.workdir,
                    plan.serve,
                    known_secrets(),
                    plan.service_variables,
                )
                # Libraries are imported in the host, and may read the variables as they are.
                self._hosts[str(seed)] = Host(setup, version.variables | seed)
            return self._hosts[str(seed)]

    def _end_hosts(self) -> None:
        with self._lock:
            hosts, self._hosts = self._hosts.values(), {}
        for host in hosts:
            host.hang_up()
        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        for host in hosts:
            host.end(deadline)
