"""Turning a function that makes a job into a command, which carries it out and saves its result."""

import asyncio
import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, ParamSpec

from agency_eval.core.errors import InputError
from agency_eval.core.files import write_json
from agency_eval.core.messages import notice
from agency_eval.core.sync import blocking
from agency_eval.engine.jobs import Job, R
from agency_eval.engine.scheduler import Scheduler
from agency_eval.models.protocol import Usage

P = ParamSpec("P")

_planners: dict[object, Callable[..., Job[Any]]] = {}


def command(plan: Callable[P, Job[R]]) -> Callable[P, R]:
    """Turn a function that makes a job into one that carries it out, and returns its result."""

    @functools.wraps(plan)
    def plan_and_carry_out(*args: P.args, **kwargs: P.kwargs) -> R:
        return carry_out(plan(*args, **kwargs))

    _register(plan_and_carry_out, plan)
    return plan_and_carry_out


def async_twin(blocking_command: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    """Make `name_async` from the command `name`."""
    plan = plan_of(blocking_command)

    @functools.wraps(plan)
    async def plan_and_carry_out(*args: P.args, **kwargs: P.kwargs) -> R:
        job: Job[R] = await asyncio.to_thread(plan, *args, **kwargs)
        return await carry_out_async(job)

    plan_and_carry_out.__name__ = plan_and_carry_out.__qualname__ = f"{plan.__name__}_async"
    _register(plan_and_carry_out, plan)
    return plan_and_carry_out


def plan_of(any_command: Callable[P, Any]) -> Callable[P, Job[Any]]:
    """Return the function that makes a command's job."""
    if any_command not in _planners:
        raise InputError(f"{any_command!r} has no job. Pass `compare`, `judge` or the like itself.")
    return _planners[any_command]


async def carry_out_async(job: Job[R]) -> R:
    """Take a job's steps, and save its result. If it is interrupted, save what it has."""
    try:
        async with _sessions(job), job.opened():
            await Scheduler(job).run()
    except asyncio.CancelledError:
        job.stopped = "interrupted"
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


async def size_of_async(job: Job[Any]) -> Usage:
    """Add up what a job would spend."""
    async with _sessions(job):
        return await job.estimate()


carry_out = blocking(carry_out_async)
size_of = blocking(size_of_async)


@contextlib.asynccontextmanager
async def _sessions(job: Job[Any]) -> AsyncIterator[None]:
    async with contextlib.AsyncExitStack() as stack:
        for judge in job.judges:
            await stack.enter_async_context(judge.session)
        yield


def _register(function: Any, plan: Callable[..., Job[Any]]) -> None:
    """Remember a command's planner, and make `help` show its result in place of its job."""
    _planners[function] = plan
    signature = inspect.signature(plan)
    (result,) = signature.return_annotation.__args__
    function.__signature__ = signature.replace(return_annotation=result)
