"""What a result comes to, in words and tables that every format can show."""

import msgspec

from agency_eval.checks.resources import RESOURCES
from agency_eval.core.messages import confidence_level, counted, dollars
from agency_eval.models.protocol import Usage
from agency_eval.results.verdicts import CompareEstimate


class Table(msgspec.Struct):
    """Either `figures` under a header, or a list of inputs with a remark on each."""

    title: str
    header: list[str]
    rows: list[list[str]]
    figures: bool = False


class Summary(msgspec.Struct, kw_only=True):
    title: str
    lead: list[str]
    """The first lines, of which the very first is the answer."""
    advice: list[str] = []
    """What to make of the result, and what to do next."""
    warnings: list[str] = []
    tables: list[Table] = []
    gate: str | None = None
    gate_passed: bool = False
    spend: list[str] = []


def measure_label(name: str) -> str:
    """Name an amount that a trial used, or a metric of the user's."""
    return RESOURCES[name].label.capitalize() if name in RESOURCES else name


def percent(rate: float | None) -> str:
    return "–" if rate is None else f"{rate:.0%}"


def interval_text(low: float, high: float, alpha: float) -> str:
    """Format the interval of a share, never rounded onto 50% if it leaves that out."""
    for digits in range(5):
        ends = [f"{100 * end:.{digits}f}" for end in (low, high)]
        if low <= 0.5 <= high or 50 not in map(float, ends):
            break
    return f"{confidence_level(alpha)} interval {ends[0]} to {ends[1]}%"


def spend_text(judge: str, usage: Usage) -> str:
    return (
        f"Judged by {judge}: {counted(usage.calls, 'call')}, {usage.cached_calls:,} more from the "
        f"cache, {usage.input_tokens + usage.output_tokens:,} tokens, "
        f"cost {dollars(usage.cost_usd)}"
    )


def estimate_text(usage: Usage) -> str:
    calls = (
        f"up to {counted(usage.calls, 'call')}, {usage.cached_calls:,} more from the cache, "
        f"about {usage.input_tokens + usage.output_tokens:,} tokens, cost "
        f"{'' if usage.cost_usd is None else 'about '}{dollars(usage.cost_usd)}"
    )
    if not isinstance(usage, CompareEstimate):
        return f"Dry run: {calls}. No call was made."
    return (
        f"Dry run: {counted(usage.trials, 'trial')}, and up to {usage.extra_trials_for_a_split} "
        "more for each input that B may have broken. "
        f"{f'For the judge, {calls}. ' * bool(usage.calls)}Nothing was run."
    )


def stopped_warning(stopped: str | None) -> list[str]:
    return [f"Stopped before the end: {stopped}"] if stopped else []


def not_compared_warnings(reasons: dict[str, str]) -> list[str]:
    names = {"durationMs": "Durations are", "preference": "The judge's preference is"}
    return [f"{names.get(name, name)} not compared: {why}." for name, why in reasons.items()]
