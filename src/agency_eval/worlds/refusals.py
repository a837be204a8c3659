"""Seeing each file that a fenced process tries to open, since it may hide that it was refused.

Linux's seccomp pauses each such call until a thread of ours has read its path. The fence alone
decides what is allowed, so nothing is lost where seccomp can't be used, except the report.
"""

import contextlib
import os
import select
import socket
import struct
import threading
from collections.abc import Callable, Iterator

from agency_eval.worlds import linux

# For each processor: its audit id, the number of seccomp, and those of openat, execve and open.
_PROCESSORS = {"x86_64": (0xC000003E, 317, 257, 59, 2), "aarch64": (0xC00000B7, 277, 56, 221, 221)}
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_FILTER, _NEW_LISTENER, _CONTINUE = 1, 8, 1
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_AT_FDCWD, _LONGEST_PATH = -100, 4096


class OpenWatcher:
    """Calls `see` with the real path of each file that is opened, or is to be made."""

    def __init__(self, see: Callable[[str], None]) -> None:
        self._see = see
        self._processor = _PROCESSORS.get(os.uname().machine)
        self._ours, self._theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        threading.Thread(target=self._watch, daemon=True).start()

    def watch_this_process(self) -> None:
        """Be watched from now on, with all descendants. Call it in a fork, once that is fenced."""
        if self._processor:
            with contextlib.suppress(OSError):
                listener = linux.add_seccomp_filter(
                    self._processor[1], _SET_FILTER, _NEW_LISTENER, b"".join(self._program())
                )
                socket.send_fds(self._theirs, [b"+"], [listener])
                os.close(listener)

    def _program(self) -> Iterator[bytes]:
        """Yield a filter that reports the three calls, in the kernel's BPF."""
        assert self._processor
        audit_id, _, *calls = self._processor

        def step(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
            return struct.pack("HBBI", code, if_true, if_false, value)

        yield step(_LOAD, 4)
        yield step(_JUMP_IF_EQUAL, audit_id, if_false=len(calls) + 1)
        yield step(_LOAD, 0)
        for place, call in enumerate(calls):
            yield step(_JUMP_IF_EQUAL, call, if_true=len(calls) - place)
        yield step(_RETURN, _ALLOW)
        yield step(_RETURN, _NOTIFY)

    def _watch(self) -> None:
        poll = select.poll()
        poll.register(self._ours, select.POLLIN)
        while True:
            for descriptor, events in poll.poll():
                if descriptor == self._ours.fileno():
                    for listener in socket.recv_fds(self._ours, 1, 1)[1]:
                        os.set_inheritable(listener, False)
                        poll.register(listener, select.POLLIN)
                elif events & select.POLLIN:
                    with contextlib.suppress(OSError):  # The process has been killed.
                        self._answer(descriptor)
                else:
                    poll.unregister(descriptor)
                    os.close(descriptor)

    def _answer(self, listener: int) -> None:
        import fcntl

        received = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener, _RECEIVE, received)
        request, process, _, call, _, _, *arguments = _NOTIFICATION.unpack(received)
        try:
            self._look(process, call, arguments)
        finally:
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", request, 0, 0, _CONTINUE))

    def _look(self, process: int, call: int, arguments: list[int]) -> None:
        assert self._processor
        _, _, openat, execve, _ = self._processor
        start = "cwd"
        if call == openat:
            folder = arguments.pop(0) & 0xFFFFFFFF
            start = "cwd" if folder == _AT_FDCWD & 0xFFFFFFFF else f"fd/{folder}"
        flags = 0 if call == execve else arguments[1]
        if flags & (os.O_DIRECTORY | os.O_PATH):
            return
        memory = os.open(f"/proc/{process}/mem", os.O_RDONLY)
        try:
            given = os.pread(memory, _LONGEST_PATH, arguments[0]).partition(b"\0")[0]
        finally:
            os.close(memory)
        path = os.path.join(f"/proc/{process}/{start}", os.fsdecode(given))
        is_writing = bool(flags & (os.O_WRONLY | os.O_RDWR))
        if is_writing or os.path.isfile(path):
            self._see(os.path.realpath(path))
