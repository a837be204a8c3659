"""Where trials run: the interface, and this machine."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from agency_eval.agents.conversation import UserMessage
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.execution.model_calls import ModelCalls
from agency_eval.runs.execution.pool import PoolPlan
from agency_eval.runs.execution.seeds import FORKED_SEEDS
from agency_eval.runs.execution.through_gateway import GatewayPool
from agency_eval.runs.trial import Trial

AskUserAsync = Callable[[list[dict[str, Any]]], Coroutine[Any, Any, UserMessage]]
_MOST_OPEN_FILES = 10_240  # macOS refuses more, though it says that there is no limit.


class Executor(Protocol):
    async def start(self, plan: PoolPlan) -> list[str]:
        """Get the agent ready, and list the user's files that it loaded. Raises InputError."""

    async def capacity(self) -> int:
        """Say how many trials to have running now."""

    async def run(self, spec: TrialSpec, ask_user: AskUserAsync) -> Trial:
        """Run one trial, and leave its files in the run, and return it summed up."""

    async def close(self) -> None:
        """End whatever is still running."""


class LocalExecutor:
    """Runs trials on this machine, with a thread to wait for each."""

    def __init__(self, parallel: int, calls: ModelCalls) -> None:
        self._parallel, self._calls = parallel, calls
        self._threads = concurrent.futures.ThreadPoolExecutor(parallel)
        self._stack = contextlib.ExitStack()
        self._asking: set[concurrent.futures.Future[UserMessage]] = set()
        self._pool: GatewayPool

    async def start(self, plan: PoolPlan) -> list[str]:
        _allow_open_files(self._parallel)
        self._pool = GatewayPool(plan, self._calls.gateway)
        self._stack.callback(self._pool.close)
        return await asyncio.wrap_future(self._threads.submit(self._pool.start))

    async def capacity(self) -> int:
        return self._parallel

    async def run(self, spec: TrialSpec, ask_user: AskUserAsync) -> Trial:
        loop = asyncio.get_running_loop()

        def ask_from_thread(messages: list[dict[str, Any]]) -> UserMessage:
            self._asking.add(asked := asyncio.run_coroutine_threadsafe(ask_user(messages), loop))
            try:
                return asked.result()
            finally:
                self._asking.discard(asked)

        sharing, meter = self._calls.sharing_for(spec), self._calls.meter
        trial = self._threads.submit(self._pool.run, spec, ask_from_thread, sharing, meter)
        return await asyncio.wrap_future(trial)

    async def close(self) -> None:
        for asked in list(self._asking):
            asked.cancel()
        self._stack.close()
        self._threads.shutdown(wait=False, cancel_futures=True)


def _allow_open_files(parallel: int) -> None:
    """Raise the limit on open files if these trials could reach it. On macOS it starts at 256."""
    import resource

    wanted = 256 + 4 * FORKED_SEEDS * parallel
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    if soft != resource.RLIM_INFINITY and soft < min(wanted, most):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, most), hard))
