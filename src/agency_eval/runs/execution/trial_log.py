"""Putting a trial's statelog together from our own events and the agent's."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import read_lines, write_atomic
from agency_eval.gateway.merging import is_summary_of, without_repeats
from agency_eval.records.builder import build_record
from agency_eval.records.record import StatelogEvalRecord
from agency_eval.traces.events import Event
from agency_eval.traces.scope import TOP_THREAD
from agency_eval.traces.writer import event_line


class TrialLog:
    """One trial's events. The agent records each turn in a file of its own, outside the run."""

    def __init__(self, trial_id: str) -> None:
        self._trial_id = trial_id
        self._parts: list[dict[str, Any] | str] = []
        self._trace_ids: dict[str, str] = {}
        self.add({"type": "agentStart"})

    def add(self, data: dict[str, Any]) -> None:
        self._parts.append({"timestamp": datetime.now(UTC), **data})

    def add_value(self, kind: str, value: Any) -> None:
        self.add({"type": kind, "value": value, "threadId": TOP_THREAD})

    def add_turn(self, role: str, content: Any, *, given: bool = False) -> None:
        self.add({"type": "turn", "role": role, "value": content, "given": given})

    def add_agents_file(self, path: str) -> StatelogEvalRecord | None:
        """Add what the agent recorded in one turn, and return its record, with values whole.

        Raises InputError if the file is no statelog.
        """
        if not (path and os.path.exists(path) and any(_whole_lines(path))):
            return None
        record = build_record(path, value_bytes=sys.maxsize, infer_input=False)
        self._trace_ids[path] = record.trace_id
        self._parts.append(path)
        return record

    def add_seen(self, events: list[dict[str, Any]]) -> None:
        """Add what the gateway saw, but for the calls that are in the log already."""
        if not events:
            return
        self._parts = [p for p in self._parts if isinstance(p, str) or not is_summary_of(p, events)]
        recorded = (json_text.decode_as(line, Event) for line in self._lines(Path("the trace")))
        with contextlib.suppress(ValueError, InputError):  # `write` reports a log that is unsound.
            events = without_repeats(events, recorded)
        self._parts += events

    def write(self, path: Path, without_secrets: Callable[[bytes], bytes]) -> StatelogEvalRecord:
        """Write the whole log, and return its record."""
        write_atomic(path, map(without_secrets, self._lines(path)))
        return build_record(path)

    def _lines(self, path: Path) -> Iterator[bytes]:
        # Agency makes up a trace id for each process, and a log must have only one.
        trace_id = next(iter(self._trace_ids.values()), self._trial_id)
        for part in self._parts:
            if isinstance(part, str):
                own, shared = (json_text.encode(x) for x in (self._trace_ids[part], trace_id))
                for line in _whole_lines(part):
                    yield line if own == shared else line.replace(own, shared, 1)
                continue
            try:
                data = {key: value for key, value in part.items() if key != "spanId"}
                yield event_line(trace_id, part.get("spanId"), None, data)
            except ValueError as problem:
                raise InputError(f"{path}: {problem}.") from None


def _whole_lines(path: str) -> Iterator[bytes]:
    """Yield a log's lines, but not a last one that a killed process left torn."""
    for _, line in read_lines(path):
        if not line.endswith(b"\n"):
            try:
                json_text.decode(line)
            except ValueError:
                return
            line += b"\n"
        yield line
