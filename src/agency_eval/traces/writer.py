"""Appending events to a statelog file."""

import itertools
import os
import threading
from datetime import UTC, datetime
from typing import Any

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.limits import MAX_LINE_BYTES, MEGABYTE
from agency_eval.core.messages import warn


def new_id() -> str:
    """Make an id from the system's randomness, which an agent's `random.seed` can't repeat."""
    return os.urandom(10).hex()


def event_line(
    trace_id: str, span_id: str | None, parent_span_id: str | None, data: dict[str, Any]
) -> bytes:
    """One line of a statelog. `data` is stamped with the time unless it has a `timestamp`."""
    if "timestamp" not in data:
        data["timestamp"] = datetime.now(UTC)
    event = {
        "format_version": 1,
        "trace_id": trace_id,
        "project_id": "",
        "span_id": span_id,
        "parent_span_id": parent_span_id,
        "data": data,
    }
    line = json_text.encode(event) + b"\n"
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"an event over {MAX_LINE_BYTES // MEGABYTE} MB can't be recorded")
    return line


class Writer:
    """Appends events. A line goes in one call, so a kill loses none and threads tear none."""

    def __init__(self, path: str, trace_id: str, *, fresh: bool) -> None:
        self.trace_id = trace_id
        self.has_output = False
        self.problem: str | None = None
        """Why a line could not be written, which the agent's own code may have caught."""
        self._lock = threading.RLock()
        try:
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            if fresh and os.path.isfile(path) and os.path.getsize(path):
                _set_aside(os.path.realpath(path))
            self._file = open(path, "ab", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise InputError(
                f"{path}: can't be written: {error.strerror}. Choose another path for the trace."
            ) from None

    def write(self, span_id: str | None, parent_span_id: str | None, data: dict[str, Any]) -> None:
        line = event_line(self.trace_id, span_id, parent_span_id, data)
        self.has_output |= data["type"] == "evalOutputRecorded"
        with self._lock:
            try:
                while line and not self._file.closed:
                    line = line[self._file.write(line) :]
            except OSError as error:
                self.problem = error.strerror
                raise

    def move_to(self, path: str) -> None:
        """Go on in another file."""
        with self._lock:
            self._file.close()
            self._file = open(path, "ab", buffering=0)  # noqa: SIM115
            self.has_output = False

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def reset_lock(self) -> None:
        """Make a new lock, for a forked child in which the thread that held it is gone."""
        self._lock = threading.RLock()


def _set_aside(path: str) -> None:
    """Keep an earlier trace as `NAME.1.statelog.jsonl`, since a file holds only one."""
    suffix = ".statelog.jsonl" if path.endswith(".statelog.jsonl") else os.path.splitext(path)[1]
    for number in itertools.count(1):
        kept = f"{path.removesuffix(suffix)}.{number}{suffix}"
        try:
            open(kept, "xb").close()
        except FileExistsError:
            continue
        os.replace(path, kept)
        warn(f"{path} already held a trace, which is now {kept}.")
        return
