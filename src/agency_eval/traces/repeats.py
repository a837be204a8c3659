"""Recognising one call that two sources report, such as a framework's span and an SDK's."""

import threading
import time
from collections import deque
from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.traces.events import CALL_DETAILS

OWN_SOURCE = "statelog"
"""The source of what `llm_call` and `@tool` report."""
_REMEMBERED = 512
# Some instrumentors take their times from a clock that counts microseconds.
_SLACK_NS = 2000


Recording = tuple[str, dict[str, Any]]
"""A span's id, and the data of an event on it."""


class Report(msgspec.Struct):
    """What one source says of a call."""

    source: str
    span_id: str
    start_ns: int
    end_ns: int | None
    """None while the call is running."""
    tool: str | None = None
    completion: dict[str, Any] = {}
    """For a model's call, the data of its event."""
    args: Any = None
    repeated_by: set[str] = set()

    def holds(self, other: "Report") -> bool:
        """Say whether the other call started while this one ran."""
        has_ended = self.end_ns is not None and self.end_ns + _SLACK_NS < other.start_ns
        return self.start_ns - _SLACK_NS <= other.start_ns and not has_ended


class Repeats:
    """The latest calls of a trace."""

    def __init__(self) -> None:
        self._reports: deque[Report] = deque(maxlen=_REMEMBERED)
        self._lock = threading.Lock()

    def original_of(self, report: Report) -> Report | None:
        """Return the earlier report of the same call, or else remember this one."""
        with self._lock:
            candidates = self._reports if report.tool else reversed(self._reports)
            for earlier in candidates:
                if is_same_call(earlier, report):
                    earlier.repeated_by.add(report.source)
                    return earlier
            self._reports.append(report)
        return None

    def tool_start(self, name: str, span_id: str, args: msgspec.Raw) -> dict[str, str] | None:
        """Return what to add to the start of a `@tool`, or None if a span has reported the call."""
        now = time.time_ns()
        report = Report(OWN_SOURCE, span_id, now, now, name, args=args)
        return None if self.original_of(report) else self.other_name(report)

    def completion(self, span_id: str, data: dict[str, Any], *, has_own_cost: bool) -> Recording:
        """Return what to record for `llm_call`."""
        now = time.time_ns()
        return self.once(Report(OWN_SOURCE, span_id, now, now, None, data), has_own_cost)

    def other_name(self, report: Report) -> dict[str, str]:
        """Return the field that ties a tool's start to what may be its report by another name.

        Both are recorded, as a check may use either name, and only their ends can tell.
        """
        with self._lock:
            for earlier in self._reports:
                if _may_be_renamed(earlier, report):
                    earlier.repeated_by.add(report.source)
                    report.repeated_by.add(earlier.source)
                    return {"sameAs": earlier.span_id}
        return {}

    def once(self, report: Report, has_own_cost: bool = False) -> Recording:
        """Return what to record for a model's call. A repeat only adds what the first lacked."""
        if (first := self.original_of(report)) is None:
            return report.span_id, report.completion
        known, new = _known(first.completion), _known(report.completion)
        details = {
            key: value
            for key, value in new.items()
            if key not in known or (key == "cost" and has_own_cost)
        }
        first.completion = first.completion | details
        return first.span_id, details | {"type": CALL_DETAILS}


def is_same_call(earlier: Report, later: Report) -> bool:
    """Say whether two reports are of one call. A source reports each call only once."""
    if later.source in (earlier.source, *earlier.repeated_by) or earlier.tool != later.tool:
        return False
    # `llm_call` comes after the call that it reports.
    may_follow = later.tool is None and later.source == OWN_SOURCE
    if not (may_follow or earlier.holds(later) or later.holds(earlier)):
        return False
    return later.tool is not None or agree(earlier.completion, later.completion)


def _may_be_renamed(earlier: Report, later: Report) -> bool:
    """Say whether `@tool` started within a framework's span, with the arguments of that."""
    span, own = (earlier, later) if later.source == OWN_SOURCE else (later, earlier)
    if not (span.tool and own.tool) or span.source == OWN_SOURCE or own.source != OWN_SOURCE:
        return False
    if own.source in span.repeated_by or span.source in own.repeated_by or not span.holds(own):
        return False
    return _have_the_same_arguments(span, own)


def _have_the_same_arguments(span: Report, own: Report) -> bool:
    # A span lacks the defaults and a framework's context, and may not name a lone argument.
    args = json_text.parsed(span.args)
    named = json_text.parsed(bytes(own.args).decode())
    if not isinstance(named, dict):  # They were too large to record.
        return False
    if isinstance(args, dict):
        return all(named.get(name) == value for name, value in args.items())
    return any(value in (span.args, args) for value in named.values())


def agree(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Say whether nothing tells two calls of a model apart."""
    shorter, longer = sorted((str(data.get("model") or "") for data in (one, other)), key=len)
    if shorter.rpartition("/")[2].removesuffix("-latest") not in longer:
        return False
    # Not the tokens in, which some count without the cached ones.
    tokens = [(data.get("usage") or {}).get("outputTokens") for data in (one, other)]
    if None not in tokens:
        return bool(tokens[0] == tokens[1])
    texts = [(data.get("completion") or {}).get("output") for data in (one, other)]
    return None in texts or str(texts[0]).strip() == str(texts[1]).strip()


def _known(data: dict[str, Any]) -> dict[str, Any]:
    def is_known(value: Any) -> bool:
        if isinstance(value, dict):
            return any(map(is_known, value.values()))
        return value is not None and not (isinstance(value, str | list | tuple) and not value)

    return {key: value for key, value in data.items() if key != "timestamp" and is_known(value)}
