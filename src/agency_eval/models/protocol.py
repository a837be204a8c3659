"""What a judge must be able to do, and the ways in which a call can fail."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import msgspec

from agency_eval.core.errors import UnfinishedError


class Request(msgspec.Struct, frozen=True, kw_only=True):
    system: str
    user: str
    schema: Mapping[str, Any] | None = None
    """The JSON Schema of the reply, or None for a sentence of plain text."""
    opening: str = ""
    """The first words of the reply, which a `ChoiceModel` goes on from. Others never get one."""


class Reply(msgspec.Struct, frozen=True):
    """Counts and the cost are None when they are unknown."""

    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class Choices(msgspec.Struct, frozen=True):
    log_probabilities: dict[str, float]
    input_tokens: int | None = None


class Model(Protocol):
    """A judge. Pass one as `judge=` to use your own.

    class HouseJudge:
        name = "house"
        identity = "v2"  # Optional. With it replies are cached, so change it with the model.

        async def reply(self, request: Request) -> Reply:
            return Reply(await ask(request.system, request.user, request.schema))
    """

    @property
    def name(self) -> str: ...

    async def reply(self, request: Request) -> Reply: ...


@runtime_checkable
class ChoiceModel(Model, Protocol):
    """A model that gives the probability of each word that could follow `request.opening`.

    It is deterministic, so it is asked each question once, and one input at a time.
    """

    async def choose(self, request: Request, choices: tuple[str, ...]) -> Choices: ...


class CallError(UnfinishedError):
    """This request failed for good, as when it is too long. Other inputs go on.

    `paid` is a reply that was useless but still costs money.
    """

    def __init__(self, message: str, *, paid: Reply | None = None) -> None:
        super().__init__(message)
        self.paid = paid


class TransientError(CallError):
    """This attempt failed and another may succeed.

    `wait` is the seconds that the service asked for, and `overloaded` lowers the concurrency.
    """

    def __init__(
        self,
        message: str,
        *,
        wait: float | None = None,
        overloaded: bool = False,
        paid: Reply | None = None,
    ) -> None:
        super().__init__(message, paid=paid)
        self.wait = wait
        self.overloaded = overloaded


class RejectedError(CallError):
    """The service turned this request down for a reason that may hold for every other too."""


class StopError(UnfinishedError):
    """No further call can succeed, as with a bad key or a spent budget. The job stops."""


class Usage(msgspec.Struct, rename="camel", kw_only=True):
    """What a job spent. Tokens and cost are those of `calls`; a cached call is free."""

    calls: int = 0
    cached_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None when the cost of any call is unknown."""

    def add(self, reply: Reply) -> None:
        self.input_tokens += reply.input_tokens or 0
        self.output_tokens += reply.output_tokens or 0
        if self.cost_usd is not None:
            self.cost_usd = None if reply.cost_usd is None else self.cost_usd + reply.cost_usd
