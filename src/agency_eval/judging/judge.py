"""A judge at work: the options that every judging command takes, and its two questions."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from agency_eval.core.files import StrPath, read_text
from agency_eval.core.json_text import well_formed
from agency_eval.core.messages import Progress
from agency_eval.core.settings import load_settings
from agency_eval.core.sync import cancel_all, finish_all
from agency_eval.judging import prompts
from agency_eval.judging.replies import Grade, Vote, read_reply
from agency_eval.judging.samples import Decision, Order, Sample, decide, decide_by_odds, sample_of
from agency_eval.judging.sections import Brief
from agency_eval.models.budget import Budget
from agency_eval.models.protocol import CallError, Model, Request
from agency_eval.models.selection import select_model
from agency_eval.models.session import Session

T = TypeVar("T")


class JudgeOptions(TypedDict, total=False):
    """Each is a flag of the same name. One left out, or None, comes from the settings."""

    judge_options: Mapping[str, Any] | None
    judge_instructions: StrPath | None
    concurrency: int | None
    call_timeout: float | None
    cache: bool | None
    max_calls: int | None
    max_cost: float | None
    samples: int | None
    confidence_threshold: int | None
    margin_threshold: int | None
    position_bias: Literal["swap", "none"] | None
    alpha: float | None


class Judge:
    """Ask it inside `async with judge.session`. Making one checks the options and loads nothing."""

    def __init__(
        self,
        model: str | Model | None,
        options: JudgeOptions,
        *,
        explain: bool = True,
        budget: Budget | None = None,
    ) -> None:
        """Without `explain`, a local model is spared writing a sentence for each verdict."""
        settings = self.settings = load_settings(
            {**options, "judge": model if isinstance(model, str) else None}
        )
        path = settings.judge_instructions
        self._instructions = read_text(path).strip() if path else None
        self._explain = explain
        if model is None or isinstance(model, str):
            model = select_model(settings.judge, settings.judge_options)
        self.name = model.name
        self.session = Session(model, settings, budget)

    def orders(self, turn: int = 0, samples: int | None = None) -> list[Order]:
        """With one sample the order alternates by `turn`, from input to input."""
        count = samples or self.settings.samples
        if self.settings.position_bias == "none":
            return ["AB"] * count
        return ["BA" if index % 2 else "AB" for index in (range(count) if count > 1 else [turn])]

    async def compare(
        self, brief: Brief, a: str | None, b: str | None, orders: Sequence[Order]
    ) -> Decision:
        """Raises CallError if the judge fails on this pair, and StopError if the job must stop."""
        if a == b:
            reason = (
                "Neither side gave a response." if a is None else "The responses are identical."
            )
            return Decision("tie", 100, 0, reason)
        shown = {
            order: prompts.PairPrompt(
                self._instructions, brief, *((a, b) if order == "AB" else (b, a))
            )
            for order in sorted({*orders, "AB"}, reverse=True)
        }
        if not self.session.gives_probabilities:
            requests = {order: prompt.for_vote() for order, prompt in shown.items()}
            # Numbered within each order, so that swapping the runs still hits the cache.
            calls = (
                self._sample(requests[o], o, orders[:n].count(o)) for n, o in enumerate(orders)
            )
            return decide(await finish_all(calls))
        # AB goes last, so the sentence, which uses the user's letters, goes on from its prompt.
        asked = [order for order in shown if order in orders]
        answers = await finish_all(
            self.session.choose(shown[o].for_choice(), prompts.SIDE_CHOICES) for o in asked
        )
        decision = decide_by_odds(
            {
                o: answer[f" {o[0]}"] - answer[f" {o[1]}"]
                for o, answer in zip(asked, answers, strict=True)
            }
        )
        sentence = await self._sentence(shown["AB"].for_reason(decision.winner))
        decision.reasoning = f"{decision.reasoning} {sentence}".strip()
        return decision

    async def rate(self, brief: Brief, response: str | None, criterion: str | None) -> Grade:
        prompt = prompts.RatingPrompt(self._instructions, brief, response, criterion)
        if not self.session.gives_probabilities:
            request = prompt.for_score()
            return await self.session.ask(
                request, lambda text: read_reply(text, Grade, request.user)
            )
        answer = await self.session.choose(prompt.for_choice(), prompts.GRADE_CHOICES)
        weights = [
            math.exp(answer[grade] - max(answer.values())) for grade in prompts.GRADE_CHOICES
        ]
        expected = sum(step * weight for step, weight in enumerate(weights)) / sum(weights)
        score = round(100 * expected / (len(weights) - 1), 2)
        return Grade(score, await self._sentence(prompt.for_reason(score)))

    async def each(
        self, items: Sequence[T], work: Callable[[T], Awaitable[None]], on_progress: Progress | None
    ) -> None:
        """Do `work` on every item, with enough under way to keep the model busy and no more."""
        waiting, done = iter(items), 0

        async def worker() -> None:
            nonlocal done
            for item in waiting:
                await work(item)
                done += 1
                self.tell(on_progress, done, len(items))
                await asyncio.sleep(0)  # Work that needs no call must not keep Ctrl-C waiting.

        self.tell(on_progress, 0, len(items))
        # Twice the calls in flight, so that inputs that wait to retry leave no place empty.
        count = 1 if self.session.gives_probabilities else 2 * self.session.concurrency
        workers = [asyncio.create_task(worker()) for _ in range(min(count, len(items)))]
        try:
            await asyncio.gather(*workers)
        finally:
            await cancel_all(workers)

    def tell(self, on_progress: Progress | None, done: int, total: int) -> None:
        """Not until a local model has loaded, or our bar would hide that of its download."""
        if on_progress and (self.session.has_replies or not self.session.gives_probabilities):
            on_progress(done, total)

    async def _sample(self, request: Request, order: Order, number: int) -> Sample:
        try:
            vote = await self.session.ask(
                request, lambda text: read_reply(text, Vote, request.user), number
            )
        except CallError as error:
            return Sample(None, 0, "", order, error=str(error))
        return sample_of(vote, order)

    async def _sentence(self, request: Request) -> str:
        if not self._explain:
            return ""
        return f"{request.opening} {await self.session.ask(request, well_formed)}".strip()
