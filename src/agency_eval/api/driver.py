"""The one driver. It asks a job's questions, stops when it must, and saves the result.

A command differs from the others only in its `Job`: what it measures, and what it concludes.
"""

import asyncio
import contextlib
import functools
import inspect
import itertools
import os
import random
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar

import msgspec

from agency_eval.core.files import StrPath, write_json
from agency_eval.core.messages import Progress, notice
from agency_eval.core.sync import blocking, task_group
from agency_eval.judges.showing import Shown, name_what_is_sent
from agency_eval.models.protocol import CallError, StopError, Usage

if TYPE_CHECKING:
    from agency_eval.judges.judge import Judge, Question

P = ParamSpec("P")
R = TypeVar("R", bound=msgspec.Struct, covariant=True)

# Under a stop rule, how many batches may be under way that may turn out not to be needed.
SPECULATIVE_BATCHES = 8


class Item(Protocol):
    """Something for a judge to measure, such as one pair of trials."""

    @property
    def needs_judge(self) -> bool:
        """False if its result is known without a call, as for a crash."""

    @property
    def shown(self) -> Sequence[Shown]:
        """The trials that the judge is to see."""

    def questions(self) -> "Sequence[Question[Any]]":
        """Plan its calls. Whatever that loads is dropped once they are answered."""

    def count(self, answers: list[Any]) -> None:
        """Take each question's answer, or the CallError in its place, into the result."""


Batch = Sequence[Item]
"""Items that are counted together or not at all."""


class StopRule(Protocol):
    """Ends a job once its answer is known."""

    def is_met_after(self, batch: Any) -> bool:
        """Take in one more counted batch, and say whether to stop."""

    def could_be_met_within(self, batches: int) -> bool: ...


class Job(ABC, Generic[R]):
    """One command's work. Making it measures all that needs no model, and sends nothing."""

    out: StrPath | None = None
    on_progress: Progress | None = None
    bar: Callable[..., None] | None = None
    """The command line's progress, which also takes a label."""
    judges: "Sequence[Judge]" = ()
    first_batches: Sequence[Batch] = ()
    """These are all asked before any of `batches`, whatever the stop rule says."""
    batches: Sequence[Batch] = ()
    stop_rule: StopRule | None = None
    seed = 0
    advice = " Run the command again to go on."

    stopped_early = False
    """Set by the driver if the stop rule was met."""
    has_answers = False
    """Set by the driver once the judge has given one."""

    @property
    def judged_nothing(self) -> bool:
        """Whether the judge was needed, and gave no answer."""
        return not (self.has_answers or self.stopped_early) and any(_items_to_judge(self))

    @property
    def has_result(self) -> bool:
        """Whether an interrupted job has anything worth saving."""
        return not self.judged_nothing

    async def work(self) -> None:
        """Ask the questions, and count their answers."""
        if self.first_batches:
            await _Asking(self, self.first_batches, None).run()
        await _Asking(self, self.batches, self.stop_rule).run()

    async def estimate(self) -> Usage:
        """Add up the calls that `work` would make, without sending any."""
        for item in _items_to_judge(self):
            for question in item.questions():
                question.judge.estimate(question)
            await asyncio.sleep(0)  # So that Ctrl-C can get in.
        return sum((judge.session.usage for judge in self.judges), Usage())

    @abstractmethod
    def conclude(self) -> R:
        """Make the result from what has been counted."""

    def may_write(self, path: StrPath) -> bool:
        """Say whether the result may go to `path`. A job that judged nothing replaces nothing."""
        return not (self.judged_nothing and os.path.isfile(path))


def command(plan: Callable[P, Job[R]]) -> Callable[P, R]:
    """Turn a function that makes a job into one that also drives it, and returns its result."""

    @functools.wraps(plan)
    def drive_plan(*args: P.args, **kwargs: P.kwargs) -> Any:
        is_dry_run = kwargs.pop("dry_run", False)
        job = plan(*args, **kwargs)
        return size_of(job) if is_dry_run else drive(job)

    _hide_job_in_signature(drive_plan)
    return drive_plan


