"""The one scheduler. It takes the steps that a job's policies choose, as there is room for them.

A step is always the same: run its trials, measure them, ask the judge, and tell the policy.
"""

import asyncio
import contextlib
import itertools
from typing import Any

from agency_eval.core.sync import task_group
from agency_eval.engine.jobs import Batch, Job
from agency_eval.engine.policies import Policy, Step
from agency_eval.models.protocol import CallError, StopError
from agency_eval.runs.trial import Trial


class Scheduler:
    """Carries out one job, whose sessions and versions are open."""

    def __init__(self, job: Job[Any]) -> None:
        self._job = job
        # Twice the calls in flight, so that batches that wait to retry leave no place empty.
        self._backlog = 2 * max((judge.session.concurrency for judge in job.judges), default=0)
        self._asking = asyncio.Semaphore(max(1, self._backlog))
        self._under_way = 0
        self._step_ended = asyncio.Event()

    async def run(self) -> None:
        for policy in self._job.policies():
            await self._follow(policy)

    async def _follow(self, policy: Policy) -> None:
        async with task_group() as group:
            while True:
                room = await self._room()
                self._step_ended.clear()
                while self._under_way < room and not self._is_stopped():
                    if (step := policy.next_step()) is None:
                        break
                    self._under_way += 1
                    group.create_task(self._take(step, policy))
                if not self._under_way:
                    return
                # The timeout lets a cluster's room grow while every step is still under way.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await self._step_ended.wait()

    async def _room(self) -> int:
        """Say how many steps may be under way.

        The agents stay only a little ahead of the judge, so that a budget is spent on both.
        """
        versions = self._job.versions
        places = await versions.places.capacity() if versions else 0
        return max(1, places + self._backlog)

    def _is_stopped(self) -> bool:
        judges = self._job.judges
        has_no_judge_left = bool(judges) and all(judge.session.stopped for judge in judges)
        return has_no_judge_left or self._job.stopped is not None

    async def _take(self, step: Step, policy: Policy) -> None:
        if step.trials:
            await self._run_trials(step)
        batches = await self._job.measure(step)
        async with task_group() as group:
            asked = [group.create_task(self._ask(batch)) for batch in batches]
        is_answered = all(task.result() for task in asked)
        policy.record(step, self._job.finish(step, is_answered))
        self._under_way -= 1
        self._step_ended.set()

    async def _run_trials(self, step: Step) -> None:
        async with task_group() as group:
            for input_id, number in itertools.product(step.inputs, step.trials):
                # No version is always first, as a later one may find a cache warm.
                first = (step.turn + number + 1) % len(step.versions)
                for version in step.versions[first:] + step.versions[:first]:
                    group.create_task(self._run_trial(version, input_id, number))

    async def _run_trial(self, version: int, input_id: str, number: int) -> None:
        """Run a trial, and again after each outage for as long as that is worth it."""
        versions = self._job.versions
        assert versions
        if (input_id, number) in versions.runners[version].finished:
            return
        outages = versions.outages[version]
        starts = 0
        while trial := await self._start_trial(version, input_id, number):
            starts += 1
            if (wait := outages.wait_after(trial, starts)) is not None:
                await asyncio.sleep(wait)
                continue
            if trial.status == "missing":
                versions.unfinished.append((input_id, trial))
            if outages.is_service_down:
                self._job.stopped = self._job.stopped or f"an outage has not ended: {trial.error}"
            return

    async def _start_trial(self, version: int, input_id: str, number: int) -> Trial | None:
        """Start a trial once, when it has a place and the budget allows. None if the job stops."""
        job, versions = self._job, self._job.versions
        assert versions
        async with versions.places.taken():
            if self._is_stopped():
                return None
            try:
                hold = await versions.budget.reserve_trial()
            except StopError as error:
                job.stopped = job.stopped or str(error)
                return None
            trial = None
            try:
                job.see_start()
                trial = await versions.run_trial(version, input_id, number)
            finally:
                versions.calls.settle(hold, trial)
            job.stopped = job.stopped or versions.reason_to_stop(trial, bool(job.judges))
            job.see_end(trial)
            return trial

    async def _ask(self, batch: Batch) -> bool:
        """Ask a batch's questions, and count the answers. False if the job stopped before that."""
        async with self._asking:
            planned = [item.questions() if item.needs_judge else () for item in batch]
            asked = [question.judge.ask(question) for each in planned for question in each]
            self._job.is_judge_needed |= bool(asked)
            # Every question runs to its end even if another fails, as it may already be paid for.
            answers = await asyncio.gather(*asked, return_exceptions=True)
        for answer in answers:
            if isinstance(answer, BaseException) and not isinstance(answer, CallError | StopError):
                raise answer
        if any(isinstance(answer, StopError) for answer in answers):
            return False
        self._job.has_answers |= any(not isinstance(answer, CallError) for answer in answers)
        remaining = iter(answers)
        for item, questions in zip(batch, planned, strict=True):
            item.count([next(remaining) for _ in questions])
        return True
