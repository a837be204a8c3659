"""`agency eval run`."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_json
from agency_eval.core.messages import notice
from agency_eval.core.sync import blocking, cancel_all
from agency_eval.runs import layout
from agency_eval.runs.execution.executor import Executor, LocalExecutor
from agency_eval.runs.execution.job import Job
from agency_eval.runs.inputs import FolderNames, Input
from agency_eval.runs.layout import RunSummary
from agency_eval.runs.plan import Invocation, Plan, new_plan, resumed_plan
from agency_eval.runs.reading import Run
from agency_eval.runs.writing import Outcome, outcome_of, staged_run, write_summary


class RunProgress(msgspec.Struct):
    total: int
    done: int = 0
    failed: int = 0
    running: int = 0
    cost_usd: float = 0

    def count(self, outcome: Outcome) -> None:
        self.done += 1
        self.failed += outcome.error is not None
        self.cost_usd += outcome.cost_usd


async def run_async(
    agent: StrPath | None = None,
    inputs: StrPath | None = None,
    *,
    agent_cmd: str | None = None,
    goal: str | None = None,
    run_id: str | None = None,
    runs_dir: StrPath = "runs",
    parallel: int | None = None,
    timeout: float | None = None,
    cwd: StrPath | None = None,
    continue_on_error: bool = True,
    no_grade: bool = False,
    fresh_imports: bool = False,
    resume: bool = False,
    retry_failed: bool = False,
    cluster: str | None = None,
    on_progress: Callable[[RunProgress], None] | None = None,
) -> RunSummary:
    """Run an agent over a suite, each input in a process of its own, into `runs_dir/run_id`."""
    if parallel is not None and parallel < 1:
        raise InputError("--parallel must be at least 1.")
    agent, inputs, cwd = (
        None if path is None else os.fspath(path) for path in (agent, inputs, cwd)
    )
    asked = Invocation(agent, agent_cmd, inputs, goal, cwd, timeout, no_grade, fresh_imports)
    resume = resume or retry_failed
    plan = (resumed_plan if resume else new_plan)(asked, runs_dir, run_id)
    async with contextlib.AsyncExitStack() as stack:
        executor = _executor(plan, parallel, cluster)
        stack.push_async_callback(executor.close)
        await executor.start()
        if not resume:
            plan.config.continue_on_error = continue_on_error
            with staged_run(plan.root) as staging:
                write_json(staging / layout.CONFIG, plan.config)
        stack.enter_context(_only_writer(plan.root))
        runner = _Runner(plan, _finished(plan.root, retry_failed) if resume else {})
        try:
            await runner.run(executor, continue_on_error, on_progress)
        except asyncio.CancelledError:
            notice(f"What was finished is saved. Go on with --resume {plan.config.run_id}")
            raise
        finally:
            await executor.close()
            summary = write_summary(plan.root, plan.config, runner.folders, runner.outcomes)
    return msgspec.structs.replace(summary, run_dir=str(plan.root))


run = blocking(run_async)


def _executor(plan: Plan, parallel: int | None, cluster: str | None) -> Executor:
    if cluster is None:
        return LocalExecutor(plan.agent, parallel or 1)
    try:
        from agency_eval.runs.cluster.executor import ClusterExecutor
    except ImportError:
        raise InputError(
            "--cluster needs Dask. Run `pip install '.[cluster]'` in a clone of agency-eval."
        ) from None
    return ClusterExecutor(cluster, plan, parallel)


class _Runner:
    def __init__(self, plan: Plan, outcomes: dict[str, Outcome]) -> None:
        self._plan = plan
        self.folders = FolderNames(item.id for item in plan.config.inputs).by_id
        self.outcomes = outcomes
        self._progress = RunProgress(len(self.folders))
        for outcome in outcomes.values():
            self._progress.count(outcome)

    async def run(
        self,
        executor: Executor,
        continue_on_error: bool,
        on_progress: Callable[[RunProgress], None] | None,
    ) -> None:
        # From here until the summary is written again, the inputs' own files are the truth.
        (self._plan.root / layout.SUMMARY).unlink(missing_ok=True)
        waiting = [
            item for item in reversed(self._plan.config.inputs) if item.id not in self.outcomes
        ]
        running: dict[asyncio.Task[Outcome], str] = {}
        try:
            while waiting or running:
                capacity = await executor.capacity()
                while waiting and len(running) < capacity:
                    item = waiting.pop()
                    running[asyncio.create_task(executor.run(self._job(item)))] = item.id
                self._progress.running = len(running)
                if on_progress:
                    on_progress(self._progress)
                # The timeout lets a cluster's capacity grow while every input is still running.
                done, _ = await asyncio.wait(
                    running, timeout=1, return_when=asyncio.FIRST_COMPLETED
                )
                for task in done:
                    outcome = self.outcomes[running[task]] = task.result()
                    del running[task]
                    self._progress.count(outcome)
                    if outcome.error is not None and not continue_on_error:
                        waiting.clear()
        finally:
            await cancel_all(running)

    def _job(self, item: Input) -> Job:
        return Job(
            folder=os.path.abspath(self._plan.root / layout.INPUTS / self.folders[item.id]),
            input_json=json_text.encode(item, indent=2).decode(),
            task=item.task,
            files=item.files,
            timeout=item.timeout_sec or self._plan.timeout,
            shared_cwd=self._plan.shared_cwd,
        )


def _finished(root: Path, retry_failed: bool) -> dict[str, Outcome]:
    stored = Run(root)
    keep = ("ok",) if retry_failed else ("ok", "failed")
    attempts = ((input_id, stored.attempt(input_id)) for input_id in stored.inputs)
    return {
        input_id: outcome_of(attempt.record, attempt.error)
        for input_id, attempt in attempts
        if attempt.status in keep
    }


@contextlib.contextmanager
def _only_writer(root: Path) -> Iterator[None]:
    import fcntl

    with (root / layout.CONFIG).open("r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{root}: another job is running it. Wait for that one, or stop it."
            ) from None
        yield
