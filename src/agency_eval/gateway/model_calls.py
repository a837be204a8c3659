"""One call of a model on its way through: shared or sent, then metered and recorded."""

import asyncio
import itertools
import time
from collections.abc import Awaitable
from typing import Any, TypeVar

from agency_eval.core import json_text
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import known_secrets, secret_remover, without_secrets
from agency_eval.gateway.connections import HungUp, header, while_watching
from agency_eval.gateway.exchanges import Capture, Exchange
from agency_eval.gateway.fingerprints import fingerprint
from agency_eval.gateway.metering import OverBudget, Spend
from agency_eval.gateway.pricing import Pricing
from agency_eval.gateway.sharing import InFlight, StoredReply, replay, stored_reply
from agency_eval.gateway.trials import TrialState
from agency_eval.wire import openai_responses
from agency_eval.wire.apis import Api, reply_events
from agency_eval.wire.calls import ModelReply
from agency_eval.wire.faults import is_outage

# OpenAI keeps a response for 30 days, and a later request may name it by its id.
_SECONDS_A_RESPONSE_IS_KEPT = 29 * 24 * 3600
_SECONDS_TO_HANG_UP_TOO = 2
_AGENT_LEFT = (HungUp, asyncio.CancelledError)

T = TypeVar("T")


class ModelCall:
    def __init__(
        self, trial: TrialState, exchange: Exchange, api: Api, model: str, body: dict[str, Any]
    ) -> None:
        self._trial, self._exchange, self._api, self._body = trial, exchange, api, body
        self._request = api.read_request(body, model)
        address = exchange.route.address
        self._host = address.name
        url = f"{'https' if exchange.route.is_secure else 'http'}://{address}{exchange.target}"
        self._fingerprint = fingerprint(url, list(exchange.request.headers), body)
        self._pricing = Pricing(trial.job.prices, address, exchange.path, self._request.model)
        # A failed call gives its slot back, so a retry meets the other side's first try.
        slots = (f"{self._fingerprint}.{number}" for number in itertools.count())
        self._slot = next(slot for slot in slots if slot not in trial.slots)
        self._capture = Capture()
        self._event = trial.recorder.add_request(self._request, self._host + exchange.path)

    async def answer(self) -> None:
        """Get the agent its reply. Raises one of BROKEN if its connection must be closed."""
        self._trial.slots.add(self._slot)
        while self._trial.shared and self._may_share and self._trial.job.is_sharing:
            if stored := self._trial.shared.find(self._slot, self._trial.had_before):
                if not stored.is_stand_in or stored.id in self._trial.job.withheld:
                    await self._replay(stored)
                    return
                self._trial.stop_sharing("a reply held a key, and so was not stored")
                break
            first = self._trial.shared.in_flight.get(self._slot)
            if first is None:
                break
            await self._wait_for(first)
        await self._send()

    @property
    def _may_share(self) -> bool:
        return bool(self._body) and not self._request.changes_state

    async def _while_the_agent_waits(self, work: Awaitable[T]) -> T:
        return await while_watching(work, self._exchange.agent.until_hung_up())

    async def _wait_for(self, first: InFlight) -> None:
        try:
            await self._while_the_agent_waits(first.ended.wait())
        except (HungUp, asyncio.CancelledError):
            self._trial.slots.discard(self._slot)
            if first.capture.status:  # On its own, it would have had the start of the reply.
                self._trial.report.disturbed = "it gave up waiting for the other side's reply"
            raise

    async def _replay(self, stored: StoredReply) -> None:
        self._trial.replies.append(stored)
        stored = self._trial.job.withheld.get(stored.id, stored)
        try:
            await self._while_the_agent_waits(replay(stored, self._exchange, self._capture))
            if not stored.is_whole:
                await self._while_the_agent_waits(asyncio.sleep(_SECONDS_TO_HANG_UP_TOO))
                self._trial.stop_sharing("one side read on where the other had hung up")
                self._trial.report.disturbed = "it read on where the other side had hung up"
                raise HungUp
        finally:
            cost = self._record(self._read_reply(), is_shared=True)
            self._trial.report.totals.shared += 1
            self._trial.report.totals.saved_usd += cost or 0

    async def _send(self) -> None:
        trial, first = self._trial, InFlight(self._capture)
        waited_on = trial.shared.in_flight if trial.shared and self._may_share else {}
        waited_on.setdefault(self._slot, first)
        try:
            await self._send_within_budget()
        except OverBudget as refusal:
            trial.report.refusal = self._event["error"] = str(refusal)
            await refuse(self._exchange, str(refusal))
        finally:
            first.ended.set()
            if waited_on.get(self._slot) is first:
                del waited_on[self._slot]

    async def _send_within_budget(self) -> None:
        meter = self._trial.meter
        estimate = self._pricing.estimate(self._new_characters) if meter.has_limit else Spend()
        hold = await meter.reserve(estimate)
        broke: BaseException | None = None
        try:
            await self._exchange.forward(self._capture)
        except BaseException as error:
            broke = error
            raise
        finally:
            self._capture.ended_at = self._exchange.seconds
            reply = self._read_reply()
            cost = self._record(reply, broke=broke)
            meter.settle(hold, self._spend(reply, cost, hold))
            self._keep_for_sharing(reply, broke)

    @property
    def _new_characters(self) -> int:
        """The length of the text that no earlier request held, and so no cache either."""
        contents = (message.get("content") for message in self._event["messages"])
        return sum(len(content) for content in contents if isinstance(content, str))

    def _read_reply(self) -> ModelReply:
        kind = header(self._capture.headers, b"content-type")
        return self._api.read_reply(reply_events(kind, bytes(self._capture.body)))

    def _record(
        self, reply: ModelReply, *, broke: BaseException | None = None, is_shared: bool = False
    ) -> float | None:
        """Put the call in the trace, and return its cost if that is known."""
        trial, status = self._trial, self._capture.status
        trial.report.totals.calls += 1
        fields: dict[str, Any] = {"timeTaken": 1000 * self._exchange.seconds, "status": status}
        if failure := self._failure(reply, broke):
            fields["error"] = failure
            trial.slots.discard(self._slot)
        elif reply.is_whole:
            trial.note_success(self._fingerprint)
        if is_shared:
            fields["shared"] = True
        if not 200 <= status < 300:
            trial.recorder.add_reply(self._event, ModelReply(), fields)
            return None
        if reply.is_pending and reply.id:
            trial.background[reply.id] = self._record_fetched
            return None
        if not (reply.is_whole or failure or broke or is_shared) or self._capture.problem:
            cause = self._capture.problem or "its form is unknown"
            trial.note_unread(f"a reply from {self._event['endpoint']} can't be read: {cause}")
        fields |= self._pricing.completion(reply)
        trial.recorder.add_reply(self._event, reply, fields)
        cost: float | None = fields["cost"]["totalCost"]
        return cost

    def _failure(self, reply: ModelReply, broke: BaseException | None) -> str | None:
        """Say how the call failed, if it did, and note a failure that is the provider's."""
        status, fault = self._capture.status, reply.fault
        if status >= 400:
            said = fault.message if fault else self._capture.body[:2000].decode(errors="replace")
            failure = f"answered HTTP {status}: {said}"
            is_providers = is_outage(status, self._capture.body[:20_000].decode(errors="replace"))
        elif fault:
            failure = f"answered with an error: {fault.message}"
            is_providers = is_outage(status, f"{fault.code} {fault.message}")
        elif reply.is_whole or reply.is_pending or isinstance(broke, _AGENT_LEFT):
            return None
        elif broke or reply.entries or reply.id or reply.thinking:
            failure, is_providers = "dropped the connection", True
        else:
            return None
        failure = one_line(without_secrets(f"{self._host} {failure}"), 300)
        if is_providers:
            self._trial.note_fault(self._fingerprint, failure)
        return failure

    def _record_fetched(self, reply: ModelReply) -> None:
        """Record the reply to a request that ran in the background, now that the agent has it."""
        self._trial.report.totals.calls -= 1
        meter = self._trial.meter
        meter.charge(self._spend(reply, self._record(reply), Spend()))

    def _spend(self, reply: ModelReply, cost: float | None, hold: Spend) -> Spend:
        """Return what to charge for the call, and stop a limit that can't be kept."""
        meter, status = self._trial.meter, self._capture.status
        if status >= 300 or reply.is_pending or self._slot not in self._trial.slots:
            return Spend(cost or 0)
        if not reply.is_whole:  # The provider charges for what it wrote before the agent hung up.
            if not self._pricing.has_price(reply):
                meter.refuse_unpriced(one_line(self._request.model, 80))
            return hold.at_least(self._pricing.estimate(self._new_characters, reply.text or ""))
        if reply.usage is None and cost is None:
            cause = f"a reply from {self._event['endpoint']} gave no usage"
            if self._body.get("stream"):
                cause += "; ask for it with stream_options.include_usage"
            meter.refuse_unseen(cause)
        elif cost is None:
            meter.refuse_unpriced(one_line(self._request.model or reply.model or "", 80))
        tokens = reply.usage.input_tokens + reply.usage.output_tokens if reply.usage else 0
        self._trial.report.totals.paid_usd += cost or 0
        self._trial.report.totals.paid_tokens += tokens
        return Spend(cost or 0, tokens)

    def _keep_for_sharing(self, reply: ModelReply, broke: BaseException | None) -> None:
        """Keep a reply that came whole. One that the agent dropped is kept as far as it came.

        The other side must meet that too, or it would get a second chance at only the bad ones.
        """
        trial, capture = self._trial, self._capture
        has_failed = self._slot not in trial.slots or capture.status >= 300 or capture.problem
        if has_failed or not self._may_share or not (reply.is_whole or isinstance(broke, HungUp)):
            return
        is_kept_there = self._api is openai_responses and self._body.get("store") is not False
        expires = time.time() + _SECONDS_A_RESPONSE_IS_KEPT if is_kept_there else None
        stored = stored_reply(self._slot, capture, is_whole=reply.is_whole, expires=expires)
        if stored is None:
            return
        if _holds_a_key(reply, capture):
            trial.job.withheld[stored.id] = stored
            stored = stored.stand_in()
        trial.replies.append(stored)
        if trial.shared:
            trial.shared.add([stored])


def _holds_a_key(reply: ModelReply, capture: Capture) -> bool:
    """Look in the reply as it is read too, since a stream may split a key between events."""
    joined = json_text.encode([reply.text, reply.thinking, reply.tool_calls]) + capture.body
    return secret_remover(known_secrets())(joined) != joined


async def refuse(exchange: Exchange, message: str) -> None:
    """Answer a call that the budget doesn't allow, in a way that no SDK retries."""
    body = json_text.encode({"error": {"type": "budget_exceeded", "message": message}})
    headers = [(b"content-type", b"application/json"), (b"x-should-retry", b"false")]
    await exchange.agent.answer(402, headers, body)
