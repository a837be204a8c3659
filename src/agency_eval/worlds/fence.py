"""Keeping a process of a copied world out of the real files, by Landlock or Seatbelt."""

import json
import os
import sys
from collections.abc import Iterator

import msgspec

from agency_eval.worlds import linux
from agency_eval.worlds.paths import entries_of, is_within_any, lineage

_EXECUTE, _WRITE, _READ, _LIST, _MOVE, _TRUNCATE = 1, 2, 4, 8, 1 << 13, 1 << 14
_ALL_OF_VERSION_1 = (1 << 13) - 1


class Fence(msgspec.Struct):
    """Nothing can be written but `writable`. All can be read but `closed`, less the other two."""

    closed: list[str]
    readable: list[str]
    writable: list[str]

    def raise_around_this_process(self) -> None:
        if sys.platform == "darwin":
            _seatbelt(self.seatbelt_profile())
        else:
            self._landlock()

    def seatbelt_profile(self) -> str:
        """Write the fence in the language of macOS, where the last rule that fits decides."""

        def under(paths: list[str]) -> str:
            return " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in paths)

        rules = [
            "(version 1)",
            "(allow default)",
            "(deny file-write*)",
            f"(deny file-read-data process-exec {under(self.closed)})",
            f"(allow file-read-data process-exec {under(self.readable + self.writable)})",
            "(allow file-read-data (vnode-type DIRECTORY))",
            f"(allow file-write* {under(self.writable)})",
        ]
        return "\n".join(rules)

    def _landlock(self) -> None:
        version = linux.landlock_version()
        # Folders can still be listed, so that a program finds the real file and names it.
        handled = _ALL_OF_VERSION_1 & ~_LIST
        if version >= 2:
            handled |= _MOVE
        if version >= 3:
            handled |= _TRUNCATE
        allowed = dict.fromkeys([*self._all_but_closed(), *self.readable], _READ | _EXECUTE)
        allowed |= dict.fromkeys(self.writable, handled)
        linux.landlock(handled, allowed, handled & (_EXECUTE | _WRITE | _READ | _TRUNCATE))

    def _all_but_closed(self) -> Iterator[str]:
        """Yield what lies beside the way to each closed path, since Landlock can only allow."""
        closed = set(self.closed)
        on_the_way = {folder for path in closed for folder in lineage(os.path.dirname(path))}
        for folder in ("/", *on_the_way):
            if not is_within_any(folder, closed):
                paths = (entry.path for entry in entries_of(folder))
                yield from (path for path in paths if path not in closed and path not in on_the_way)


def can_fence() -> bool:
    return sys.platform == "darwin" or (sys.platform == "linux" and linux.landlock_version() > 0)


def _seatbelt(profile: str) -> None:
    import ctypes

    problem = ctypes.c_char_p()
    system = ctypes.CDLL("/usr/lib/libSystem.B.dylib")
    if system.sandbox_init(os.fsencode(profile), ctypes.c_uint64(0), ctypes.byref(problem)):
        raise OSError(f"macOS refused the fence: {os.fsdecode(problem.value or b'')}")
