"""Where inputs run: the interface, and this machine."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from agency_eval.runs.agents import Agent
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.execution.pool import Pool
from agency_eval.runs.writing import Ending


class Executor(Protocol):
    async def start(self) -> None:
        """Raises InputError if no input could run."""

    async def capacity(self) -> int:
        """How many inputs to have running now."""

    async def run(self, spec: TrialSpec) -> Ending:
        """Leaves the input's finished files in `spec.folder`."""

    async def close(self) -> None:
        """Ends whatever is still running."""


class LocalExecutor:
    def __init__(self, agent: Agent, parallel: int) -> None:
        self._pool = Pool(agent)
        self._parallel = parallel
        self._threads = ThreadPoolExecutor(parallel)

    async def start(self) -> None:
        await asyncio.wrap_future(self._threads.submit(self._pool.start))

    async def capacity(self) -> int:
        return self._parallel

    async def run(self, spec: TrialSpec) -> Ending:
        return await asyncio.wrap_future(self._threads.submit(self._pool.run, spec))

    async def close(self) -> None:
        self._pool.close()
        self._threads.shutdown(cancel_futures=True)
