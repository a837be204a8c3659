"""The transcript: all that one trial did, as checks, the judge and the report read it."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.json_text import value_text
from agency_eval.core.media import ByMark, with_marks
from agency_eval.records import fields
from agency_eval.records.builder import build_record, record_of_events
from agency_eval.records.loading import is_statelog, load_record
from agency_eval.records.record import (
    FileChange,
    RecordEvent,
    StatelogEvalRecord,
    StatelogEvalValue,
)
from agency_eval.records.steps import (
    Logged,
    Retrieval,
    Step,
    ToolCall,
    Turn,
    may_have_marked_turns,
    read_logged,
    steps_in_record,
)
from agency_eval.records.values import capped, max_value_bytes
from agency_eval.traces.events import UNCAUGHT, Event
from agency_eval.traces.reader import read_events


class Transcript:
    """What one trial did. It starts from the record, and reads the statelog only when it must.

    Example:
        [call.name for call in transcript.tool_calls if call.error]
    """

    def __init__(self, record: StatelogEvalRecord, statelog: StrPath | None = None) -> None:
        self.record = record
        self.statelog = statelog
        self.workdir: str | None = None
        """Where its run keeps the files that it changed."""
        self._events: list[Event] = []

    @property
    def task(self) -> str | None:
        """The input that the agent recorded, as text."""
        return "\n\n".join(value_text(entry.value) for entry in self.record.eval_values) or None

    @property
    def response(self) -> str | None:
        """The final output as text, capped as in the record. None when there is no output."""
        output = self.record.final_output
        return None if output is None else value_text(output.value)

    def marked_response(self, found: ByMark) -> tuple[str | None, bool]:
        """Return the response with a mark for each file in it, and whether it is still truncated.

        The files are added to `found`.
        """
        output = self.output
        if (
            output is None
            or (marked := with_marks(whole := value_text(output.value), found)) == whole
        ):
            return self.response, self.is_truncated
        kept = capped(StatelogEvalValue(marked), max_value_bytes())
        return kept.value, bool(kept.truncated or output.truncated)

    @property
    def is_truncated(self) -> bool:
        """Whether the record holds only the start of the final output."""
        output = self.record.final_output
        return output is not None and output.truncated is True

    @functools.cached_property
    def output(self) -> StatelogEvalValue | None:
        """The final output, whole unless the record truncated it and the statelog is gone."""
        if self.is_truncated and self.statelog:
            with contextlib.suppress(InputError):
                whole = build_record(self.statelog, value_bytes=sys.maxsize)
                if whole.trace_id == self.record.trace_id:
                    return whole.final_output
        return self.record.final_output

    @property
    def failure(self) -> str | None:
        """The error, if an exception ended the trace or the output is Agency's failure object."""
        output = self.record.final_output
        for error in self.record.errors[-1:]:
            is_recovered = output and output.t_ms > (fields.number(error.get("tMs")) or 0)
            if error.get("errorType") == UNCAUGHT and not is_recovered:
                return value_text(error.get("message"))
        match output and output.value:
            case {"__type": "resultType", "success": False, **rest}:
                return value_text(rest.get("error") or "the agent returned a failure")
        return None

    @property
    def is_traced(self) -> bool:
        """Whether calls were being recorded, so that none in the trace means that none was made.

        An empty trace shows nothing, unless the agent is known to record its tools.
        """
        record = self.record
        if self.unread_cause:
            return False
        if record.calls_hidden is not UNSET:
            return not record.calls_hidden
        return bool(record.events)

    @property
    def unread_cause(self) -> str | None:
        """Why the gateway could not read some of the calls, with any remedy."""
        gateway = self.record.gateway
        return next(iter(gateway.causes), None) if gateway else None

    @property
    def steps(self) -> list[Step]:
        """The turns, model calls, tool calls and retrievals, in the order of time."""
        return [s for s in self._reported_steps if not (isinstance(s, ToolCall) and s.is_repeat)]

    @property
    def turns(self) -> list[Turn]:
        """What the user and the agent said in this trial, if it was a conversation."""
        record = self.record
        if not (record.turns or may_have_marked_turns(record)):
            return []
        return [step for step in self.steps if isinstance(step, Turn) and not step.given]

    @property
    def retrievals(self) -> list[Retrieval]:
        """Each search for documents, if the statelog is at hand."""
        steps = self.steps if self.record.retrievals else ()
        return [step for step in steps if isinstance(step, Retrieval)]

    def model_context(self) -> list[str]:
        """Return each distinct text that a model was given as the system or as the user."""
        texts: list[str | None] = []
        with contextlib.suppress(InputError, ValueError):
            for event in self._read_events():
                if event.trace_id == self.record.trace_id:
                    texts += map(_context_in, fields.items(event.data.messages))
        return list(dict.fromkeys(filter(None, texts)))

    @property
    def changes(self) -> list[FileChange]:
        """The files that the trial changed, each with its diff if that was kept."""
        listed = self.record.changed_files or {}
        with contextlib.suppress(ValueError):
            if listed and self._logged:
                return json_text.decode_as(bytes(self._logged.changes), list[FileChange])
        return [FileChange(path, change) for path, change in listed.items()]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Each call of a tool, with those that the model asked for and that were never run."""
        return [call for call in self.reported_calls if not call.is_repeat]

    @property
    def reported_calls(self) -> list[ToolCall]:
        """The same, but a call that has two names is there under each."""
        steps = self._reported_steps if self.record.events else ()
        return [step for step in steps if isinstance(step, ToolCall)]

    def changed_by(self, change: Callable[[Any], Any]) -> "Transcript":
        """Return a view in which each part passes through `change` as it is read."""
        return _Changed(self, change)

    def has_run(self, tool: str) -> bool:
        """Say whether the tool was started, which the record can tell without the statelog."""
        return any(event.get("tool") == tool for event in self.record.events)

    def may_hide_calls_of(self, *tools: str) -> bool:
        """Say whether the model may have asked for one of these tools without a trace of it."""
        if self.record.metrics["toolStarts"] or self._logged is not None:
            return False
        return any(name in tools for call in self._llm_calls for name in call.get("tools", ()))

    @property
    def tool_call_count(self) -> int:
        count = max(self.record.metrics["toolStarts"], self.record.metrics["toolEnds"])
        if any("sameAs" in event for event in self.record.events):
            count -= sum(call.is_repeat for call in self.reported_calls)
        return count

    @property
    def cost_usd(self) -> float | None:
        """The cost in dollars, or None unless there are LLM calls and each has a cost."""
        if self.record.reported and self.record.reported.cost_usd is not None:
            return self.record.reported.cost_usd
        calls = self._llm_calls
        if (
            calls
            and not self.unread_cause
            and all(call.get("costUsd") is not None for call in calls)
        ):
            return self.record.metrics["costUsdTotal"]
        return None

    @property
    def has_llm_calls(self) -> bool:
        """Whether any call of a model was recorded, or an import gave their totals."""
        return self.record.metrics["llmCalls"] > 0 or bool(self.cost_usd or self.tokens)

    @property
    def unpriced_calls(self) -> int:
        if self.cost_usd is not None:
            return 0
        return sum(call.get("costUsd") is None for call in self._llm_calls)

    @property
    def tokens(self) -> float | None:
        """Tokens in and out, or None unless there are LLM calls and each has a count."""
        if self.record.reported and self.record.reported.tokens is not None:
            return self.record.reported.tokens
        calls, metrics = self._llm_calls, self.record.metrics
        has_counts = all(call.get("tokensIn") or call.get("tokensOut") for call in calls)
        if calls and has_counts and not self.unread_cause:
            return metrics["tokensInTotal"] + metrics["tokensOutTotal"]
        return None

    @property
    def duration_ms(self) -> float | None:
        return None if self.record.timed is False else self.record.duration_ms

    @property
    def _reported_steps(self) -> list[Step]:
        return steps_in_record(self.record) if self._logged is None else self._logged.steps

    @property
    def _llm_calls(self) -> list[RecordEvent]:
        return [event for event in self.record.events if event.get("kind") == "llm"]

    @functools.cached_property
    def _logged(self) -> Logged | None:
        if self._events or self.statelog:
            with contextlib.suppress(InputError, ValueError):
                return read_logged(self._read_events(), self.record)
        return None

    def _read_events(self) -> Iterable[Event]:
        if self._events or not self.statelog:
            return self._events
        return (event for _, event in read_events(self.statelog, []))


def _context_in(message: Any) -> str | None:
    if fields.member(message, "role") not in ("system", "developer", "user"):
        return None
    content = fields.member(message, "content")
    return None if content is None else value_text(content)


class _Changed(Transcript):
    def __init__(self, original: Transcript, change: Callable[[Any], Any]) -> None:
        super().__init__(change(original.record), original.statelog)
        self.workdir = original.workdir
        self._original, self._change = original, change

    @functools.cached_property
    def output(self) -> StatelogEvalValue | None:
        output: StatelogEvalValue | None = self._change(self._original.output)
        return output

    @functools.cached_property
    def _logged(self) -> Logged | None:
        logged: Logged | None = self._change(self._original._logged)
        return logged


def transcript_of_events(events: list[Event]) -> Transcript:
    """Make the transcript of a trace that is in no file."""
    transcript = Transcript(record_of_events(events))
    transcript._events = events
    return transcript


def read_transcript(path: StrPath) -> Transcript:
    """Read a statelog, or a record with the statelog that lies beside it."""
    if is_statelog(path):
        return Transcript(build_record(path), path)
    record = load_record(path)
    logs = _possible_logs(os.fspath(path), record.source)
    return Transcript(record, next(filter(os.path.isfile, logs), None))


def _possible_logs(path: str, source: str) -> Iterator[str]:
    yield path.removesuffix(".eval.json") + ".statelog.jsonl"
    yield os.path.join(os.path.dirname(path), os.path.basename(source))
    yield source  # It is used only if its trace id is the record's.