def async_twin(blocking_command: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    """Make `name_async` from the command `name`."""
    plan = plan_of(blocking_command)

    @functools.wraps(plan)
    async def drive_plan(*args: P.args, **kwargs: P.kwargs) -> R:
        return await drive_async(await asyncio.to_thread(plan, *args, **kwargs))

    drive_plan.__name__ = drive_plan.__qualname__ = f"{plan.__name__}_async"
    _hide_job_in_signature(drive_plan)
    return drive_plan


def plan_of(blocking_command: Callable[P, R]) -> Callable[P, Job[R]]:
    """Return the function that makes a command's job."""
    plan: Callable[P, Job[R]] = inspect.unwrap(blocking_command)
    return plan


def estimate(command: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> Usage:
    """Count what a judging command would spend. It calls no model and writes nothing.

    Args:
        command: One that can call a judge, such as `compare` or `judge`, or its async twin.
        args, kwargs: What that would be called with.

    Example:
        estimate(judge, "runs/old", "runs/new", samples=2).cost_usd
    """
    planner: Any = command
    if inspect.iscoroutinefunction(command) and hasattr(command, "__wrapped__"):
        return size_of(inspect.unwrap(planner)(*args, **kwargs))
    usage: Usage = planner(*args, **kwargs, dry_run=True)
    return usage


async def _size_of(job: Job[Any]) -> Usage:
    async with _sessions(job):
        return await job.estimate()


async def drive_async(job: Job[R]) -> R:
    """Ask a job's questions, and save its result. If it is interrupted, save what it has."""
    try:
        async with _sessions(job):
            await job.work()
    except asyncio.CancelledError:
        for judge in job.judges:
            judge.session.stopped = "interrupted"
        if job.out is not None and job.has_result and job.may_write(job.out):
            write_json(job.out, job.conclude())
            notice(f"What was finished is in {job.out}.{job.advice}")
        raise
    for judge in job.judges:
        judge.check_scale()
    result = job.conclude()
    if job.out is not None and job.may_write(job.out):
        write_json(job.out, result)
    return result


size_of = blocking(_size_of)
drive = blocking(drive_async)


class _Asking:
    """The loop over a job's batches. They go in a random order, so any first part is fair."""

    def __init__(self, job: Job[Any], batches: Sequence[Batch], stop_rule: StopRule | None) -> None:
        self._job, self._stop_rule = job, stop_rule
        self._queue = list(batches)
        random.Random(job.seed).shuffle(self._queue)
        self._free: list[Batch] = []
        if stop_rule is None:
            self._free = [batch for batch in self._queue if not _needs_judge(batch)]
            self._queue = list(filter(_needs_judge, self._queue))
        self._concurrency = max((judge.session.concurrency for judge in job.judges), default=1)
        self._started = self._settled = self._counted = 0
        self._held: dict[int, list[list[Any]] | None] = {}
        self._changed = asyncio.Event()

    async def run(self) -> None:
        try:
            async with task_group() as group:
                for index in range(len(self._queue)):
                    while not (self._is_over() or self._has_room()):
                        self._changed.clear()
                        await self._changed.wait()
                    if self._is_over():
                        break
                    self._started += 1
                    group.create_task(self._ask(index))
        finally:
            self._count_free_batches()

    def _is_over(self) -> bool:
        judges = self._job.judges
        is_stopped = bool(judges) and all(judge.session.stopped for judge in judges)
        return self._job.stopped_early or is_stopped

    def _has_room(self) -> bool:
        under_way, rule = self._started - self._settled, self._stop_rule
        if rule is None:
            # Twice the calls in flight, so that batches that wait to retry leave no place empty.
            return under_way < 2 * self._concurrency
        is_needed = under_way < SPECULATIVE_BATCHES or not rule.could_be_met_within(under_way)
        return under_way < self._concurrency and is_needed

    async def _ask(self, index: int) -> None:
        answers = await _answers(self._queue[index])
        if self._stop_rule is None:
            self._settled += 1
            self._count(index, answers)
        else:
            self._held[index] = answers
            self._count_in_order(self._stop_rule)
        self._changed.set()

    def _count_in_order(self, rule: StopRule) -> None:
        """Count in the shuffled order, as the order of arrival may depend on who wins."""
        while not self._job.stopped_early and self._held.get(self._settled) is not None:
            self._count(self._settled, self._held.pop(self._settled))
            self._job.stopped_early = rule.is_met_after(self._queue[self._settled])
            self._settled += 1
        if self._job.stopped_early:
            for judge in self._job.judges:
                judge.session.stop("the answer is known")

    def _count(self, index: int, answers: list[list[Any]] | None) -> None:
        if answers is None:
            return
        _count(self._job, self._queue[index], answers)
        self._counted += 1
        for report in filter(None, (self._job.on_progress, self._job.bar)):
            report(self._counted, len(self._queue))

    def _count_free_batches(self) -> None:
        """Count as large a share of these as of the rest, or every crash would weigh too much."""
        share = self._counted / len(self._queue) if self._queue else 1
        for batch in self._free[: round(share * len(self._free))]:
            for item in batch:
                item.count([])


async def ask_now(job: Job[Any], batch: Batch) -> None:
    """Ask and count one batch, for a job that finds its batches as it goes."""
    if (answers := await _answers(batch)) is not None:
        _count(job, batch, answers)


def _count(job: Job[Any], batch: Batch, answers: list[list[Any]]) -> None:
    for item, found in zip(batch, answers, strict=True):
        item.count(found)
        job.has_answers |= any(not isinstance(answer, CallError) for answer in found)


def _items_to_judge(job: Job[Any]) -> Iterator[Item]:
    batches = itertools.chain(job.first_batches, job.batches)
    return (item for batch in batches for item in batch if item.needs_judge)


def _needs_judge(batch: Batch) -> bool:
    return any(item.needs_judge for item in batch)


async def _answers(batch: Batch) -> list[list[Any]] | None:
    """Return the answers of each item, or None if the job stopped before all of them came."""
    planned = [item.questions() if item.needs_judge else () for item in batch]
    asked = [question.judge.ask(question) for questions in planned for question in questions]
    # Every question runs to its end even if another fails, since it may already be paid for.
    answers = await asyncio.gather(*asked, return_exceptions=True)
    for answer in answers:
        if isinstance(answer, BaseException) and not isinstance(answer, CallError | StopError):
            raise answer
    if any(isinstance(answer, StopError) for answer in answers):
        return None
    remaining = iter(answers)
    return [[next(remaining) for _ in questions] for questions in planned]


@contextlib.asynccontextmanager
async def _sessions(job: Job[Any]) -> AsyncIterator[None]:
    async with contextlib.AsyncExitStack() as stack:
        for judge in job.judges:
            await stack.enter_async_context(judge.session)
        name_what_is_sent(side for item in _items_to_judge(job) for side in item.shown)
        yield


def _hide_job_in_signature(function: Any) -> None:
    """Make `help` show the result that a command returns, and not the job behind it."""
    signature = inspect.signature(function)
    (result,) = signature.return_annotation.__args__
    function.__signature__ = signature.replace(return_annotation=result)
