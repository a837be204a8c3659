"""A model for the length of one job, behind the cache, the budget, the throttle and retries."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar

from agency_eval.core import json_text
from agency_eval.core.errors import AgencyEvalError, InputError
from agency_eval.core.messages import notice, one_line
from agency_eval.core.secrets import without_secrets
from agency_eval.core.settings import Settings
from agency_eval.models import estimate
from agency_eval.models.budget import Budget
from agency_eval.models.cache import Cache, cache_key
from agency_eval.models.hosted.base import MAX_OUTPUT_TOKENS, HostedModel
from agency_eval.models.protocol import (
    CallError,
    ChoiceModel,
    Model,
    Reply,
    Request,
    StopError,
    TransientError,
    Usage,
)
from agency_eval.models.retry import Retries
from agency_eval.models.throttle import Throttle

T = TypeVar("T")


class Session:
    """Its calls raise CallError when one input is lost, and StopError once no call can succeed."""

    def __init__(self, model: Model, settings: Settings, budget: Budget | None = None) -> None:
        self.model = model
        self.gives_probabilities = isinstance(model, ChoiceModel)
        self.concurrency = 1 if self.gives_probabilities else settings.concurrency
        self.stopped: str | None = None
        self.has_replies = False
        self._winding_down = False
        self._estimate = estimate.estimated_usage.get()
        self.usage = self._estimate or Usage()
        self._deadline = None if self.gives_probabilities else settings.call_timeout
        self._identity = getattr(model, "identity", None) if settings.cache else None
        self._cache: Cache | None = None
        self._budget = budget or Budget(settings.max_calls, settings.max_cost)
        self._throttle = Throttle(self.concurrency)
        self._retries = Retries(model.name, self.concurrency)
        self._under_way: dict[bytes, asyncio.Event] = {}
        if settings.max_cost is not None and self._price(1, 1) is None:
            raise InputError(f"--max-cost: no price is known for {model.name}. Use --max-calls.")

    async def __aenter__(self) -> Self:
        place = f" at {self.model.host}" if isinstance(self.model, HostedModel) else ""
        notice(f"Judge: {self.model.name}{place}")
        self._cache = None if self._identity is None else Cache()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._cache:
            self._cache.close()
        if isinstance(self.model, HostedModel):
            await self.model.close()
        if self._estimate and kind in (None, estimate.NotCalled):
            raise estimate.DryRunOver

    async def ask(self, request: Request, parse: Callable[[str], T], sample: int = 0) -> T:
        """A reply that `parse` rejects with ValueError is asked for again, and never cached."""
        return await self._get(request, sample, lambda: self.model.reply(request), parse)

    async def choose(self, request: Request, choices: tuple[str, ...]) -> dict[str, float]:
        """The log-probability of each choice. Only if `gives_probabilities`."""

        async def send() -> Reply:
            assert isinstance(self.model, ChoiceModel)
            answer = await self.model.choose(request, choices)
            text = json_text.encode(answer.log_probabilities).decode()
            return Reply(text, answer.input_tokens, 0, self._price(answer.input_tokens or 0, 0))

        return await self._get(
            request, choices, send, lambda text: json_text.decode_as(text, dict[str, float])
        )

    async def wind_down(self) -> None:
        """Start no more calls, and let those in flight end, so they are counted and cached."""
        self._winding_down = True
        await self._throttle.drained()

    async def _get(
        self,
        request: Request,
        variant: object,
        send: Callable[[], Awaitable[Reply]],
        parse: Callable[[str], T],
    ) -> T:
        if self._cache is None:
            return (await self._call(request, send, parse))[1]
        key = cache_key(self.model.name, self._identity, request, variant)
        while twin := self._under_way.get(key):
            await twin.wait()
        if (text := self._cache.get(key)) is not None:
            with contextlib.suppress(ValueError):
                result = parse(text)
                self.usage.cached_calls += 1
                self.has_replies = True
                return result
        self._under_way[key] = asyncio.Event()
        try:
            text, result = await self._call(request, send, parse)
            self._cache.put(key, text)
            return result
        finally:
            self._under_way.pop(key).set()

    async def _call(
        self, request: Request, send: Callable[[], Awaitable[Reply]], parse: Callable[[str], T]
    ) -> tuple[str, T]:
        if self._estimate:
            tokens = estimate.typical_input_tokens(request), estimate.TYPICAL_OUTPUT_TOKENS
            self.usage.calls += 1
            self.usage.add(Reply("", *tokens, self._price(*tokens)))
            raise estimate.NotCalled

        async def attempt() -> tuple[str, T]:
            text = json_text.well_formed((await self._attempt(request, send)).text)
            try:
                return text, parse(text)
            except ValueError as error:
                problem = f"the reply is no verdict ({error}): {one_line(text, 80)!r}"
                raise TransientError(problem, wait=0) from None

        try:
            return await self._retries.run(attempt)
        except StopError as error:
            self.stopped = self.stopped or str(error)
            raise

    async def _attempt(self, request: Request, send: Callable[[], Awaitable[Reply]]) -> Reply:
        async with self._throttle:
            if self._winding_down:
                raise asyncio.CancelledError
            if self.stopped:
                raise StopError(self.stopped)
            hold = await self._budget.reserve(self._worst_case(request))
            self.usage.calls += 1
            paid = None
            try:
                paid = await self._send_in_time(send)
                self._throttle.recover()
                self.has_replies = True
                return paid
            except CallError as error:
                paid = error.paid
                if isinstance(error, TransientError) and error.overloaded:
                    self._throttle.back_off()
                raise
            except StopError as error:
                self.stopped = self.stopped or str(error)  # Before the next call takes this place.
                raise
            finally:
                self._budget.settle(hold, paid.cost_usd if paid else 0)
                if paid:
                    self.usage.add(paid)

    async def _send_in_time(self, send: Callable[[], Awaitable[Reply]]) -> Reply:
        try:
            async with asyncio.timeout(self._deadline):
                return await send()
        except TimeoutError:
            # The service may have finished the work and charged for it, so its cost is unknown.
            raise TransientError(
                f"no answer within {self._deadline:g} s (--call-timeout)", paid=Reply("")
            ) from None
        except AgencyEvalError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {one_line(without_secrets(str(error)), 300)}"
            raise StopError(f"{self.model.name} raised {cause}. Fix the judge.") from error

    def _worst_case(self, request: Request) -> float:
        if self._budget.max_cost is None:
            return 0
        # No token is shorter than a byte.
        cap = getattr(self.model, "max_output_tokens", MAX_OUTPUT_TOKENS)
        return self._price(estimate.request_bytes(request), cap) or 0

    def _price(self, input_tokens: int, output_tokens: int) -> float | None:
        price = getattr(self.model, "price", None)
        return price(input_tokens, output_tokens) if price else None
