"""`agency eval run`."""

import contextlib
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Unpack

import msgspec

from agency_eval.agents.simulated_user import SimulatedUser
from agency_eval.core.columns import ColumnOptions
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.settings import Settings, load_settings
from agency_eval.core.sync import blocking, task_group
from agency_eval.models.budget import Budget
from agency_eval.models.protocol import Model
from agency_eval.runs import layout
from agency_eval.runs.layout import RunSummary
from agency_eval.runs.places import Places
from agency_eval.runs.plan import Invocation, Plan, new_plan, resumed_plan
from agency_eval.runs.runner import Runner, advising_to_resume, unfinished_error
from agency_eval.runs.writing import Ending
from agency_eval.suites.inputs import Input


class RunOptions(ColumnOptions, total=False):
    """The keywords that say what a run is, each named as its flag."""

    agent_cmd: str | None
    agent_stdin: Literal["task", "messages"] | None
    agent_url: str | None
    agent_body: str | None
    agent_output: str | None
    agent_headers: Sequence[str]
    params: Mapping[str, Any] | None
    goal: str | None
    only: Sequence[str]
    limit: int | None
    trials: int | None
    timeout: float | None
    cwd: StrPath | None
    link: Sequence[str]
    no_grade: bool
    fresh_imports: bool
    shared_imports: bool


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
    run_id: str | None = None,
    runs_dir: StrPath = layout.RUNS,
    parallel: int | None = None,
    continue_on_error: bool = True,
    resume: bool = False,
    retry_failed: bool = False,
    cluster: str | None = None,
    user_model: str | Model | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    on_progress: Callable[[RunProgress], None] | None = None,
    **options: Unpack[RunOptions],
) -> RunSummary:
    """Run an agent over a suite, with each trial kept apart from the project and from the others.

    Args:
        agent: A Python agent, as `FILE[:FUNCTION]`. Or pass `agent_cmd` or `agent_url`.
        inputs: The suite. Or pass `goal`, for one input.
        run_id: The run's name within `runs_dir`. The default is the date and time.
        runs_dir: Where runs are kept.
        parallel: How many trials run at a time.
        continue_on_error: Whether to start more trials after one has failed.
        resume: Whether to run only what the run `run_id` has not finished.
        retry_failed: Whether to resume, and also run the failed trials again.
        cluster: The address of a Dask scheduler, on whose workers the trials run.
        user_model: The model that plays an input's `user`. The default is the judge.
        max_calls, max_cost: The budget of that model.
        on_progress: Called whenever a trial starts or ends.
        options: The other flags, such as `trials`, `params`, `only` and `timeout`.

    Example:
        run("agent.py", "suite.yaml", run_id="new", trials=3, params={"model": "small"})
    """
    asked = invocation(agent, inputs, user_model, options)
    plan = (resumed_plan if resume or retry_failed else new_plan)(asked, runs_dir, run_id)
    if pairing := plan.config.pairing:
        raise InputError(
            f"{plan.root}: is a side of a comparison. Use `compare --resume {pairing.id}`."
        )
    plan.config.continue_on_error = continue_on_error
    user = None
    if any(item.user for item in plan.config.inputs):
        settings = load_settings({"max_calls": max_calls, "max_cost": max_cost})
        user = simulated_user(user_model or plan.asked.user_model, settings)
    runner = Runner(plan, parallel, cluster, user)
    async with (
        user.session if user else contextlib.nullcontext(),
        runner.opened(retry_failed=retry_failed),
    ):
        with advising_to_resume(plan.config.run_id):
            await _run_all(runner, plan, on_progress or (lambda _: None))
            if runner.unfinished:
                raise unfinished_error(runner.unfinished)
    return runner.summary


run = blocking(run_async)


def invocation(
    agent: StrPath | None, inputs: StrPath | None, user_model: object, options: RunOptions
) -> Invocation:
    """Gather the keywords that say what a run is, and check their types."""
    given: dict[str, Any] = {"agent": agent, "inputs": inputs, **options}
    given["user_model"] = user_model if isinstance(user_model, str) else None
    fields = {field.name: field for field in msgspec.structs.fields(Invocation)}
    checked = {}
    for name, value in given.items():
        if name not in fields:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, str) and name in ("only", "link", "agent_headers"):
            value = [value]
        try:
            if value is not None:
                checked[name] = msgspec.convert(msgspec.to_builtins(value), fields[name].type)
        except (TypeError, msgspec.ValidationError) as error:
            raise InputError(f"{name} is not allowed: {error}. Fix that value.") from None
    return Invocation(**checked)


def simulated_user(
    model: str | Model | None, settings: Settings, budget: Budget | None = None
) -> SimulatedUser:
    """Make the user that `model` plays, or else the judge."""
    from agency_eval.models.selection import select_model
    from agency_eval.models.session import Session

    if model is None:
        model = select_model(settings.judge, settings.judge_options)
    elif isinstance(model, str):
        model = select_model(model, {})
    return SimulatedUser(Session(model, settings, budget, role="Simulated user"))


async def _run_all(runner: Runner, plan: Plan, report: Callable[[RunProgress], None]) -> None:
    config, places = plan.config, Places(runner.executor.capacity)
    numbers = range(1, (config.trials or 1) + 1)
    progress = RunProgress(len(config.inputs) * len(numbers))
    earlier = set(runner.endings)
    for ending in runner.endings.values():
        progress.count(ending)
    failed_before = progress.failed

    async def run_one(item: Input, number: int) -> None:
        if (ended := await runner.run_trial(item, number)) and (item.id, number) not in earlier:
            progress.count(ended)
        progress.running -= 1
        report(progress)
        places.release()

    async with task_group() as group:
        # Every first trial comes first, so that a run that is cut short covers the suite.
        for number, item in itertools.product(numbers, config.inputs):
            # A kill may have come between a trial and the checks on its files.
            checks_files = any(check.command or check.file_contains for check in item.checks)
            if (item.id, number) in earlier and not checks_files:
                continue
            await places.take()
            if progress.failed > failed_before and not config.continue_on_error:
                break
            progress.running += 1
            group.create_task(run_one(item, number))
            report(progress)
