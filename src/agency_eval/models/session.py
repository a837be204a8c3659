"""A model for the length of one job, behind the cache, the budget, the throttle and retries."""

import asyncio
import contextlib
import math
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import msgspec

from agency_eval.core import json_text
from agency_eval.core.errors import AgencyEvalError, InputError
from agency_eval.core.messages import notice, one_line
from agency_eval.core.secrets import without_secrets
from agency_eval.core.settings import Settings
from agency_eval.models.budget import Budget
from agency_eval.models.cache import Cache, cache_key
from agency_eval.models.hosted.base import HostedModel
from agency_eval.models.protocol import (
    CallError,
    CutOffError,
    Model,
    RejectedError,
    Reply,
    Request,
    StopError,
    TransientError,
    Usage,
    abilities_of,
)
from agency_eval.models.retry import Retries
from agency_eval.models.throttle import Throttle

T = TypeVar("T")

# For estimates: a verdict with a short explanation. A model that thinks first uses more.
_TYPICAL_OUTPUT_TOKENS = 150
_BYTES_A_TOKEN = 4
# A cut-off reply is asked for again with twice the cap, up to this many times the usual one.
_HIGHEST_CAP_FACTOR = 4


class Call(msgspec.Struct, Generic[T]):
    """One planned call. A reply that `parse` rejects with ValueError is asked for again."""

    request: Request
    parse: Callable[[str], T]
    sample: int = 0
    """Tells repeats of one request apart in the cache."""
    choices: tuple[str, ...] = ()
    """If there are any, the reply is the JSON of their log-probabilities."""
    usage: Usage | None = None
    """What this call spends is also added here."""


