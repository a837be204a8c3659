import random

import genai_prices
import pytest
from genai_prices.data import providers

from agency_eval.core.prices import FLAT_BELOW_TOKENS, cost_usd


@pytest.mark.filterwarnings("ignore")
def test_the_shortcut_agrees_with_the_price_list_for_every_model():
    chance, compared = random.Random(0), 0
    for provider in providers:
        for model in provider.models:
            counts = {
                "input_tokens": FLAT_BELOW_TOKENS - 1,
                "output_tokens": chance.randrange(9000),
            }
            if (ours := cost_usd(model.id, provider.id, **counts)) is not None:
                theirs = genai_prices.calc_price(
                    genai_prices.Usage(**counts), model.id, provider_id=provider.id
                )
                assert ours == pytest.approx(float(theirs.total_price)), model.id
                compared += 1
    assert compared > 500


def test_long_prompts_and_cached_tokens_have_their_own_prices():
    def cost(**counts):
        return cost_usd("gpt-6.1-terra", "openai", output_tokens=0, **counts)

    assert cost(input_tokens=300_000) == pytest.approx(0.6)
    assert cost(input_tokens=1000, cache_read_tokens=1000) == pytest.approx(0.00005)
    assert cost_usd("house-model", input_tokens=1, output_tokens=1) is None
