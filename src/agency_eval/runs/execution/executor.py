"""Where trials run: the interface, and this machine."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Protocol

from agency_eval.agents.conversation import UserMessage
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.execution.pool import Pool, make_pool
from agency_eval.runs.plan import Plan
from agency_eval.runs.trial import Trial

AskUserAsync = Callable[[list[dict[str, Any]]], Coroutine[Any, Any, UserMessage]]


class Executor(Protocol):
    async def start(self, scratch: Path, snapshot: Path | None) -> list[str]:
        """Get the agent ready, and list the user's files that it loaded. Raises InputError."""

    async def capacity(self) -> int:
        """Say how many trials to have running now."""

    async def run(self, spec: TrialSpec, ask_user: AskUserAsync) -> Trial:
        """Run one trial, and leave its files in the run, and return it summed up."""

    async def close(self) -> None:
        """End whatever is still running."""


class LocalExecutor:
    """Runs trials on this machine, with a thread to wait for each."""

    def __init__(self, plan: Plan, parallel: int) -> None:
        self._plan, self._parallel = plan, parallel
        self._threads = concurrent.futures.ThreadPoolExecutor(parallel)
        self._stack = contextlib.ExitStack()
        self._asking: set[concurrent.futures.Future[UserMessage]] = set()
        self._pool: Pool

    async def start(self, scratch: Path, snapshot: Path | None) -> list[str]:
        self._pool = make_pool(self._plan.agent, scratch, snapshot, self._plan.workdir)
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

        trial = self._threads.submit(self._pool.run, spec, ask_from_thread)
        return await asyncio.wrap_future(trial)

    async def close(self) -> None:
        for asked in list(self._asking):
            asked.cancel()
        self._stack.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
