"""Checks on what the agent did. A rule returns None for a pass, or says what happened instead."""

import math
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from agency_eval.checks.check import (
    CountedToolPattern,
    InterruptPattern,
    MissingData,
    Subject,
    ToolPattern,
)
from agency_eval.checks.likeness import could_mean
from agency_eval.checks.output_rules import same_json
from agency_eval.checks.removed_keys import require_no_mark
from agency_eval.checks.visibility import missing_usage, require_tools, require_trace
from agency_eval.core import json_text
from agency_eval.core.messages import counted, one_line
from agency_eval.records.steps import ToolCall
from agency_eval.records.transcript import Transcript

_CALLS_SHOWN = 12


def tool_called(wanted: str | CountedToolPattern, subject: Subject) -> str | None:
    if isinstance(wanted, str):
        if subject.transcript.has_run(wanted):
            return None
        wanted = CountedToolPattern(wanted)
    calls = _calls(subject.transcript, wanted.name)
    if wanted.times is not None:
        least, most = wanted.times, float(wanted.times)
    else:
        most = math.inf if wanted.max_times is None else wanted.max_times
        least = int(wanted.max_times is None) if wanted.min_times is None else wanted.min_times
    count = len(_matching(wanted, calls, _among))
    if count >= least:
        if most < math.inf:  # A limit forbids, so a call that is only written otherwise counts.
            count = len(_matching(wanted, calls, could_mean))
        if count <= most:
            return None
    return f"{counted(count, 'matching call')}; {_listing(calls, wanted)}"


def tool_not_called(unwanted: str | ToolPattern, subject: Subject) -> str | None:
    pattern = ToolPattern(unwanted) if isinstance(unwanted, str) else unwanted
    # A call that was seen fails it, whatever else went unseen.
    if found := _matching(pattern, subject.transcript.reported_calls, could_mean):
        return _listing(found, ToolPattern(pattern.name, {}))
    require_tools(subject.transcript, pattern.name)
    return None


def tool_order(names: list[str], subject: Subject) -> str | None:
    calls = _calls(subject.transcript, *names)
    remaining = (call.name for call in calls)
    return None if all(name in remaining for name in names) else _listing(calls, None)


def _calls(transcript: Transcript, *tools: str) -> list[ToolCall]:
    """Return the calls of every tool, provided that those of `tools` can all be seen."""
    require_tools(transcript, *tools)
    return transcript.reported_calls


def _matching(
    pattern: ToolPattern, calls: list[ToolCall], is_match: Callable[[Any, Any], bool]
) -> list[ToolCall]:
    named = [call for call in calls if call.name == pattern.name]
    if pattern.succeeded is not None:
        named = [call for call in named if (call.state == "succeeded") == pattern.succeeded]
    if not pattern.args:
        return named
    if any(call.args is UNSET or call.args is None for call in named):
        raise MissingData(
            f"the whole arguments of {pattern.name} are not in the trace, or it is gone"
        )
    for call in named:
        require_no_mark(_compared(pattern.args, call.args), f"the arguments of {pattern.name}")
    return [call for call in named if is_match(pattern.args, call.args)]


def _compared(wanted: Any, actual: Any) -> Any:
    """Return the parts of `actual` that a match with `wanted` depends on."""
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return [_compared(value, actual[key]) for key, value in wanted.items() if key in actual]
    return actual


def _among(wanted: Any, actual: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return all(key in actual and _among(value, actual[key]) for key, value in wanted.items())
    return same_json(wanted, actual)


def _listing(calls: list[ToolCall], pattern: ToolPattern | None) -> str:
    def shown(call: ToolCall) -> str:
        has_args = pattern and pattern.args is not None and pattern.name == call.name
        text = call.name
        if has_args and call.args is not UNSET:
            text += f"({one_line(json_text.encode(call.args).decode())})"
        if pattern and pattern.succeeded and call.state != "succeeded":
            text += f" ({call.state}: {one_line(call.error)})" if call.error else f" ({call.state})"
        return text

    more = f" and {len(calls) - _CALLS_SHOWN} more" if len(calls) > _CALLS_SHOWN else ""
    names = ", ".join(map(shown, calls[:_CALLS_SHOWN]))
    return f"it called {names}{more}" if calls else "no tool was called"


def no_errors(_: bool, subject: Subject) -> str | None:
    if not (errors := subject.transcript.record.errors):
        return None
    first = one_line(f"{errors[0].get('errorType')}: {errors[0].get('message')}", 200)
    return f"{counted(len(errors), 'error')}, starting with {first}"


def no_unfinished_tools(_: bool, subject: Subject) -> str | None:
    require_trace(subject.transcript)
    names = [str(call.get("tool")) for call in subject.transcript.record.incomplete]
    return f"never finished: {one_line(', '.join(names), 200)}" if names else None


def interrupt(wanted: str | InterruptPattern, subject: Subject) -> str | None:
    pattern = InterruptPattern(kind=wanted) if isinstance(wanted, str) else wanted
    raised = subject.transcript.record.interrupts
    for entry in raised:
        if (
            pattern.kind in (None, entry.get("kind"))
            and pattern.outcome in (None, entry.get("outcome"))
            and (pattern.message or "") in str(entry.get("message") or "")
        ):
            return None
    seen = (f"{e.get('kind')} {e.get('message')!r} ({e.get('outcome')})" for e in raised)
    return f"it raised {one_line(', '.join(seen), 300)}" if raised else "no interrupt was raised"


def max_turns(limit: int, subject: Subject) -> str | None:
    turns = sum(turn.role == "user" for turn in subject.transcript.turns) or 1
    return _within(limit, turns, "count", "it took {:,} turns")


def max_cost_usd(limit: float, subject: Subject) -> str | None:
    if subject.transcript.cost_usd is None:
        raise missing_usage(subject.transcript, "cost")
    return _within(limit, subject.transcript.cost_usd, "cost", "it cost ${:g}")


def max_tokens(limit: int, subject: Subject) -> str | None:
    if subject.transcript.tokens is None:
        raise missing_usage(subject.transcript, "token count")
    return _within(limit, subject.transcript.tokens, "token count", "it used {:,} tokens")


def max_llm_calls(limit: int, subject: Subject) -> str | None:
    require_trace(subject.transcript)
    return _within(limit, subject.transcript.record.metrics["llmCalls"], "count", "it made {:,}")


def max_duration_ms(limit: float, subject: Subject) -> str | None:
    return _within(limit, subject.transcript.duration_ms, "duration", "it took {:,} ms")


def _within(limit: float, amount: float | None, what: str, too_much: str) -> str | None:
    if amount is None:
        raise MissingData(f"no {what} was recorded, or only for some calls")
    return None if round(amount, 12) <= limit else too_much.format(amount)
