"""An open run: its executor, its simulated user, and the trials that it has finished."""

import asyncio
import contextlib
import functools
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.agents.conversation import UserMessage
from agency_eval.agents.protocol import TrialUnfinished
from agency_eval.agents.simulated_user import SimulatedUser
from agency_eval.checks.applying import apply_check
from agency_eval.checks.check import Check, Subject
from agency_eval.checks.file_rules import settle_file_contains
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.core.files import write_json
from agency_eval.core.messages import counted, notice
from agency_eval.runs import layout
from agency_eval.runs.baseline import as_of_revision
from agency_eval.runs.execution.executor import Executor, LocalExecutor
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.layout import RunSummary
from agency_eval.runs.plan import DEFAULT_TIMEOUT, Plan
from agency_eval.runs.reading import Run
from agency_eval.runs.reusing import copy_trials
from agency_eval.runs.scratch import SNAPSHOT, locked, scratch_folder
from agency_eval.runs.writing import Ending, TrialKey, ending_of, staged_run, write_summary
from agency_eval.suites.inputs import FolderNames, Input


class Runner:
    """Runs the trials of one plan that it is asked for, inside `async with runner.opened()`."""

    def __init__(
        self, plan: Plan, parallel: int | None, cluster: str | None, user: SimulatedUser | None
    ) -> None:
        if parallel is not None and parallel < 1:
            raise InputError("--parallel must be at least 1.")
        earlier = plan.config.provenance.get("parallel", [])
        if parallel is None and cluster is None:
            parallel = next((count for count in reversed(earlier) if isinstance(count, int)), 1)
        self.plan, self._user = plan, user
        self._parallel = [*earlier, parallel or "cluster"]
        self.executor = _executor(plan, parallel, cluster)
        self.folders = FolderNames(item.id for item in plan.config.inputs).by_id
        self.endings: dict[TrialKey, Ending] = {}
        self.unfinished: list[str] = []
        """Why each trial that could not be finished was not."""
        self.snapshot: Path | None = None
        self.checked_in: Path | None = None
        """The snapshot in which commands check the trials, if it is not their own."""
        self.summary: RunSummary

    @contextlib.asynccontextmanager
    async def opened(self, *, retry_failed: bool = False) -> AsyncIterator[None]:
        """Get the agent ready and make or reopen the run. Its summary is written at the end."""
        async with contextlib.AsyncExitStack() as stack:
            self.take_snapshot(stack)
            await self.start_agent()
            async with self.writing(stack, retry_failed=retry_failed):
                yield

    def take_snapshot(self, stack: contextlib.AsyncExitStack) -> None:
        """Copy the project, so that no later edit reaches a trial. `stack` clears it away."""
        plan = self.plan
        if plan.is_resumed:
            self._lock(stack)
        self._scratch = stack.enter_context(scratch_folder())
        stack.push_async_callback(self.executor.close)
        if plan.project is not None:
            self.snapshot = self._scratch / SNAPSHOT
            plan.project.copy_to(self.snapshot)
            if plan.revision:
                plan.agent = as_of_revision(plan.agent, plan.revision, self.snapshot)

    async def start_agent(self) -> None:
        """Get the agent ready. Raises InputError if it can't be run."""
        self._sources = await self.executor.start(self._scratch, self.snapshot)

    @contextlib.asynccontextmanager
    async def writing(
        self,
        stack: contextlib.AsyncExitStack,
        *,
        retry_failed: bool = False,
        reuse: Run | None = None,
    ) -> AsyncIterator[None]:
        """Make or reopen the run, with any trials of `reuse`, and write its summary at the end."""
        plan, config = self.plan, self.plan.config
        config.provenance["parallel"] = list(dict.fromkeys(self._parallel))
        if plan.is_resumed:
            write_json(plan.root / layout.CONFIG, config)
        else:
            config.provenance["agent"] |= plan.watch.describe(self._sources)
            with staged_run(plan.root, ignore_in_git=True) as staging:
                config.reused = copy_trials(reuse, plan, staging) if reuse else []
                write_json(staging / layout.CONFIG, config)
            self._lock(stack)
        if plan.is_resumed or reuse:
            self.endings = _finished(Run(plan.root), retry_failed)
        # From here until the summary is written again, the trials' own files are the truth.
        (plan.root / layout.SUMMARY).unlink(missing_ok=True)
        try:
            yield
        finally:
            await self.executor.close()
            summary = write_summary(plan.root, config, self.folders, self.endings)
            self.summary = msgspec.structs.replace(summary, run_dir=str(plan.root))

    async def run_trial(self, item: Input, number: int) -> Ending | None:
        """Run one trial, unless it is finished. None means that `unfinished` says why it isn't."""

        async def ask_user(messages: list[dict[str, Any]]) -> UserMessage:
            assert self._user and item.user
            return await self._user.next_message(item.user.instructions, messages, number)

        if (item.id, number) not in self.endings:
            try:
                if item.user and self._user and self._user.session.stopped:
                    raise TrialUnfinished(
                        f"the simulated user failed: {self._user.session.stopped}"
                    )
                ending = await self.executor.run(self._spec(item, number), ask_user)
            except TrialUnfinished as error:
                self.unfinished.append(f"{item.id}: {error}")
                return None
            self.endings[item.id, number] = ending
        if checks := [check for check in item.checks if check.command or check.file_contains]:
            await asyncio.to_thread(self._check_files, item, number, checks)
        return self.endings[item.id, number]

    @functools.cached_property
    def run(self) -> Run:
        """The run as it was stored when this was first asked for."""
        return Run(self.plan.root)

    def _check_files(self, item: Input, number: int, checks: list[Check]) -> None:
        """Make the checks that need its files now, while the project is as the trial saw it."""
        self.run.reopen(item, self.folders[item.id])
        trial = self.run.trial(item.id, number)
        if trial.status == "ok" and trial.transcript:
            subject = Subject(
                trial.transcript,
                item,
                lambda: trial.left_files(self.checked_in or self.snapshot),
                True,
            )
            for check in checks:
                if check.command:
                    apply_check(check, subject)
                elif check.file_contains and (left := trial.left_files(self.snapshot)):
                    settle_file_contains(check.file_contains, left)

    def _spec(self, item: Input, number: int) -> TrialSpec:
        plan = self.plan
        # Files with no digest are a folder of the project's, which is copied already.
        is_in_project = item.files and not item.files_digest
        return TrialSpec(
            input_folder=os.path.abspath(plan.root / layout.INPUTS / self.folders[item.id]),
            input=item,
            number=number,
            timeout=item.timeout_sec or plan.asked.timeout or DEFAULT_TIMEOUT,
            workdir=item.files if is_in_project else plan.workdir,
            files=None if is_in_project else item.files,
        )

    def _lock(self, stack: contextlib.AsyncExitStack) -> None:
        try:
            stack.enter_context(locked(self.plan.root))
        except BlockingIOError:
            raise InputError(
                f"{self.plan.root}: another job is running it. Wait for that one, or stop it."
            ) from None


