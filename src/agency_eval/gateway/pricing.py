"""What a call through the gateway costs, by the price list or by the user's own prices."""

from collections.abc import Mapping
from typing import Any

import msgspec

from agency_eval.core import prices
from agency_eval.gateway.hosts import Address
from agency_eval.gateway.metering import Spend
from agency_eval.gateway.options import OwnPrice
from agency_eval.wire.calls import ModelReply, Usage, completion_of

_CHARACTERS_A_TOKEN = 4
_OLLAMAS_PATHS = ("/api/chat", "/api/generate", "/api/embed")
_OLLAMAS_PORT = 11434


OwnPrices = Mapping[str, OwnPrice]


class Pricing:
    """The price of one call, whose request named `model`."""

    def __init__(self, own: OwnPrices, address: Address, path: str, model: str) -> None:
        self._own, self._address, self._path, self._model = own, address, path, model

    def completion(self, reply: ModelReply) -> dict[str, Any]:
        """Make the data of the reply's event. One that stopped early has no usage to trust."""
        if not reply.is_whole:
            reply = msgspec.structs.replace(reply, usage=None)
        return completion_of(reply, reply.model or self._model, self._cost(reply))

    def estimate(self, characters_in: int, text_out: str = "") -> Spend:
        """Guess what a call takes from the length of its text."""
        tokens_in = characters_in // _CHARACTERS_A_TOKEN
        tokens_out = len(text_out) // _CHARACTERS_A_TOKEN
        reply = ModelReply(usage=Usage(input_tokens=tokens_in, output_tokens=tokens_out))
        return Spend(self._cost(reply) or 0, tokens_in + tokens_out)

    def has_price(self, reply: ModelReply) -> bool:
        one_token = Usage(input_tokens=1, output_tokens=1)
        return self._cost(ModelReply(model=reply.model, usage=one_token)) is not None

    def _cost(self, reply: ModelReply) -> float | None:
        # The reply names the model behind an alias or a deployment.
        models = [model for model in (reply.model, self._model) if model] or [""]
        for model in models:
            if reply.usage and model in self._own:
                return _at_own_price(self._own[model], reply.usage)
        costs = (reply.cost_usd(model, self._provider()) for model in models)
        return next((cost for cost in costs if cost is not None), None)

    def _provider(self) -> str | None:
        if self._path.startswith(_OLLAMAS_PATHS) or self._address.port == _OLLAMAS_PORT:
            return "ollama"
        if self._path.startswith("/model/"):
            return "aws"
        return prices.provider_at(f"https://{self._address.host}")


def _at_own_price(price: OwnPrice, usage: Usage) -> float:
    cached = usage.cached_input_tokens
    cost_in = (usage.input_tokens - cached) * price.input + cached * price.cached_input
    return (cost_in + usage.output_tokens * price.output) / 1e6
