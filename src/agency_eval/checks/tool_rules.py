"""Checks on tool calls. A rule returns None for a pass, or says what happened instead."""

import math
from typing import Any

from msgspec import UNSET

from agency_eval.checks.check import CountedToolPattern, ToolPattern
from agency_eval.checks.evidence import Evidence, MissingData, ToolCall
from agency_eval.checks.output_rules import same_json
from agency_eval.core import json_text
from agency_eval.core.messages import counted, one_line

_CALLS_SHOWN = 12


def tool_called(wanted: str | CountedToolPattern, evidence: Evidence) -> str | None:
    if isinstance(wanted, str):
        if evidence.started(wanted):
            return None
        wanted = CountedToolPattern(wanted)
    calls = evidence.calls_of(wanted.name)
    count = len(_matching(wanted, calls))
    if wanted.times is not None:
        least, most = wanted.times, float(wanted.times)
    else:
        most = math.inf if wanted.max_times is None else wanted.max_times
        least = int(wanted.max_times is None) if wanted.min_times is None else wanted.min_times
    if least <= count <= most:
        return None
    return f"{counted(count, 'matching call')}; {_listing(calls, wanted)}"


def tool_not_called(unwanted: str | ToolPattern, evidence: Evidence) -> str | None:
    pattern = ToolPattern(unwanted) if isinstance(unwanted, str) else unwanted
    found = _matching(pattern, evidence.calls_of(pattern.name))
    return _listing(found, ToolPattern(pattern.name, {})) if found else None


def tool_order(names: list[str], evidence: Evidence) -> str | None:
    calls = evidence.calls_of(*names)
    remaining = (call.name for call in calls)
    return None if all(name in remaining for name in names) else _listing(calls, None)


def _matching(pattern: ToolPattern, calls: list[ToolCall]) -> list[ToolCall]:
    named = [call for call in calls if call.name == pattern.name]
    if not pattern.args:
        return named
    if any(call.args is UNSET or call.args is None for call in named):
        raise MissingData(
            f"the whole arguments of {pattern.name} are not in the trace, or it is gone"
        )
    return [call for call in named if _among(pattern.args, call.args)]


def _among(wanted: Any, actual: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return all(key in actual and _among(value, actual[key]) for key, value in wanted.items())
    return same_json(wanted, actual)


def _listing(calls: list[ToolCall], pattern: ToolPattern | None) -> str:
    def shown(call: ToolCall) -> str:
        has_args = pattern and pattern.args is not None and pattern.name == call.name
        if has_args and call.args is not UNSET:
            return f"{call.name}({one_line(json_text.encode(call.args).decode())})"
        return call.name

    more = f" and {len(calls) - _CALLS_SHOWN} more" if len(calls) > _CALLS_SHOWN else ""
    names = ", ".join(map(shown, calls[:_CALLS_SHOWN]))
    return f"it called {names}{more}" if calls else "no tool was called"
