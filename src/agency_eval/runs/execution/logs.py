"""Making a whole trace and a record out of whatever an agent's process left behind."""

import contextlib
import functools
import mmap
import os
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import read_bytes, write_atomic
from agency_eval.core.limits import MAX_LINE_BYTES, MEGABYTE
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import KEY_MARK, secret_values
from agency_eval.records.builder import build_record
from agency_eval.records.record import StatelogEvalRecord
from agency_eval.runs import layout
from agency_eval.traces.events import error_event
from agency_eval.traces.scope import TOP_THREAD
from agency_eval.traces.writer import event_line, new_id

# JSON can spell one byte as six, and the output must fit a line of the log.
_MAX_STDOUT_BYTES = MAX_LINE_BYTES // 8


def complete_trace(
    folder: Path, task: Any, started: datetime, error: str | None, is_python: bool
) -> StatelogEvalRecord:
    """Add the task, the output and the error, where the agent did not record its own."""
    path = folder / layout.STATELOG
    own = build_record(path, infer_input=not is_python) if _drop_torn_line(path) else None
    events: list[dict[str, Any]] = [] if own else [{"type": "agentStart", "timestamp": started}]
    if not (own and own.eval_values):
        events.append({"type": "evalValueRecorded", "value": task, "threadId": TOP_THREAD})
    if error is not None:
        events.append(error_event(error, "runtimeError"))
    elif not is_python and not (own and own.eval_outputs) and (text := _stdout(folder)):
        events.append({"type": "evalOutputRecorded", "value": text, "threadId": TOP_THREAD})
    if own and not events:
        return own
    trace_id = own.trace_id if own else new_id()
    try:
        with path.open("ab") as file:
            file.write(b"".join(event_line(trace_id, None, None, event) for event in events))
    except ValueError as problem:
        raise InputError(f"{path}: {problem}.") from None
    return build_record(path)


def last_complaint(folder: Path) -> str:
    """The line of stderr most likely to name the cause."""
    with contextlib.suppress(OSError), (folder / layout.STDERR).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
        lines = [line for line in file.read().decode(errors="replace").splitlines() if line.strip()]
        errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
        return one_line((errors or lines or [""])[-1], 300)
    return ""


def remove_secrets(folder: Path) -> None:
    """Tracebacks and debug output quote keys, and run directories get shared."""
    for name in (layout.STDOUT, layout.STDERR, layout.STATELOG):
        if not _size(path := folder / name) or not (secrets := _secrets()):
            continue
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            if any(text.find(secret) >= 0 for secret in secrets):
                write_atomic(
                    path, re.sub(b"|".join(map(re.escape, secrets)), KEY_MARK.encode(), text)
                )


@functools.cache
def _secrets() -> list[bytes]:
    return [os.fsencode(secret) for secret in secret_values()]


def _stdout(folder: Path) -> str:
    if _size(folder / layout.STDOUT) > _MAX_STDOUT_BYTES:
        raise InputError(f"it printed more than {_MAX_STDOUT_BYTES // MEGABYTE} MB as its output")
    return read_bytes(folder / layout.STDOUT).decode(errors="replace").rstrip("\r\n")


def _drop_torn_line(path: Path) -> bool:
    """Leave the log ending in a whole line, so it can be added to. False if nothing is left."""
    if not _size(path):
        return False
    with path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0) as text:
            whole = text.rfind(b"\n") + 1
            rest = text[whole : whole + MAX_LINE_BYTES]
        if not rest:
            return True
        try:
            json_text.decode(rest)
        except ValueError:
            return file.truncate(whole) > 0
        file.seek(0, os.SEEK_END)
        return file.write(b"\n") > 0


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
