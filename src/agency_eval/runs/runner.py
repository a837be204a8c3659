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
from agency_eval.checks.check import Command
from agency_eval.checks.python import Kind, takes_workdir
from agency_eval.core import json_text
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.core.files import write_atomic, write_json
from agency_eval.core.folders import folder_digest
from agency_eval.core.messages import listed, notice
from agency_eval.runs import layout
from agency_eval.runs.execution.executor import Executor, LocalExecutor
from agency_eval.runs.execution.messages import HiddenTests, TrialSpec
from agency_eval.runs.execution.model_calls import ModelCalls
from agency_eval.runs.execution.pool import PoolPlan
from agency_eval.runs.execution.seeds import trial_seed
from agency_eval.runs.laid_out import LaidOut
from agency_eval.runs.layout import RunSummary
from agency_eval.runs.options import DEFAULT_TIMEOUT
from agency_eval.runs.plan import Plan
from agency_eval.runs.provenance import outside_sources
from agency_eval.runs.reading import Run
from agency_eval.runs.reusing import copy_trials
from agency_eval.runs.trial import Trial, TrialKey
from agency_eval.runs.writing import clear_trial, staged_run, write_summary
from agency_eval.suites import attachments
from agency_eval.suites.inputs import FolderNames, Input
from agency_eval.worlds.isolation import describe_isolation
from agency_eval.worlds.scratch import locked


class Runner:
    """Runs the trials of one version that it is asked for. `engine/versions.py` opens it."""

    def __init__(
        self,
        plan: Plan,
        parallel: int | None,
        cluster: str | None,
        user: SimulatedUser | None,
        calls: ModelCalls,
    ) -> None:
        if parallel is not None and parallel < 1:
            raise InputError("--parallel must be at least 1.")
        earlier = plan.config.provenance.get("parallel", [])
        if parallel is None and cluster is None:
            parallel = next((count for count in reversed(earlier) if isinstance(count, int)), 1)
        self.plan, self._user = plan, user
        self._parallel = [*earlier, parallel or "cluster"]
        self.executor = _executor(plan, parallel, cluster, calls)
        self.folders = FolderNames(item.id for item in plan.config.inputs).by_id
        self.finished: dict[TrialKey, Trial] = {}
        self._is_on_cluster = cluster is not None
        self._laid_out: LaidOut | None = None
        self._since_last_look: list[TrialKey] = []
        self._large_writes = 0
        self._hidden_tests = functools.cache(_hidden_tests)
        self.summary: RunSummary

    def lay_out(self, stack: contextlib.AsyncExitStack) -> None:
        """Fix the version's files, so that no later edit reaches a trial. `stack` clears up."""
        if self.plan.is_resumed:
            self._lock(stack)
        if self.plan.world:
            self._laid_out = LaidOut(self.plan, stack, on_cluster=self._is_on_cluster)
        stack.push_async_callback(self.executor.close)

    def describe_world(self) -> str | None:
        """Name the way in which its trials are isolated, if they are."""
        return describe_isolation(self._laid_out.version.isolation) if self._laid_out else None

    async def start_agent(self) -> None:
        """Run any set-up, and get the agent ready. Raises InputError if it can't be run."""
        plan = self.plan
        pool = PoolPlan(
            agent=plan.agent,
            version=self._laid_out.version if self._laid_out else None,
            workdir=plan.workdir,
            setup=plan.asked.setup,
            serve=plan.asked.serve,
        )
        self._sources = await self.executor.start(pool)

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
        if self._laid_out:
            config.provenance["isolation"] = self._laid_out.version.isolation
        if plan.is_resumed:
            write_json(plan.root / layout.CONFIG, config)
        else:
            roots = plan.world.source.project.roots if plan.world else []
            config.provenance["agent"]["closure"] = outside_sources(self._sources, roots)
            with staged_run(plan.root, ignore_in_git=True) as staging:
                config.reused = copy_trials(reuse, plan, staging) if reuse else []
                write_json(staging / layout.CONFIG, config)
                for item in config.inputs:
                    attachments.store(item.attachments, staging)
                if plan.world:
                    write_json(staging / layout.FINGERPRINT, plan.world.fingerprint, compact=True)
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
        key = item.id, number
        if key in self.finished:
            return self.finished[key]
        trial = await self._start(item, number)
        if trial.status == "missing":
            self._note_outages(item, trial)
            return trial
        self.finished[key] = trial
        self._since_last_look.append(key)
        self._note_large_write(trial)
        if self._laid_out and self._laid_out.is_time_to_look():
            await self.require_unedited()
        return trial

    async def require_unedited(self) -> None:
        """Stop if a file that trials read in place was edited, and drop those that may have."""
        if self._laid_out is None:
            return
        count = len(self._since_last_look)
        if not (edited := await asyncio.to_thread(self._laid_out.edited)):
            del self._since_last_look[:count]
            return
        for input_id, number in self._since_last_look:
            clear_trial(self.plan.root / layout.INPUTS / self.folders[input_id], number)
            self.finished.pop((input_id, number), None)
        raise UnfinishedError(
            f"{listed([os.path.relpath(path) for path in edited])} changed while trials ran, and "
            "in a project this large they read it in place. Undo the change."
        )

    async def _start(self, item: Input, number: int) -> Trial:
        async def ask_user(messages: list[dict[str, Any]]) -> UserMessage:
            assert self._user and item.user
            return await self._user.next_message(item.user.instructions, messages, number)

        try:
            if item.user and self._user and self._user.session.stopped:
                raise TrialUnfinished(f"the simulated user failed: {self._user.session.stopped}")
            return await self.executor.run(await self._spec(item, number), ask_user)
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

    def _note_large_write(self, trial: Trial) -> None:
        self._large_writes += trial.large_write is not None
        if trial.large_write and self._large_writes == 2:
            notice(
                f"Trials keep writing much outside the project, such as {trial.large_write}, and "
                "each starts without it. Fetch it once with --setup, or share it with --link."
            )

    async def _spec(self, item: Input, number: int) -> TrialSpec:
        plan = self.plan
        commands = [check.command for check in item.checks if isinstance(check.command, Command)]
        spec = TrialSpec(
            input_folder=os.path.abspath(plan.root / layout.INPUTS / self.folders[item.id]),
            input=item,
            number=number,
            timeout=item.timeout_sec or plan.asked.timeout or DEFAULT_TIMEOUT,
            workdir=plan.workdir,
            variables=trial_seed(item.id, number),
            hidden_tests={c.files: self._hidden_tests(c.files) for c in commands if c.files},
            functions=_functions_that_need_a_world(item),
        )
        if item.files_digest and self._laid_out:
            spec.files, spec.replaced_data = await asyncio.to_thread(self._laid_out.files_of, item)
        elif item.files:  # Files with no digest are a folder of the project's.
            spec.workdir = item.files
        return spec

    def _lock(self, stack: contextlib.AsyncExitStack) -> None:
        try:
            stack.enter_context(locked(self.plan.root))
        except BlockingIOError:
            raise InputError(
                f"{self.plan.root}: another job is running it. Wait for that one, or stop it."
            ) from None