@contextlib.contextmanager
def advising_to_resume(run_id: str) -> Iterator[None]:
    """Tell the user how to go on, if the enclosed work is interrupted or can't finish."""
    try:
        yield
    except asyncio.CancelledError:
        notice(f"What was finished is saved. Go on with --resume {run_id}")
        raise
    except (UnfinishedError, OSError) as error:
        raise UnfinishedError(
            f"{error} (What was finished is saved. Go on with --resume {run_id}.)"
        ) from None


def unfinished_error(reasons: list[str]) -> UnfinishedError:
    """Make the error for a run in which some trials could not be finished."""
    return UnfinishedError(f"{counted(len(reasons), 'trial')} could not be finished. {reasons[0]}")


def _executor(plan: Plan, parallel: int | None, cluster: str | None) -> Executor:
    if cluster is None:
        return LocalExecutor(plan, parallel or 1)
    try:
        from agency_eval.runs.cluster.executor import ClusterExecutor
    except ImportError:
        raise InputError(
            "--cluster needs Dask. Run `pip install '.[cluster]'` in a clone of agency-eval."
        ) from None
    return ClusterExecutor(cluster, plan, parallel)


def _finished(run: Run, retry_failed: bool) -> dict[TrialKey, Ending]:
    endings = {
        (input_id, trial.number): ending_of(trial, stored.input)
        for input_id, stored in run.inputs.items()
        for trial in (run.trial(input_id, n) for n in (*stored.trials, *run.extra_trials(input_id)))
        if trial.status != "missing"
    }
    return {key: end for key, end in endings.items() if not (retry_failed and end.has_failed)}
