"""The caller's end of a host process and its slots. Safe to use from many threads."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from multiprocessing.connection import wait
from pathlib import Path

import msgspec

from agency_eval.core import json_text
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.core.messages import notice
from agency_eval.runs.agents import Agent, PythonAgent
from agency_eval.runs.execution.messages import Ready, TrialSpec
from agency_eval.runs.writing import Ending, finish_trial
from agency_eval.traces.scope import STATELOG_VARIABLE, TRACE_ID_VARIABLE

IMPORT_SECONDS = 300
_CLEAN_UP_SECONDS = 1


class Pool:
    def __init__(self, agent: Agent) -> None:
        if not hasattr(os, "fork"):
            raise InputError(
                "`agency eval run` needs Linux or macOS. On Windows, run it under WSL."
            )
        self._agent = agent
        self._lock = threading.Lock()
        self._closed = False
        self._host: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._slots: list[socket.socket] = []
        self._idle: list[socket.socket] = []

    def start(self) -> None:
        """Raises InputError if the agent can't be imported or its program can't be found."""
        agent = self._agent
        if not isinstance(agent, PythonAgent):
            self._start_host(agent)
            return
        ready = self._start_host(msgspec.structs.replace(agent, import_once=True))
        if ready.started_threads and agent.import_once:
            notice("The agent starts threads on import, so each input imports it afresh.")
        # A forked process has none of its parent's threads, and on macOS may crash.
        if ready.started_threads or not agent.import_once or sys.platform != "linux":
            self._stop_host()
            self._start_host(msgspec.structs.replace(agent, import_once=False))

    def run(self, spec: TrialSpec) -> Ending:
        slot = self._take_slot()
        reply = _exchange(slot, spec)
        if self._closed and not reply:
            raise UnfinishedError("the run was stopped.")
        if not reply:
            ending = Ending("the process that watched the agent was killed")
            spec.folder.mkdir(parents=True, exist_ok=True)
            finish_trial(Path(spec.input_folder), spec.number, None, ending.error)
            return ending
        self._idle.append(slot)
        answer: Ending | str = json_text.decode_as(reply, Ending | str)  # type: ignore[arg-type]
        if isinstance(answer, str):
            raise UnfinishedError(f"{answer} (Fix that, then go on with --resume.)")
        return answer

    def close(self) -> None:
        """Each slot sees its connection end, kills what it is running, and exits."""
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

    def _start_host(self, agent: Agent) -> Ready:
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
            self._host = process, ours
        ours.settimeout(IMPORT_SECONDS)
        if not (reply := _exchange(ours, agent)):
            raise InputError(
                f"the agent crashed, or took over {IMPORT_SECONDS} s, while it was imported. "
                'Try importing it by hand, and keep its work under `if __name__ == "__main__"`.'
            )
        ready = json_text.decode_as(reply, Ready)
        if ready.error:
            raise InputError(ready.error)
        return ready

    def _stop_host(self) -> None:
        with self._lock:
            host, self._host = self._host, None
        if host:
            process, control = host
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
    """One line each way. Empty if the other end has gone."""
    try:
        connection.sendall(json_text.encode(message) + b"\n")
        with connection.makefile("rb") as lines:
            return lines.readline()
    except OSError:
        return b""