def _hidden_tests(folder: str) -> HiddenTests:
    return HiddenTests(os.path.abspath(folder), folder_digest(Path(folder)))


def _functions_that_need_a_world(item: Input) -> list[tuple[Kind, str]]:
    """List the Python checks and metrics that look at files, or at what a set-up made."""
    functions: list[tuple[Kind, str]] = [
        ("check", check.python) for check in item.checks if isinstance(check.python, str)
    ]
    functions += [("metric", metric.python) for metric in item.metrics if metric.python]
    has_state = bool(item.setup or item.teardown)
    return [(kind, name) for kind, name in functions if has_state or takes_workdir(name)]


def _executor(plan: Plan, parallel: int | None, cluster: str | None, calls: ModelCalls) -> Executor:
    if cluster is None:
        return LocalExecutor(parallel or 1, calls)
    if plan.asked.cwd:
        raise InputError(
            "--cwd can't be used with --cluster, whose workers share no folder. Use `files`."
        )
    try:
        from agency_eval.runs.cluster.executor import ClusterExecutor
    except ImportError:
        raise InputError(
            "--cluster needs Dask. Run `pip install '.[cluster]'` in a clone of agency-eval."
        ) from None
    return ClusterExecutor(cluster, parallel, calls)


def _finished(run: Run, retry_failed: bool) -> dict[TrialKey, Trial]:
    finished = {}
    for input_id, stored in run.inputs.items():
        for number in (*stored.trials, *run.follow_ups(input_id)):
            trial = run.trial(input_id, number).summed_up(stored.input)
            if trial.status == "ok" or (trial.status == "failed" and not retry_failed):
                finished[input_id, number] = trial
    return finished
