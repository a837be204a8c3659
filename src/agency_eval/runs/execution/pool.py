"""Pools, which run an agent's trials on this machine. Each is safe to use from many threads."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Protocol

from agency_eval.agents.conversation import AskUser
from agency_eval.agents.protocol import Agent, Surroundings, TrialUnfinished
from agency_eval.core import json_text
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.core.files import write_json
from agency_eval.core.secrets import known_secrets
from agency_eval.runs import layout
from agency_eval.runs.execution.messages import AskingUser, HostSetup, Problem, Ready, TrialSpec
from agency_eval.runs.execution.trial import run_trial
from agency_eval.runs.trial import Trial, crashed
from agency_eval.runs.writing import finish_trial
from agency_eval.traces.scope import STATELOG_VARIABLE, TRACE_ID_VARIABLE

_CLEAN_UP_SECONDS = 1
_FromSlot: Any = Trial | AskingUser | Problem


class Pool(Protocol):
    def start(self) -> list[str]:
        """Get the agent ready, and list the user's files that it loaded. Raises InputError."""

    def run(self, spec: TrialSpec, ask_user: AskUser) -> Trial:
        """Run one trial. Raises TrialUnfinished, or UnfinishedError if no other can run either."""

    def close(self) -> None:
        """End whatever is still running."""


def make_pool(agent: Agent, scratch: Path, snapshot: Path | None, workdir: str) -> Pool:
    """Make the pool that suits the agent. Trials work in `workdir`, or a snapshot's copy of it."""
    if not agent.needs_process:
        return _ThreadPool(agent)
    described: Any = agent
    copied = None if snapshot is None else str(snapshot)
    return _ProcessPool(HostSetup(described, str(scratch), copied, workdir, known_secrets()))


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
    """The caller's end of a host process and its slots."""

    def __init__(self, setup: HostSetup) -> None:
        self._setup = setup
        self._lock = threading.Lock()
        self._closed = self._is_ready = False
        self._host: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._slots: list[socket.socket] = []
        self._idle: list[socket.socket] = []

    def start(self) -> list[str]:
        ready = self._start_host()
        if ready.restart_as:
            self._stop_host()
            self._setup.agent = ready.restart_as
            self._start_host()
        return ready.sources

    def run(self, spec: TrialSpec, ask_user: AskUser) -> Trial:
        slot = self._take_slot()
        message: object = spec
        while reply := _exchange(slot, message):
            answer = json_text.decode_as(reply, _FromSlot)
            if isinstance(answer, AskingUser):
                message = ask_user(answer.messages)
                continue
            self._idle.append(slot)
            if isinstance(answer, Trial):
                return answer
            raise (UnfinishedError if answer.stops_run else TrialUnfinished)(answer.message)
        if self._closed:
            raise UnfinishedError("the run was stopped.")
        trial = crashed("the process that watched the agent was killed")
        spec.folder.mkdir(parents=True, exist_ok=True)
        write_json(Path(spec.input_folder, layout.INPUT), spec.input)
        finish_trial(Path(spec.input_folder), spec.number, None, trial.error)
        return trial

    def close(self) -> None:
        """Hang up on each slot, which then kills what it is running, and exits."""
        with self._lock:
            self._closed = True
            slots, self._slots = self._slots, []
        for slot in slots:
            with contextlib.suppress(OSError):
                slot.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        for slot in slots:
            with contextlib.suppress(OSError), slot:
                wait([slot], max(0, deadline - time.monotonic()))
                slot.shutdown(socket.SHUT_RD)
        self._stop_host()

    def _start_host(self) -> Ready:
        ours, theirs = socket.socketpair()
        inherited = os.environ.keys() - {STATELOG_VARIABLE, TRACE_ID_VARIABLE}
        with self._lock, theirs:
            if self._closed:
                raise UnfinishedError("the run was stopped.")
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", f"{__package__}.host", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PYTHONIOENCODING": "utf-8:backslashreplace"}
                | {name: os.environ[name] for name in inherited},
                start_new_session=True,
            )
            self._host, self._is_ready = (process, ours), False
        if not (reply := _exchange(ours, self._setup)):
            raise InputError(
                "the agent's libraries crashed as they were imported. Try --fresh-imports."
            )
        ready = json_text.decode_as(reply, Ready)
        self._is_ready = True
        if ready.error:
            raise InputError(ready.error)
        return ready

    def _stop_host(self) -> None:
        with self._lock:
            host, self._host = self._host, None
        if host:
            process, control = host
            # A host that is still getting the agent ready ends what it started when it sees this.
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                if not self._is_ready:
                    control.shutdown(socket.SHUT_WR)
                    process.wait(_CLEAN_UP_SECONDS)
            process.kill()
            process.wait()
            control.close()

    def _take_slot(self) -> socket.socket:
        with self._lock:
            if self._closed or self._host is None:
                raise UnfinishedError("the run was stopped.")
            if self._idle:
                return self._idle.pop()
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self._host[1], [b"+"], [theirs.fileno()])
            self._slots.append(ours)
            return ours


def _exchange(connection: socket.socket, message: object) -> bytes:
    """Send one line and return the answer, which is empty if the other end has gone."""
    try:
        connection.sendall(json_text.encode(message) + b"\n")
        with connection.makefile("rb") as lines:
            return lines.readline()
    except OSError:
        return b""
