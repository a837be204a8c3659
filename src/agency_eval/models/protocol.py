"""What a judge must be able to do, and the ways in which a call can fail."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, Literal, Protocol

import msgspec

from agency_eval.core.errors import UnfinishedError
from agency_eval.models.sight import Exhibit, Limits

# Thinking counts against the cap, so it is far above the length of a verdict.
MAX_OUTPUT_TOKENS = 4096


class Message(msgspec.Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """What a model is sent: `messages`, of which `system` is the first and `user` the last."""

    system: str
    history: tuple[Message, ...] = ()
    """The turns between `system` and `user`. A judge gets none."""
    user: str
    exhibits: tuple[Exhibit, ...] = ()
    """The files whose marks are in `user`. They are of the kinds that the model `sees`."""
    schema: Mapping[str, Any] | None = None
    """The JSON Schema of the reply, or None for plain text."""
    opening: str = ""
    """The first words of the reply, which only a model that can `choose` is given."""
    max_output_tokens: int | None = None
    """A higher cap than the model's usual one, once a reply has been cut off."""

    @property
    def messages(self) -> list[dict[str, str]]:
        """The whole conversation, as `{"role", "content"}`."""
        return [
            {"role": "system", "content": self.system},
            *({"role": turn.role, "content": turn.content} for turn in self.history),
            {"role": "user", "content": self.user},
        ]


class Reply(msgspec.Struct, frozen=True):
    """A model's text, with its counts and cost, which are None when they are unknown."""

    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class Choices(msgspec.Struct, frozen=True):
    """The log-probability of each word that could follow a request's `opening`."""

    log_probabilities: dict[str, float]
    input_tokens: int | None = None


class Model(Protocol):
    """A judge. Pass one as `judge=` to use your own. It may also declare any of `Abilities`.

    Example:
        class HouseJudge:
            name = "house"
            identity = "v2"

            async def reply(self, request: Request) -> Reply:
                return Reply(await ask(request.messages, request.schema))
    """

    @property
    def name(self) -> str: ...

    async def reply(self, request: Request) -> Reply: ...


class Abilities(msgspec.Struct, frozen=True, kw_only=True):
    """What a model may declare, each as an attribute or a method of the same name."""

    identity: object = None
    """With it replies are cached, so it must change when the model does."""
    choose: Callable[[Request, tuple[str, ...]], Awaitable[Choices]] | None = None
    """Gives probabilities. It is taken to be deterministic, and is asked each question once."""
    sure_log_odds: float | None = None
    """If `choose` favours the response shown second by more, the other order is not asked."""
    price: Callable[[int, int], float | None] | None = None
    """The dollars for so many tokens in and out."""
    max_concurrency: int | None = None
    """The most calls that it takes at once, whatever `--concurrency` says."""
    call_timeout: float | None = None
    """The seconds that a call may take, in place of `--call-timeout`."""
    max_output_tokens: int = MAX_OUTPUT_TOKENS
    host: str | None = None
    """Where the text goes, which the user is told."""
    sees: Collection[str] = ()
    """Which of "image" and "pdf" it takes from a request's `exhibits`."""
    media_limits: Limits = Limits()


def abilities_of(model: Model) -> Abilities:
    """Read what a model declares."""
    declared = (name for name in Abilities.__struct_fields__ if hasattr(model, name))
    return Abilities(**{name: getattr(model, name) for name in declared})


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


class CutOffError(RejectedError):
    """The reply reached its cap of tokens, and may be asked for again with a higher one."""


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

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        sums: list[Any] = [None if None in pair else sum(pair) for pair in pairs]
        return Usage(**dict(zip(self.__struct_fields__, sums, strict=True)))

    def add(self, reply: Reply) -> None:
        self.input_tokens += reply.input_tokens or 0
        self.output_tokens += reply.output_tokens or 0
        if self.cost_usd is not None:
            self.cost_usd = None if reply.cost_usd is None else self.cost_usd + reply.cost_usd
