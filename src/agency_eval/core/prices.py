"""What a model call costs, from the price list that ships with genai-prices."""

import functools
import time

# No price in the list changes with a prompt's length below this. A test holds that.
FLAT_BELOW_TOKENS = 30_000
_PROBE_TOKENS = 1000
_SECONDS_A_RATE_HOLDS = 600  # Some prices change with the time of day.


def preload() -> None:
    """Load the price list now, so that its fifth of a second doesn't count as an agent's time."""
    cost_usd("gpt-4o", input_tokens=0, output_tokens=0)


def cost_usd(
    model: str,
    provider: str | None = None,
    *,
    input_tokens: int,
    output_tokens: int,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
) -> float | None:
    """The cost in dollars, or None when it is unknown. `input_tokens` includes cached ones."""
    counts = (input_tokens, output_tokens, cache_read_tokens, cache_write_tokens)
    if input_tokens >= FLAT_BELOW_TOKENS or cache_read_tokens or cache_write_tokens:
        return _look_up(model, provider, *counts)
    rates = _flat_rates(model, provider, time.time() // _SECONDS_A_RATE_HOLDS)
    if rates is None:
        return None
    return round(rates[0] + rates[1] * input_tokens + rates[2] * output_tokens, 15)


@functools.lru_cache(maxsize=256)
def _flat_rates(model: str, provider: str | None, _period: float) -> tuple[float, ...] | None:
    """Find the price of a call, a token in and a token out. A look-up each time is a fifth of
    a judge call's CPU.
    """
    probes = ((0, 0), (_PROBE_TOKENS, 0), (0, _PROBE_TOKENS))
    base, *others = (_look_up(model, provider, *probe, 0, 0) for probe in probes)
    if base is None or None in others:
        return None
    return base, *(((cost or 0) - base) / _PROBE_TOKENS for cost in others)


def _look_up(model: str, provider: str | None, *counts: int) -> float | None:
    import genai_prices

    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    try:
        usage = genai_prices.Usage(**dict(zip(names, counts, strict=True)))
        return float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return None
