"""What a model call costs, from the price list that ships with genai-prices."""

import functools
import re
import time
from types import ModuleType

# No price in the list changes with a prompt's length below this. A test holds that.
FLAT_BELOW_TOKENS = 30_000
_PROBE_TOKENS = 1000
_SECONDS_A_RATE_HOLDS = 600  # Some prices change with the time of day.
# Each with the names that it may be listed under.
_DEARER_TIERS = {
    "priority": ("priority", "fast"),
    "fast": ("fast", "priority"),
    "ultrafast": ("ultrafast",),
}
_LOCAL_PROVIDERS = ("ollama", "lm_studio", "lmstudio", "llama.cpp")
# The start of a provider's name in OpenTelemetry, as in gcp.gen_ai, and its name in the price list.
_LISTED_AS = {"gcp": "google", "azure": "azure", "az": "azure", "aws": "aws", "x_ai": "x-ai"}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LOCAL_TAG = r":(latest|\d+(\.\d+)?[bm])\b"  # As in deepseek-r1:8b, which is not DeepSeek's API.


def preload() -> None:
    """Load the price list now, so that its fifth of a second doesn't count as an agent's time."""
    cost_usd("gpt-4o", input_tokens=0, output_tokens=0)


def is_loaded() -> bool:
    return _price_list.cache_info().currsize > 0


@functools.lru_cache(maxsize=256)
def provider_at(url: str) -> str | None:
    """Name the company whose API is at `url`, if the price list knows it."""
    address = "https://" + url.partition("://")[2].lower() + "/"
    providers = _price_list().data.providers
    return next((known.id for known in providers if re.match(known.api_pattern, address)), None)


def provider_of(model: str, named: str | None, host: str | None) -> str | None:
    """Say whose prices apply to a call, from the provider and the host that its span names.

    None leaves that to the model's name. One vendor's SDK can call another's service, so a known
    host beats the name.
    """
    if host and (provider := provider_at(f"https://{host}")):
        return provider
    named = named and named.lower()
    named = named and _LISTED_AS.get(named.partition(".")[0], named)
    if named in _LOCAL_PROVIDERS or (named and _has_price(model, named)):
        return named
    is_compatible = named in (None, "openai", "litellm") and host not in _LOOPBACK
    return None if is_compatible or not named else named


@functools.lru_cache(maxsize=256)
def _has_price(model: str, provider: str) -> bool:
    return _look_up(model, provider, None, 0, 0, 0, 0) is not None


def cost_usd(
    model: str,
    provider: str | None = None,
    *,
    input_tokens: int,
    output_tokens: int,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
    tier: str | None = None,
) -> float | None:
    """Return the cost in dollars, or None when it is unknown.

    `input_tokens` includes cached ones. `tier` is the service's tier or speed, such as "flex".
    """
    if provider is None and re.search(_LOCAL_TAG, model):
        return None
    if provider in _LOCAL_PROVIDERS and "cloud" not in model:
        return 0
    if tier in _DEARER_TIERS:
        standard = _rates(model, provider, None)
        listed = (name for name in _DEARER_TIERS[tier] if _rates(model, provider, name) != standard)
        if (tier := next(listed, None)) is None:
            return None  # The list lacks this tier, and the standard price would be too low.
    counts = (input_tokens, output_tokens, cache_read_tokens, cache_write_tokens)
    if input_tokens >= FLAT_BELOW_TOKENS or cache_read_tokens or cache_write_tokens:
        return _look_up(model, provider, tier, *counts)
    rates = _rates(model, provider, tier)
    if rates is None:
        return None
    return round(rates[0] + rates[1] * input_tokens + rates[2] * output_tokens, 15)


def _rates(model: str, provider: str | None, tier: str | None) -> tuple[float, ...] | None:
    return _flat_rates(model, provider, tier, time.time() // _SECONDS_A_RATE_HOLDS)


@functools.lru_cache(maxsize=256)
def _flat_rates(
    model: str, provider: str | None, tier: str | None, _period: float
) -> tuple[float, ...] | None:
    """Find the price of a call, a token in and a token out. A look-up each time is a fifth of
    a judge call's CPU.
    """
    probes = ((0, 0), (_PROBE_TOKENS, 0), (0, _PROBE_TOKENS))
    base, *others = (_look_up(model, provider, tier, *probe, 0, 0) for probe in probes)
    if base is None or None in others:
        return None
    return base, *(((cost or 0) - base) / _PROBE_TOKENS for cost in others)


def _look_up(model: str, provider: str | None, tier: str | None, *counts: int) -> float | None:
    genai_prices = _price_list()
    context = {"service_tier": tier, "speed": tier} if tier else None
    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    try:
        usage = genai_prices.Usage(**dict(zip(names, counts, strict=True)))
        price = genai_prices.calc_price(usage, model, provider_id=provider, price_context=context)
    except (LookupError, ValueError):
        return None
    return float(price.total_price)


@functools.cache
def _price_list() -> ModuleType:
    import genai_prices.data

    return genai_prices
