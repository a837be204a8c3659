"""Starting an input's process, waiting for it, and ending everything that it started."""

import contextlib
import os
import select
import signal
import sys
import time
from collections.abc import Callable
from typing import NoReturn

_PR_SET_CHILD_SUBREAPER = 36


class Abandoned(Exception):
    """The run was interrupted or killed, so this input stays unfinished."""


class Supervisor:
    """Runs in a process that has one input at a time, so all its descendants are that input's."""

    def __init__(self, lifeline: int) -> None:
        """`lifeline` becomes readable when the run that gave the job is gone."""
        self._lifeline = lifeline
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        if sys.platform == "linux":
            import ctypes

            # Orphans become our children, so even a daemon can be found.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def run(self, child: Callable[[], NoReturn], timeout: float) -> int | None:
        """The exit code of `child`, negative for a signal, or None if it ran out of time."""
        process_id = os.fork()
        if process_id == 0:
            try:
                os.setsid()
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for descriptor in (self._lifeline, self._woken, self._wake):
                    os.close(descriptor)
                child()
            finally:
                os._exit(127)
        try:
            return self._wait(process_id, time.monotonic() + timeout)
        finally:
            _end_descendants(process_id)

    def _wait(self, process_id: int, deadline: float) -> int | None:
        while True:
            ended, status = os.waitpid(process_id, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
            if (left := deadline - time.monotonic()) <= 0:
                return None
            readable, _, _ = select.select([self._lifeline, self._woken], [], [], left)
            if self._lifeline in readable:
                raise Abandoned
            if readable:
                os.read(self._woken, 4096)


def _end_descendants(leader: int) -> None:
    with contextlib.suppress(ChildProcessError):
        for _ in range(200):
            if os.waitpid(-1, os.WNOHANG)[0] == 0:  # Something is still alive.
                _kill_children()
                time.sleep(0.005)
    # Without a subreaper, the orphans can only be found by their group.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _kill_children() -> None:
    import psutil

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()
