"""Joining what the gateway saw to what the agent recorded itself, so that each call counts once."""

from collections.abc import Callable, Iterable
from typing import Any

from agency_eval.core import json_text
from agency_eval.records import fields
from agency_eval.traces.events import CALL_DETAILS, Event
from agency_eval.traces.repeats import agree

Data = dict[str, Any]
_Test = Callable[[Data, Data], bool]


def without_repeats(seen: list[Data], recorded: Iterable[Event]) -> list[Data]:
    """Return the gateway's events, less the calls that the agent's own events report too.

    Such a tool's call is dropped. Such a model's call only adds its details to the agent's.
    """
    if not seen:
        return []
    own_calls, own_tools = _own_reports(recorded)
    calls = [event for event in seen if event["type"] == "promptCompletion"]
    tools = [event for event in seen if event["type"] == "toolCallStart"]
    same_call = _pair(calls, own_calls, [_agree_fully, agree, _agree_but_for_the_name])
    same_tool = _pair(tools, own_tools, [_have_same_arguments, _have_same_name])
    return [
        _as_details(event, same_call[event["spanId"]]) if event["spanId"] in same_call else event
        for event in seen
        if event["spanId"] not in same_tool
    ]


def is_summary_of(event: Data, seen: list[Data]) -> bool:
    """Say whether an event of an endpoint's reply only sums up the calls that were seen."""
    if event["type"] != "promptCompletion":
        return False
    return _requested([event]) <= _requested(seen)


def _requested(events: list[Data]) -> set[str]:
    lists = (fields.member(event.get("completion"), "toolCalls") or () for event in events)
    return {str(fields.member(call, "name")) for calls in lists for call in calls}


def _own_reports(recorded: Iterable[Event]) -> tuple[list[Data], list[Data]]:
    calls: list[Data] = []
    tools: list[Data] = []
    for event in recorded:
        data = event.data
        if data.type == "promptCompletion":
            completion = json_text.decode(data.completion)
            calls.append(
                {
                    "spanId": event.span_id,
                    "model": fields.model_name(data.model),
                    "usage": data.usage if isinstance(data.usage, dict) else None,
                    "cost": fields.member(data.cost, "totalCost"),
                    "completion": completion if isinstance(completion, dict) else None,
                }
            )
        elif data.type == "toolCallStart":
            args = json_text.parsed(json_text.decode(data.args))
            tools.append({"toolName": data.tool_name, "args": args})
    return calls, tools


def _pair(seen: list[Data], own: list[Data], tests: list[_Test]) -> dict[str, Data]:
    """Match the two lists one to one, by the strictest test first. Key them by our own spans."""
    pairs: dict[str, Data] = {}
    unmatched = dict(enumerate(own))
    for test in tests:
        for event in seen:
            if event["spanId"] not in pairs:
                place = next((n for n, report in unmatched.items() if test(event, report)), None)
                if place is not None:
                    pairs[event["spanId"]] = unmatched.pop(place)
    return pairs


def _output(call: Data) -> Any:
    return fields.member(call["completion"], "output") or None


def _agree_fully(seen: Data, own: Data) -> bool:
    return _output(seen) == _output(own) and agree(seen, own)


def _agree_but_for_the_name(seen: Data, own: Data) -> bool:
    """An agent may report a model by an alias, or count its tokens in another way."""
    has_same_text = _output(seen) is not None and _output(seen) == _output(own)
    return has_same_text or agree(seen, own | {"model": ""})


def _have_same_name(seen: Data, own: Data) -> bool:
    return bool(seen["toolName"] == own["toolName"])


def _have_same_arguments(seen: Data, own: Data) -> bool:
    return _have_same_name(seen, own) and seen["args"] == own["args"]


def _as_details(seen: Data, own: Data) -> Data:
    details = seen | {"type": CALL_DETAILS, "spanId": own["spanId"]}
    if fields.member(own["completion"], "toolCalls"):
        details["completion"] = seen["completion"] | {"toolCalls": []}
    # The agent's own figure may be at its user's own price, but may not allow for the cache.
    if own["cost"] is not None and not fields.member(seen["usage"], "cachedInputTokens"):
        details["cost"] = None
    return details
