"""A model call's usage and cost, as a program in another language may write them."""

from typing import Any

from msgspec import UNSET

from agency_eval.core import prices
from agency_eval.core.columns import value_at
from agency_eval.traces.events import EventData

# Our name for each count, and then those of the providers' own replies.
_COUNTS = {
    "inputTokens": ("input_tokens", "prompt_tokens", "promptTokens", "promptTokenCount"),
    "outputTokens": (
        *("output_tokens", "completion_tokens", "completionTokens", "candidatesTokenCount"),
    ),
    "cachedInputTokens": (
        *("cached_input_tokens", "cache_read_input_tokens", "cachedContentTokenCount"),
        *("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens"),
    ),
    "cacheCreationInputTokens": ("cache_creation_input_tokens",),
}
# Counts that their providers leave out of the total that they are part of.
_COUNTED_APART = {
    "inputTokens": ("cache_read_input_tokens", "cache_creation_input_tokens"),
    "outputTokens": ("thoughtsTokenCount",),
}
_COSTS = ("total_cost", "total", "usd")


def put_in_our_form(data: EventData) -> None:
    """Rewrite the `usage` and `cost` of a `promptCompletion`. What can't be read is left."""
    if isinstance(data.usage, dict) and "inputTokens" not in data.usage:
        data.usage = _counts(data.usage) or data.usage
    if data.cost is UNSET:  # A null is the writer's word that the price is unknown.
        data.cost = {"totalCost": _list_price(data.model, data.usage)}
    elif _is_amount(data.cost):
        data.cost = {"totalCost": data.cost}
    elif isinstance(data.cost, dict) and "totalCost" not in data.cost:
        data.cost = next(({"totalCost": data.cost[k]} for k in _COSTS if k in data.cost), data.cost)


def require_readable(data: EventData) -> None:
    """Raise ValueError for a `usage` or a `cost` that would otherwise be lost."""
    if not _holds_amounts(data.usage, "inputTokens", "outputTokens"):
        raise ValueError('its usage is not like {"inputTokens": 120, "outputTokens": 8}')
    if not _holds_amounts(data.cost, "totalCost"):
        raise ValueError('its cost is not a number of dollars, or like {"totalCost": 0.02}')


def _holds_amounts(value: Any, *names: str) -> bool:
    if value is None or value is UNSET or value == {}:
        return True
    given = [value[name] for name in names if name in value] if isinstance(value, dict) else []
    return bool(given) and all(amount is None or _is_amount(amount) for amount in given)


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1e100


def _counts(usage: dict[str, Any]) -> dict[str, Any]:
    counts = {}
    for ours, others in _COUNTS.items():
        found = (value_at(usage, name) for name in (ours, *others))
        if (tokens := next((each for each in found if each is not UNSET), None)) is not None:
            counts[ours] = tokens
    for ours, others in _COUNTED_APART.items():
        if _is_amount(counts.get(ours)):
            counts[ours] += sum(usage[name] for name in others if _is_amount(usage.get(name)))
    return counts


def _list_price(model: Any, usage: Any) -> float | None:
    if not (isinstance(model, str) and isinstance(usage, dict)):
        return None
    counts = {name: int(usage[name]) for name in _COUNTS if _is_amount(usage.get(name))}
    if not counts.keys() >= {"inputTokens", "outputTokens"}:
        return None
    return prices.cost_usd(
        model.strip('"'),
        input_tokens=counts["inputTokens"],
        output_tokens=counts["outputTokens"],
        cache_read_tokens=counts.get("cachedInputTokens", 0),
        cache_write_tokens=counts.get("cacheCreationInputTokens", 0),
    )
