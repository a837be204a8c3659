"""`agency eval run`."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_json
from agency_eval.core.messages import notice
from agency_eval.core.sync import blocking, task_group
from agency_eval.runs import layout
from agency_eval.runs.execution.executor import Executor, LocalExecutor
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.layout import RunSummary
from agency_eval.runs.plan import Invocation, Plan, new_plan, resumed_plan
from agency_eval.runs.reading import Run
from agency_eval.runs.writing import Ending, TrialKey, ending_of, staged_run, write_summary
from agency_eval.suites.inputs import FolderNames, Input


class RunProgress(msgspec.Struct):
    """How far a run has come, in trials."""

    total: int
    done: int = 0
    failed: int = 0
    running: int = 0
    cost_usd: float = 0

    def count(self, ending: Ending) -> None:
        self.done += 1
        self.failed += ending.has_failed
        self.cost_usd += ending.cost_usd or 0


async def run_async(
    agent: StrPath | None = None,
    inputs: StrPath | None = None,
    *,
    agent_cmd: str | None = None,
    goal: str | None = None,
    run_id: str | None = None,
    runs_dir: StrPath = "runs",
    trials: int | None = None,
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
    asked = Invocation(
        agent, agent_cmd, inputs, goal, cwd, timeout, no_grade, fresh_imports, trials
    )
    resume = resume or retry_failed
    plan = (resumed_plan if resume else new_plan)(asked, runs_dir, run_id)
    earlier = plan.config.provenance.get("parallel", [])
    if parallel is None and cluster is None:
        parallel = next((count for count in reversed(earlier) if isinstance(count, int)), 1)
    plan.config.provenance["parallel"] = list(dict.fromkeys([*earlier, parallel or "cluster"]))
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
        if resume:
            write_json(plan.root / layout.CONFIG, plan.config)
        try:
            await runner.run(executor, continue_on_error, on_progress)
        except asyncio.CancelledError:
            notice(f"What was finished is saved. Go on with --resume {plan.config.run_id}")
            raise
        finally:
            await executor.close()
            summary = write_summary(plan.root, plan.config, runner.folders, runner.endings)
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
    def __init__(self, plan: Plan, endings: dict[TrialKey, Ending]) -> None:
        self._plan = plan
        self.folders = FolderNames(item.id for item in plan.config.inputs).by_id
        self.endings = endings
        self._progress = RunProgress(len(self.folders) * (plan.config.trials or 1))
        self._has_room = asyncio.Event()
        for ending in endings.values():
            self._progress.count(ending)

    async def run(
        self,
        executor: Executor,
        continue_on_error: bool,
        on_progress: Callable[[RunProgress], None] | None,
    ) -> None:
        # From here until the summary is written again, the trials' own files are the truth.
        (self._plan.root / layout.SUMMARY).unlink(missing_ok=True)
        config, progress, failed_before = self._plan.config, self._progress, self._progress.failed
        report = on_progress or (lambda _: None)

        async def run_one(item: Input, number: int) -> None:
            ending = self.endings[item.id, number] = await executor.run(self._spec(item, number))
            progress.running -= 1
            progress.count(ending)
            report(progress)
            self._has_room.set()

        async with task_group() as group:
            # Every first trial comes first, so that a run that is cut short covers the suite.
            for number, item in itertools.product(
                range(1, (config.trials or 1) + 1), config.inputs
            ):
                if (item.id, number) in self.endings:
                    continue
                while progress.running >= await executor.capacity():
                    await self._wait_for_room()
                if progress.failed > failed_before and not continue_on_error:
                    break
                progress.running += 1
                group.create_task(run_one(item, number))
                report(progress)

    async def _wait_for_room(self) -> None:
        # The timeout lets a cluster's capacity grow while every trial is still running.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._has_room.wait()
        self._has_room.clear()

    def _spec(self, item: Input, number: int) -> TrialSpec:
        return TrialSpec(
            input_folder=os.path.abspath(self._plan.root / layout.INPUTS / self.folders[item.id]),
            input=item,
            number=number,
            files=item.files,
            timeout=item.timeout_sec or self._plan.timeout,
            shared_cwd=self._plan.shared_cwd,
        )


def _finished(root: Path, retry_failed: bool) -> dict[TrialKey, Ending]:
    run = Run(root)
    endings = {
        (input_id, trial.number): ending_of(trial, stored.input)
        for input_id, stored in run.inputs.items()
        for trial in run.trials(input_id)
        if trial.status != "missing"
    }
    return {key: end for key, end in endings.items() if not (retry_failed and end.has_failed)}


@contextlib.contextmanager
def _only_writer(root: Path) -> Iterator[None]:
    import fcntl

    descriptor = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(
            f"{root}: another job is running it. Wait for that one, or stop it."
        ) from None
    try:
        yield
    finally:
        os.close(descriptor)
