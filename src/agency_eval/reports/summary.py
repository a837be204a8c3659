"""What a result comes to, in words and tables that every format can show."""

import msgspec

from agency_eval.core.messages import counted
from agency_eval.models.protocol import Usage


class Table(msgspec.Struct):
    """Either `figures` under a header, or a list of inputs with a remark on each."""

    title: str
    header: list[str]
    rows: list[list[str]]
    figures: bool = False


class Summary(msgspec.Struct, kw_only=True):
    title: str
    lead: list[str]
    """The first lines, which scripts may read."""
    warnings: list[str] = []
    tables: list[Table] = []
    gate: str | None = None
    spend: list[str] = []


def percent(rate: float | None) -> str:
    return "–" if rate is None else f"{rate:.0%}"


def interval_text(low: float, high: float, alpha: float) -> str:
    """Never rounded onto 50%, which would seem to contradict the conclusion."""
    for digits in range(5):
        ends = [f"{100 * end:.{digits}f}" for end in (low, high)]
        if low <= 0.5 <= high or 50 not in map(float, ends):
            break
    return f"{level(alpha)} interval {ends[0]} to {ends[1]}%"


def level(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return (
        f"${amount:,.2f}"
        if amount >= 1 or amount == 0
        else f"${amount:.{4 if amount >= 0.001 else 6}f}"
    )


def seconds(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "unknown"
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


def spend_text(judge: str, usage: Usage) -> str:
    return (
        f"Judged by {judge}: {counted(usage.calls, 'call')}, {usage.cached_calls:,} more from the "
        f"cache, {usage.input_tokens + usage.output_tokens:,} tokens, "
        f"cost {dollars(usage.cost_usd)}"
    )


def estimate_text(usage: Usage) -> str:
    return (
        f"Dry run: up to {counted(usage.calls, 'call')}, "
        f"{usage.cached_calls:,} more from the cache, "
        f"about {usage.input_tokens + usage.output_tokens:,} tokens, cost "
        f"{'' if usage.cost_usd is None else 'about '}{dollars(usage.cost_usd)}. No call was made."
    )


def stopped_warning(stopped: str | None) -> list[str]:
    return [f"Stopped before the end: {stopped}"] if stopped else []
