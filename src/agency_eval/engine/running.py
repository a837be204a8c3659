"""The job of `run`: every trial of one version."""

import contextlib
import itertools
from collections.abc import AsyncIterator, Callable, Iterator

import msgspec

from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.engine.jobs import Job
from agency_eval.engine.policies import InOrder, Policy, Step
from agency_eval.engine.versions import Versions
from agency_eval.models.protocol import Usage
from agency_eval.runs.layout import RunSummary
from agency_eval.runs.trial import Trial


class RunProgress(msgspec.Struct):
    """How far a run has come, in trials."""

    total: int
    done: int = 0
    failed: int = 0
    running: int = 0
    cost_usd: float = 0

    def count(self, trial: Trial) -> None:
        self.done += trial.status != "missing"
        self.failed += trial.status == "failed"
        self.cost_usd += trial.cost_usd or 0


class Running(Job[RunSummary]):
    versions: Versions

    def __init__(
        self, versions: Versions, on_progress: Callable[[RunProgress], None] | None
    ) -> None:
        self.versions, self._on_progress = versions, on_progress
        (self._runner,) = versions.runners
        self._progress = RunProgress(len(versions.inputs) * versions.trials)
        self._has_failure = False

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self.versions.opened():
            for trial in self._runner.finished.values():
                self._progress.count(trial)
            yield
            if problem := self.versions.why_unfinished() or self.stopped:
                raise UnfinishedError(problem)

    def policies(self) -> list[Policy]:
        return [InOrder(self._steps())]

    def see_start(self) -> None:
        self._progress.running += 1
        self._report()

    def see_end(self, trial: Trial) -> None:
        self._progress.running -= 1
        self._progress.count(trial)
        self._has_failure |= trial.status == "failed"
        self._report()

    def conclude(self) -> RunSummary:
        return self._runner.summary

    async def estimate(self) -> Usage:
        raise InputError("`run` calls no judge, so there is nothing to estimate.")

    def _steps(self) -> Iterator[Step]:
        numbers = range(1, self.versions.trials + 1)
        # Every first trial comes first, so that a run that is cut short covers the suite.
        for turn, (number, input_id) in enumerate(itertools.product(numbers, self.versions.inputs)):
            if self._has_failure and not self._runner.plan.config.continue_on_error:
                return
            yield Step(turn, (input_id,), (number,), versions=(0,))

    def _report(self) -> None:
        if self._on_progress:
            self._on_progress(self._progress)
