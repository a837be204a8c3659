"""Gathering an interrupt's scattered events into one entry."""

from typing import Any

from agency_eval.core import json_text
from agency_eval.records import fields
from agency_eval.traces.events import EventData

# Agency lists interrupts by first appearance among each of these in turn.
EVENT_TYPES = ("interruptThrown", "handlerDecision", "interruptResolved")
_OUTCOMES = ("approved", "rejected", "propagated", "passed")
_RESOLVERS = ("handler", "user", "policy", "ipc")


def summarise(events: list[tuple[int, EventData]]) -> list[dict[str, Any]]:
    """One entry for each interrupt id among `events`, which carry their time in ms."""
    groups: dict[str, list[tuple[int, EventData]]] = {
        data.interrupt_id: []
        for _, data in sorted(events, key=lambda event: EVENT_TYPES.index(event[1].type))
    }
    for event in sorted(events, key=lambda event: event[0]):
        groups[event[1].interrupt_id].append(event)
    return [_entry(key, groups[key]) for key in sorted(groups, key=json_text.javascript_key_order)]


def _details(group: list[tuple[int, EventData]]) -> dict[str, Any]:
    """Return the first description of the interrupt that its events give."""
    payloads = (json_text.decode(data.interrupt) for _, data in group)
    details = next((payload for payload in payloads if isinstance(payload, dict)), {})
    json_text.check_nesting(details)
    return details


def _entry(interrupt_id: str, group: list[tuple[int, EventData]]) -> dict[str, Any]:
    details = _details(group)
    thrown_at = next((t_ms for t_ms, data in group if data.type == "interruptThrown"), None)
    endings = [(t_ms, data) for t_ms, data in group if data.type == "interruptResolved"]
    resolved_at, ending = endings[-1] if endings else (None, None)
    return {
        "interruptId": interrupt_id,
        "kind": fields.text(details.get("kind")) or fields.text(details.get("effect")),
        "message": fields.text(details.get("message")),
        "data": details.get("data"),
        "outcome": ending.outcome if ending and ending.outcome in _OUTCOMES else "unresolved",
        "resolvedBy": ending.resolved_by if ending and ending.resolved_by in _RESOLVERS else None,
        "thrownAtMs": thrown_at,
        "resolvedAtMs": resolved_at,
    }
