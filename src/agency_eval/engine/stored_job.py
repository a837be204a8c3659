"""A job whose trials are all stored, so that only the judge's questions are left."""

import asyncio
import contextlib
import itertools
import random
from collections.abc import AsyncIterator, Iterator, Sequence

from agency_eval.analysis.measurements import MeasuredInput
from agency_eval.core.messages import Progress
from agency_eval.engine.jobs import Batch, Item, Job, R, needs_judge
from agency_eval.engine.policies import InOrder, Policy, Step
from agency_eval.judges.showing import name_what_is_sent
from agency_eval.models.protocol import Usage


class StoredJob(Job[R]):
    """Takes each batch as a step. They go in a random order, so any first part is fair."""

    first_batches: Sequence[Batch] = ()
    """These are all asked before any of `batches`."""
    batches: Sequence[Batch] = ()
    seed = 0
    on_progress: Progress | None = None

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self.is_judge_needed = any(self._items_to_judge())
        self._name_what_is_sent()
        self._queue: Sequence[Batch] = ()
        self._free: Sequence[Batch] = ()
        self._counted = 0
        try:
            yield
        finally:
            self._count_free_batches()

    def policies(self) -> Iterator[Policy]:
        yield self._in_order(self.first_batches)
        yield self.policy_for(self.batches)

    def policy_for(self, batches: Sequence[Batch]) -> Policy:
        """Return the policy that takes `batches`."""
        return self._in_order(batches)

    def steps_for(self, batches: Sequence[Batch]) -> list[Step]:
        """Make these the batches that are being asked, and return a step for each."""
        self._queue, self._counted = batches, 0
        return [Step(turn) for turn in range(len(batches))]

    def shuffled(self, batches: Sequence[Batch]) -> list[Batch]:
        order = list(batches)
        random.Random(self.seed).shuffle(order)
        return order

    def batch_of(self, step: Step) -> Batch:
        return self._queue[step.turn]

    async def measure(self, step: Step) -> Sequence[Batch]:
        return [self.batch_of(step)]

    def finish(self, step: Step, is_answered: bool) -> Sequence[MeasuredInput]:
        if is_answered:
            self._counted += 1
            for report in filter(None, (self.on_progress, self.bar)):
                report(self._counted, len(self._queue))
        return ()

    async def estimate(self) -> Usage:
        self._name_what_is_sent()
        for item in self._items_to_judge():
            for question in item.questions():
                question.judge.estimate(question)
            await asyncio.sleep(0)  # So that Ctrl-C can get in.
        return sum((judge.session.usage for judge in self.judges), Usage())

    def _in_order(self, batches: Sequence[Batch]) -> InOrder:
        order = self.shuffled(batches)
        self._free = [batch for batch in order if not needs_judge(batch)]
        return InOrder(self.steps_for(list(filter(needs_judge, order))))

    def _count_free_batches(self) -> None:
        """Count as large a share of those that need no call as of the rest.

        Otherwise, in a job that was cut short, every crash would weigh too much.
        """
        share = self._counted / len(self._queue) if self._queue else 1
        for batch in self._free[: round(share * len(self._free))]:
            for item in batch:
                item.count([])

    def _items_to_judge(self) -> Iterator[Item]:
        for batch in itertools.chain(self.first_batches, self.batches):
            yield from (item for item in batch if item.needs_judge)

    def _name_what_is_sent(self) -> None:
        name_what_is_sent(side for item in self._items_to_judge() for side in item.shown)
