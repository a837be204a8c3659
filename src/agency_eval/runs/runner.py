"""An open run: its executor, its simulated user, and the trials that it has finished."""

import asyncio
import contextlib
import functools
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.agents.conversation import UserMessage
from agency_eval.agents.protocol import TrialUnfinished
from agency_eval.agents.simulated_user import SimulatedUser
from agency_eval.checks.applying import apply_check
from agency_eval.checks.check import Check, Subject
from agency_eval.checks.file_rules import settle_file_contains
from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import write_atomic, write_json
from agency_eval.runs import layout
from agency_eval.runs.baseline import as_of_revision
from agency_eval.runs.execution.executor import Executor, LocalExecutor
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.layout import RunSummary
from agency_eval.runs.options import DEFAULT_TIMEOUT
from agency_eval.runs.plan import Plan
from agency_eval.runs.reading import Run
from agency_eval.runs.reusing import copy_trials
from agency_eval.runs.scratch import SNAPSHOT, locked, scratch_folder
from agency_eval.runs.trial import Trial, TrialKey
from agency_eval.runs.writing import staged_run, write_summary
from agency_eval.suites.inputs import FolderNames, Input


class Runner:
    """Runs the trials of one version that it is asked for. `engine/versions.py` opens it."""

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
        self.finished: dict[TrialKey, Trial] = {}
        self.snapshot: Path | None = None
        self.checked_in: Path | None = None
        """The snapshot in which commands check the trials, if it is not their own."""
        self.summary: RunSummary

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
            self.finished = _finished(Run(plan.root), retry_failed)
        # From here until the summary is written again, the trials' own files are the truth.
        (plan.root / layout.SUMMARY).unlink(missing_ok=True)
        try:
            yield
        finally:
            await self.executor.close()
            summary = write_summary(plan.root, config, self.folders, self.finished)
            self.summary = msgspec.structs.replace(summary, run_dir=str(plan.root))

    async def run_trial(self, item: Input, number: int) -> Trial:
        """Start one trial, unless it is finished. One that can't be finished is `missing`."""
        if (item.id, number) not in self.finished:
            trial = await self._start(item, number)
            if trial.status == "missing":
                self._note_outages(item, trial)
                return trial
            self.finished[item.id, number] = trial
        # Also for an earlier trial, as a kill may have come between it and these checks.
        if checks := [check for check in item.checks if check.command or check.file_contains]:
            await asyncio.to_thread(self._check_files, item, number, checks)
        return self.finished[item.id, number]

    async def _start(self, item: Input, number: int) -> Trial:
        async def ask_user(messages: list[dict[str, Any]]) -> UserMessage:
            assert self._user and item.user
            return await self._user.next_message(item.user.instructions, messages, number)

        try:
            if item.user and self._user and self._user.session.stopped:
                raise TrialUnfinished(f"the simulated user failed: {self._user.session.stopped}")
            return await self.executor.run(self._spec(item, number), ask_user)
        except TrialUnfinished as error:
            return Trial("missing", error=str(error), number=number)

    def _note_outages(self, item: Input, trial: Trial) -> None:
        if not trial.outages:
            return
        outages, key = self.run.outages, (item.id, trial.number)
        outages[key] = outages.get(key, ()) + trial.outages
        rows = [layout.TrialOutages(*key, met) for key, met in outages.items()]
        write_atomic(self.plan.root / layout.OUTAGES, json_text.encode(rows, indent=2))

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


def _finished(run: Run, retry_failed: bool) -> dict[TrialKey, Trial]:
    finished = {}
    for input_id, stored in run.inputs.items():
        for number in (*stored.trials, *run.follow_ups(input_id)):
            trial = run.trial(input_id, number).summed_up(stored.input)
            if trial.status == "ok" or (trial.status == "failed" and not retry_failed):
                finished[input_id, number] = trial
    return finished