class Session:
    """Sends or estimates a job's calls to one model. Open it with `async with`."""

    def __init__(
        self, model: Model, settings: Settings, budget: Budget | None = None, role: str = "Judge"
    ) -> None:
        self.model = model
        self.abilities = abilities_of(model)
        self.concurrency = min(settings.concurrency, self.abilities.max_concurrency or 4096)
        self.stopped: str | None = None
        """Why no more calls can be made, if that is so."""
        self.usage = Usage()
        self._role = role
        self._deadline = self.abilities.call_timeout or settings.call_timeout
        self._uses_cache = settings.cache and self.abilities.identity is not None
        self._cache: Cache | None = None
        self._budget = budget or Budget(settings.max_calls, settings.max_cost)
        self._throttle = Throttle(self.concurrency)
        self._retries = Retries(model.name, self.concurrency)
        self._under_way: dict[bytes, asyncio.Event] = {}
        self._estimated: set[bytes] = set()
        self._cap = self.abilities.max_output_tokens
        self._answered = 0
        if settings.max_cost is not None and self._price(1, 1) is None:
            raise InputError(f"--max-cost: no price is known for {model.name}. Use --max-calls.")

    async def __aenter__(self) -> Self:
        place = f" at {self.abilities.host}" if self.abilities.host else ""
        notice(f"{self._role}: {self.model.name}{place}")
        self._opened = contextlib.AsyncExitStack()
        if isinstance(self.model, HostedModel):
            self._opened.push_async_callback(self.model.close)
        if self._uses_cache:
            self._cache = self._opened.enter_context(contextlib.closing(Cache()))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._opened.aclose()

    async def send(self, call: Call[T]) -> T:
        """Return the parsed reply, from the cache if it is there.

        Raises CallError when this call is lost, and StopError once no call can succeed.
        """
        if self._cache is None:
            return (await self._ask(call))[1]
        key = self._key(call)
        while twin := self._under_way.get(key):
            await twin.wait()
        if (result := self._cached(call, key)) is not None:
            return result
        self._under_way[key] = asyncio.Event()
        try:
            text, result = await self._ask(call)
            self._cache.put(key, text)
            return result
        finally:
            self._under_way.pop(key).set()

    def estimate(self, call: Call[T]) -> T | None:
        """Add to `usage` what the call would spend, and return its reply if that is cached."""
        if self._cache is not None:
            key = self._key(call)
            if (result := self._cached(call, key)) is not None:
                return result
            if key in self._estimated:  # An equal call is paid for once.
                self.usage.cached_calls += 1
                return None
            self._estimated.add(key)
        tokens_out = 0 if call.choices else _TYPICAL_OUTPUT_TOKENS
        tokens = _size(call.request) // _BYTES_A_TOKEN, tokens_out
        self.usage.calls += 1
        self.usage.add(Reply("", *tokens, self._price(*tokens)))
        return None

    def stop(self, why: str) -> None:
        """Start no more calls. Those in flight end, so that they are counted and cached."""
        self.stopped = self.stopped or why

    def _key(self, call: Call[Any]) -> bytes:
        request = msgspec.structs.asdict(call.request)
        del request["max_output_tokens"]  # A whole reply is as good under any cap.
        if not call.request.history:  # As users' caches already have it.
            del request["history"]
        del request["exhibits"]  # The text has the mark of each, which is its digest.
        variant = call.choices or call.sample
        return cache_key(self.model.name, self.abilities.identity, request, variant)

    def _cached(self, call: Call[T], key: bytes) -> T | None:
        if self._cache and (text := self._cache.get(key)) is not None:
            with contextlib.suppress(ValueError):
                result = call.parse(text)
                self.usage.cached_calls += 1
                return result
        return None

    async def _ask(self, call: Call[T]) -> tuple[str, T]:
        async def attempt() -> tuple[str, T]:
            text = json_text.well_formed((await self._whole_reply(call)).text)
            try:
                return text, call.parse(text)
            except ValueError as error:
                problem = f"the reply can't be used ({error}): {one_line(text, 80)!r}"
                raise TransientError(problem, wait=0) from None

        try:
            return await self._retries.run(attempt)
        except StopError as error:
            self.stop(str(error))
            raise

    async def _whole_reply(self, call: Call[Any]) -> Reply:
        """Raise the cap while the reply is cut off. Later calls start from a cap that sufficed."""
        usual, cap, cut_off = self.abilities.max_output_tokens, self._cap, None
        while True:
            if cap > usual:
                request = msgspec.structs.replace(call.request, max_output_tokens=cap)
                call = msgspec.structs.replace(call, request=request)
            try:
                reply = await self._attempt(call)
            except CutOffError as error:
                if cap >= _HIGHEST_CAP_FACTOR * usual:
                    raise
                cap, cut_off = 2 * cap, error
            except RejectedError as error:
                if cut_off is None:
                    raise
                raise RejectedError(
                    f"the reply was cut off at the cap of {cap // 2:,} tokens, and a higher cap "
                    f"was turned down ({error})"
                ) from None
            else:
                self._cap = max(self._cap, cap)
                return reply

    async def _attempt(self, call: Call[Any]) -> Reply:
        async with self._throttle:
            if self.stopped:
                raise StopError(self.stopped)
            hold = await self._budget.reserve(self._worst_case(call.request))
            self.usage.calls += 1
            paid = None
            try:
                paid = await self._send_in_time(call)
                self._answered += 1
                self._throttle.recover()
                return paid
            except CallError as error:
                paid = error.paid
                if isinstance(error, TransientError) and error.overloaded:
                    self._throttle.back_off()
                raise
            except StopError as error:
                self.stop(str(error))  # Before the next call takes this place.
                raise
            finally:
                self._budget.settle(hold, paid.cost_usd if paid else 0)
                for usage in (self.usage, call.usage):
                    if paid and usage:
                        usage.add(paid)

    async def _send_in_time(self, call: Call[Any]) -> Reply:
        answered_before = self._answered
        try:
            async with asyncio.timeout(None if self._deadline == math.inf else self._deadline):
                return await self._reply(call)
        except TimeoutError:
            if self._answered > answered_before:  # So it may have waited in the server's queue.
                self._throttle.back_off()
            # The service may have finished the work and charged for it, so its cost is unknown.
            raise TransientError(
                f"no answer within {self._deadline:g} s (--call-timeout)", paid=Reply("")
            ) from None
        except AgencyEvalError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {one_line(without_secrets(str(error)), 300)}"
            raise StopError(f"{self.model.name} raised {cause}. Fix the judge.") from error

    async def _reply(self, call: Call[Any]) -> Reply:
        if not (call.choices and self.abilities.choose):
            return await self.model.reply(call.request)
        chosen = await self.abilities.choose(call.request, call.choices)
        text = json_text.encode(chosen.log_probabilities).decode()
        return Reply(text, chosen.input_tokens, 0, self._price(chosen.input_tokens or 0, 0))

    def _worst_case(self, request: Request) -> float:
        if self._budget.max_cost is None:
            return 0
        # No token is shorter than a byte.
        cap = request.max_output_tokens or self.abilities.max_output_tokens
        return self._price(_size(request), cap) or 0

    def _price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self.abilities.price(input_tokens, output_tokens) if self.abilities.price else None


def _size(request: Request) -> int:
    """Return a request's bytes of text, with each file as a text of as many tokens."""
    texts = [*(message["content"] for message in request.messages), str(request.schema or "")]
    exhibit_tokens = sum(exhibit.tokens for exhibit in request.exhibits)
    return sum(len(text.encode()) for text in texts) + exhibit_tokens * _BYTES_A_TOKEN
