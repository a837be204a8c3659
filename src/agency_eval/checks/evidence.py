"""What checks look at: a record, and the trace behind it when the record is not enough."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.records import fields
from agency_eval.records.record import StatelogEvalRecord
from agency_eval.traces.reader import read_events


class MissingData(Exception):
    """The check can't be made. The message says what is missing."""


class ToolCall(msgspec.Struct):
    name: str
    args: Any
    """UNSET when only a shortened preview of them is left."""


class Evidence:
    def __init__(
        self,
        record: StatelogEvalRecord,
        statelog: StrPath | None = None,
        expected: Any = UNSET,
        *,
        trust_python: bool = True,
    ) -> None:
        self.record = record
        self.statelog = statelog
        self.expected = expected
        self.trust_python = trust_python

    def require_events(self) -> None:
        if not self.record.events:
            raise MissingData("the trace has no LLM or tool events at all")

    def started(self, tool: str) -> bool:
        return any(event.get("tool") == tool for event in self.record.events)

    def calls_of(self, *tools: str) -> list[ToolCall]:
        """The calls of every tool, in order, provided that those of `tools` can all be seen."""
        self.require_events()
        if (calls := self._from_trace) is not None:
            return calls
        offered = {name for event in self.record.events for name in event.get("tools", ())}
        if offered.intersection(tools) and not self.record.metrics["toolStarts"]:
            raise MissingData(
                "the record doesn't hold the model's tool requests, and its trace is gone"
            )
        return [
            ToolCall(event.get("tool", ""), _from_preview(event.get("argsPreview", "")))
            for event in self.record.events
            if event.get("kind") == "tool_start"
        ]

    @functools.cached_property
    def _from_trace(self) -> list[ToolCall] | None:
        if self.statelog is None:
            return None
        try:
            seen = list(self._mentions(self.statelog))
        except (InputError, ValueError):
            return None
        return _without_repeats(seen)

    def _mentions(self, statelog: StrPath) -> Iterator[tuple[bool, ToolCall]]:
        """Each tool that was run (True) or that the model asked for (False)."""
        started = set()
        for _, event in read_events(statelog, []):
            data = event.data
            if event.trace_id != self.record.trace_id:
                raise ValueError("another trace")
            is_start = data.type == "toolCallStart"
            if is_start or (data.type == "toolCall" and event.span_id not in started):
                if is_start:
                    started.add(event.span_id)
                yield (
                    True,
                    ToolCall(
                        fields.text(data.tool_name) or "", _parsed(json_text.decode(data.args))
                    ),
                )
            elif data.type == "promptCompletion":
                requests = fields.member(json_text.decode(data.completion), "toolCalls")
                for request in requests if isinstance(requests, list) else ():
                    call = fields.member(request, "function") or request
                    name = fields.text(fields.member(call, "name")) or ""
                    yield False, ToolCall(name, _parsed(fields.member(call, "arguments")))


def _without_repeats(seen: list[tuple[bool, ToolCall]]) -> list[ToolCall]:
    """A request and the run that answers it are one call. Equal arguments pair up first."""
    if len({was_run for was_run, _ in seen}) < 2:
        return [call for _, call in seen]
    unpaired = dict(enumerate(seen))
    answered = set()
    for key in (lambda call: (call.name, json_text.encode(call.args)), lambda call: call.name):
        runs: dict[Any, list[int]] = {}
        for index, (was_run, call) in unpaired.items():
            if was_run:
                runs.setdefault(key(call), []).append(index)
        for index, (was_run, call) in list(unpaired.items()):
            if not was_run and (partners := runs.get(key(call))):
                answered.add(index)
                del unpaired[index], unpaired[partners.pop()]
    return [call for index, (_, call) in enumerate(seen) if index not in answered]


def _parsed(args: Any) -> Any:
    """Models send their arguments as JSON inside a string."""
    with contextlib.suppress(ValueError):
        if isinstance(args, str):
            return json_text.decode(args)
    return args


def _from_preview(preview: str) -> Any:
    return UNSET if preview.endswith("…") else _parsed(preview)
