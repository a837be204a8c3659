"""The caller's end of one host process and its slots. It is safe to use from many threads."""

import contextlib
import os
import socket
import subprocess
import threading
import time
from multiprocessing.connection import wait

from agency_eval.core import json_text
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.runs.execution.messages import HostSetup, Ready
from agency_eval.traces.scope import STATELOG_VARIABLE, TRACE_ID_VARIABLE
from agency_eval.worlds.once import start_helper


class Host:
    """Starts the process. `variables` are added to its environment."""

    def __init__(self, setup: HostSetup, variables: dict[str, str]) -> None:
        self._setup = setup
        self._lock, self._starting = threading.Lock(), threading.Lock()
        self._ready: Ready | None = None
        self._slots: list[socket.socket] = []
        self._idle: list[socket.socket] = []
        self._is_closed = False
        inherited = dict(os.environ)
        for name in (STATELOG_VARIABLE, TRACE_ID_VARIABLE):
            inherited.pop(name, None)
        environment = {"PYTHONIOENCODING": "utf-8:backslashreplace"} | inherited | variables
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = start_helper(f"{__package__}.host", theirs, environment)

    def ready(self) -> Ready:
        """Wait until the agent is ready. Raises InputError if it can't be."""
        with self._starting:
            if self._ready is None:
                reply = exchange(self._control, self._setup)
                crash = "the agent's libraries crashed as they were imported. Try --fresh-imports."
                self._ready = json_text.decode_as(reply, Ready) if reply else Ready(crash)
        if self._ready.error:
            raise InputError(self._ready.error)
        return self._ready

    def take_slot(self) -> socket.socket:
        with self._lock:
            if self._is_closed:
                raise UnfinishedError("the run was stopped.")
            if self._idle:
                return self._idle.pop()
            ours, theirs = socket.socketpair()
            self._slots.append(ours)
            with theirs:
                socket.send_fds(self._control, [b"+"], [theirs.fileno()])
                # macOS may lose a descriptor that is closed before it has been received.
                self._control.recv(1)
            return ours

    def give_back(self, slot: socket.socket) -> None:
        self._idle.append(slot)

    def hang_up(self) -> None:
        """Tell the host and each slot to kill what it is running, and to exit."""
        with self._lock:
            self._is_closed = True
        for connection in (*self._slots, self._control):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)

    def end(self, deadline: float) -> None:
        """Wait until they have gone, or until `deadline` on the monotonic clock."""
        for connection in (*self._slots, self._control):
            with contextlib.suppress(OSError), connection:
                wait([connection], max(0, deadline - time.monotonic()))
                connection.shutdown(socket.SHUT_RD)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, deadline - time.monotonic()))
        self._process.kill()
        self._process.wait()


def exchange(connection: socket.socket, message: object) -> bytes:
    """Send one line and return the answer, which is empty if the other end has gone."""
    try:
        connection.sendall(json_text.encode(message) + b"\n")
        with connection.makefile("rb") as lines:
            return lines.readline()
    except OSError:
        return b""
