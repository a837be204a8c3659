"""Forking a trial's processes, keeping what they print, and ending all that they started."""

import contextlib
import os
import re
import select
import signal
import sys
import time
from collections.abc import Callable
from typing import NoReturn

from agency_eval.core.limits import MAX_PRINTED_BYTES
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import without_secrets
from agency_eval.worlds import linux

_TAIL_BYTES = 64 * 1024


class Abandoned(Exception):
    """The run was interrupted or killed, so this trial stays unfinished."""


class Printed:
    """What a trial writes to one stream. Past a limit, only the start and the end are kept."""

    def __init__(self) -> None:
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.reading, False)
        self.head, self._tail = bytearray(), bytearray()
        self.size = 0

    def drain(self) -> None:
        """Take in what is in the pipe. One read does, unless a process is still writing."""
        with contextlib.suppress(BlockingIOError):
            data = os.read(self.reading, 2**20)
            room = MAX_PRINTED_BYTES - len(self.head)
            self.size += len(data)
            self.head += data[:room]
            self._tail += data[room:]
            del self._tail[:-_TAIL_BYTES]

    def text(self) -> bytes:
        """Return all that was kept, with a mark where anything is left out."""
        dropped = self.size - len(self.head) - len(self._tail)
        mark = f"\n[{dropped:,} bytes are left out here]\n" if dropped else ""
        return bytes(self.head) + mark.encode() + self._tail


class Supervisor:
    """Runs in a process that has one trial at a time, so all its descendants are that trial's."""

    def __init__(self, lifeline: int) -> None:
        """`lifeline` becomes readable when the run that gave the trial is gone."""
        self._lifeline = lifeline
        self._woken, self._wake = os.pipe()
        self._leaders: list[int] = []
        self._spared: list[int] = []
        self.stdout, self.stderr = Printed(), Printed()
        os.set_blocking(self._wake, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        if sys.platform == "linux":
            linux.adopt_orphans()

    def start(self, child: Callable[[], NoReturn]) -> int:
        """Run `child` in a new process, whose output is kept, and return its id."""
        process_id = os.fork()
        if process_id == 0:
            try:
                os.setsid()
                if sys.platform == "linux":
                    linux.die_with_parent()
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                os.dup2(self.stdout.writing, 1)
                os.dup2(self.stderr.writing, 2)
                for descriptor in (self._lifeline, *self._descriptors()):
                    os.close(descriptor)
                child()
            finally:
                os._exit(127)
        self._leaders.append(process_id)
        return process_id

    def wait(self, process_id: int, seconds: float, channel: int | None = None) -> int | None:
        """Return the process's exit code, negative for a signal, or None once `channel` has data.

        Raises TimeoutError if neither happens in time.
        """
        deadline = time.monotonic() + seconds
        watched = [self._lifeline, self._woken, self.stdout.reading, self.stderr.reading]
        watched += [] if channel is None else [channel]
        while True:
            if channel is not None and select.select([channel], [], [], 0)[0]:
                return None
            ended, status = os.waitpid(process_id, os.WNOHANG)
            self.stdout.drain()
            self.stderr.drain()
            if ended:
                return os.waitstatus_to_exitcode(status)
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            readable, _, _ = select.select(watched, [], [], left)
            if self._lifeline in readable:
                raise Abandoned
            if self._woken in readable:
                os.read(self._woken, 4096)

    def spare_all(self) -> None:
        """Let what is running now, such as a server that a set-up started, outlive `end_all`."""
        import psutil

        self._spared += [*self._leaders, *(child.pid for child in psutil.Process().children())]
        self._leaders = []

    def end_all(self, *, even_spared: bool = False) -> None:
        """Kill every process of this trial, and take in the last of their output."""
        if even_spared:
            self._leaders, self._spared = self._leaders + self._spared, []
        _end_descendants(self._leaders, self._spared)
        self._leaders = []
        self.stdout.drain()
        self.stderr.drain()

    def take_output(self) -> tuple[bytes, bytes]:
        """Return the trial's stdout and stderr, and start afresh for the next trial."""
        texts = self.stdout.text(), self.stderr.text()
        for stream in (self.stdout, self.stderr):
            os.close(stream.reading)
            os.close(stream.writing)
        self.stdout, self.stderr = Printed(), Printed()
        return texts

    def describe_exit(self, exit_code: int) -> str:
        """Word how a process ended, with the line of stderr most likely to name the cause."""
        if exit_code < 0:
            return f"killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
        # Keys go before the line is cut, or the start of one would stay.
        ending = without_secrets(self.stderr.text()[-8192:].decode(errors="replace"))
        lines = [line for line in ending.splitlines() if line.strip()]
        errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
        complaint = one_line((errors or lines or [""])[-1], 300)
        return f"exited with code {exit_code}" + (f": {complaint}" if complaint else "")

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        for descriptor in self._descriptors():
            os.close(descriptor)

    def _descriptors(self) -> list[int]:
        pipes = [(stream.reading, stream.writing) for stream in (self.stdout, self.stderr)]
        return [self._woken, self._wake, *pipes[0], *pipes[1]]


def _end_descendants(leaders: list[int], spared: list[int]) -> None:
    with contextlib.suppress(ChildProcessError):
        for _ in range(200):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            if not _kill_children(spared):
                break
            time.sleep(0.005)
    # Without a subreaper, the orphans can only be found by their group.
    for leader in leaders:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def _kill_children(spared: list[int]) -> bool:
    """Kill each child that isn't spared, with its descendants, and say whether there was one."""
    import psutil

    children = [child for child in psutil.Process().children() if child.pid not in spared]
    for child in children:
        with contextlib.suppress(psutil.Error):
            for process in [child, *child.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
    return bool(children)
