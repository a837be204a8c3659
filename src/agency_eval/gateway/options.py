"""The options of the gateway."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.messages import one_line
from agency_eval.core.options import NO_PAIRS, Heading, Options, option


class OwnPrice(msgspec.Struct, frozen=True):
    """A user's price for a model, in dollars for a million tokens."""

    input: float
    output: float
    cached_input: float


@dataclass(frozen=True, kw_only=True)
class GatewayOptions(Options):
    heading = Heading.GATEWAY
    gateway: bool = option(
        True, "Record the agent's model calls, through a proxy.", default_text="gateway"
    )
    model_hosts: Sequence[str] = option(
        (),
        "Read the calls to this host too, as localhost:11434.",
        flag="--model-host",
        metavar="HOST",
    )
    prices: Mapping[str, Any] = option(
        NO_PAIRS,
        "Your own price for a model, in dollars for a million tokens.",
        flag="--price",
        metavar="MODEL=IN,OUT[,CACHED]",
    )
    max_tokens: Annotated[int, Meta(ge=0)] | None = option(
        None, "Stop before the agent's tokens could pass this.", heading=Heading.CALLS
    )

    def own_prices(self) -> dict[str, OwnPrice]:
        """Read `prices`. Raises InputError."""
        return {model: _own_price(model, given) for model, given in self.prices.items()}


@dataclass(frozen=True, kw_only=True)
class SharingOptions(GatewayOptions):
    share: bool = option(
        True, "Send a request that both sides make only once.", default_text="share"
    )


def _own_price(model: str, given: Any) -> OwnPrice:
    try:
        parts = given.split(",") if isinstance(given, str) else given
        rates = [float(part) for part in parts]
    except (TypeError, ValueError):
        rates = []
    if len(rates) not in (2, 3) or not all(0 <= rate < math.inf for rate in rates):
        shown = one_line(f"{model}={json_text.as_text(given)}")
        raise InputError(
            f"--price {shown}: that is no price. Give the dollars for a million tokens in and "
            f"out, as {one_line(model)}=2.5,10."
        )
    return OwnPrice(rates[0], rates[1], rates[2] if len(rates) == 3 else rates[0])
