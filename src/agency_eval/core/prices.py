"""What a model call costs, from the price list that ships with genai-prices."""


def preload() -> None:
    """Loading the list takes a fifth of a second, which must not count as an agent's time."""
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
    import genai_prices

    try:
        usage = genai_prices.Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cache_read_tokens,
            cache_write_tokens=cache_write_tokens,
        )
        return float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return None
