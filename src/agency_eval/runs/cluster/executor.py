"""The caller's side of a cluster run."""

import asyncio
import contextlib
import importlib.metadata
import os
import shutil
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import distributed
import msgspec

from agency_eval.agents.protocol import TrialUnfinished
from agency_eval.core import json_text
from agency_eval.core.errors import AgencyEvalError, InputError, UnfinishedError
from agency_eval.core.files import write_json
from agency_eval.core.messages import one_line
from agency_eval.gateway.tickets import Sharing
from agency_eval.runs import layout
from agency_eval.runs.cluster import remote
from agency_eval.runs.cluster.bundles import pack_folder, pack_version, unpack
from agency_eval.runs.cluster.gateways import GatewayTerms
from agency_eval.runs.execution.executor import AskUserAsync
from agency_eval.runs.execution.messages import AskingUser, TrialSpec
from agency_eval.runs.execution.model_calls import ModelCalls
from agency_eval.runs.execution.pool import PoolPlan
from agency_eval.runs.trial import Trial, crashed
from agency_eval.runs.writing import clear_trial, finish_trial

_PACKAGE = "agency-eval"
_CONNECT_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 120


class ClusterExecutor:
    def __init__(self, address: str, parallel: int | None, calls: ModelCalls) -> None:
        self._calls = calls
        self._workers: dict[str, int] = {}
        self._address = address
        self._parallel = parallel
        self._name = f"agency-eval-{os.urandom(8).hex()}"
        self._client: Any = None
        self._counted_at, self._had_workers_at = 0.0, time.monotonic()
        self._checked: set[str] = set()
        self._is_placed = False

    async def start(self, plan: PoolPlan) -> list[str]:
        packed = pack_version(plan.version) if plan.version else None
        plugin = remote.AgentPlugin(plan, packed, self._calls.setup)
        self._is_placed = bool(plan.version) and self._calls.versions_together > 1
        try:
            self._client = await distributed.Client(
                self._address, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"--cluster {self._address}: no Dask scheduler answers ({one_line(str(error))}). "
                "Check the address, and that `dask scheduler` is running."
            ) from None
        try:
            await self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"{self._address} has no workers. Start some with `dask worker {self._address}`."
            ) from None
        await self.capacity()
        try:
            version = await self._client.run_on_scheduler(importlib.metadata.version, _PACKAGE)
        except ImportError as error:
            version = error
        _require_our_version("the scheduler", version)
        await self._client.register_plugin(
            remote.CleanUp(self._name, self._client.id), name=self._name
        )
        await self._client.register_plugin(plugin, name=self._name)
        sources: list[str] = []
        for worker, start in [
            (worker, self._submit(remote.start_agent, workers=[worker], allow_other_workers=True))
            for worker in self._checked
        ]:
            try:
                sources = await start
            except InputError as error:
                raise InputError(f"on the worker {worker}: {error}") from None
        return list(filter(os.path.isfile, sources))

    async def capacity(self) -> int:
        now = time.monotonic()
        if now - self._counted_at > 1:
            try:
                threads: dict[str, int] = await self._client.nthreads()
                if joined := list(threads.keys() - self._checked):
                    await self._check_workers(joined)
            except (OSError, AttributeError) as error:  # Dask drops its connection once closed.
                raise self._lost(error) from None
            self._workers, self._counted_at = threads, now
            if threads:
                self._had_workers_at = now
            elif now - self._had_workers_at > _SECONDS_WITHOUT_WORKERS:
                raise self._lost("it has no workers left")
        # Trials that share a worker may wait there, and no other worker should then be idle.
        together = self._calls.versions_together if self._is_placed else 1
        return self._parallel or max(1, together * sum(self._workers.values()))

    async def run(self, spec: TrialSpec, ask_user: AskUserAsync) -> Trial:
        needed = {
            *filter(None, [spec.files]),
            *(each.folder for each in spec.hidden_tests.values()),
        }
        folders = {path: await asyncio.to_thread(pack_folder, Path(path)) for path in needed}
        trial: Trial
        sent = msgspec.structs.replace(spec, input_folder=Path(spec.input_folder).name)
        try:
            async with self._playing_the_user(sent, ask_user):
                trial, bundle = await self._run_remotely(
                    sent, folders, self._calls.sharing_for(spec)
                )
        except TrialUnfinished:
            raise
        except distributed.KilledWorker:
            trial, bundle = crashed(remote.LOST), None
        except AgencyEvalError as error:
            raise UnfinishedError(f"on a worker: {error}") from None
        except (Exception, distributed.client.FutureCancelledError) as error:
            raise self._lost(error) from None
        _store(spec, trial, bundle)
        return trial

    async def _run_remotely(
        self, spec: TrialSpec, folders: dict[str, bytes], sharing: Sharing | None
    ) -> Any:
        """Run a trial on the worker that has the other versions', or on another if that goes."""
        while True:
            terms = GatewayTerms.of(sharing, *self._calls.allowance())
            if not (sharing and self._is_placed and self._workers):
                return await self._submit(remote.run_on_worker, spec, folders, terms)
            with self._calls.placement.placed(sharing.key, self._workers) as worker:
                task = self._submit(remote.run_on_worker, spec, folders, terms, workers=[worker])
                while worker in self._workers:
                    with contextlib.suppress(TimeoutError):
                        return await task.result(timeout=1)
                    await self.capacity()
                await task.cancel()

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            # The scheduler's plugin does the same, but only after we have gone.
            with contextlib.suppress(Exception):
                await asyncio.wait_for(client.run_on_scheduler(remote.remove_run, self._name), 1.5)
            await client.close()

    @contextlib.asynccontextmanager
    async def _playing_the_user(
        self, spec: TrialSpec, ask_user: AskUserAsync
    ) -> AsyncIterator[None]:
        """Answer a worker's requests for the user's messages, so that keys and budget stay here."""
        if not spec.input.user:
            yield
            return
        asks, answers = [
            await distributed.Queue(name, self._client) for name in remote.queues(self._name, spec)
        ]

        async def answer_all() -> None:
            while True:
                mark, text = await asks.get()
                message = await ask_user(json_text.decode_as(text, AskingUser).messages)
                await answers.put([mark, json_text.encode(message).decode()])

        answering = asyncio.create_task(answer_all())
        try:
            yield
        finally:
            answering.cancel()

    def _submit(self, function: Any, *args: Any, **options: Any) -> Any:
        return self._client.submit(function, self._name, *args, pure=False, **options)

    async def _check_workers(self, workers: list[str]) -> None:
        versions = await self._client.run(
            importlib.metadata.version, _PACKAGE, workers=workers, on_error="return"
        )
        for worker, version in versions.items():
            if not isinstance(version, OSError):  # That one has just left.
                _require_our_version(f"the worker {worker}", version)
                self._checked.add(worker)

    def _lost(self, cause: object) -> UnfinishedError:
        return UnfinishedError(
            f"the cluster at {self._address} failed: {one_line(str(cause), 200)}."
        )


def _require_our_version(machine: str, version: object) -> None:
    ours = importlib.metadata.version(_PACKAGE)
    if version != ours:
        has = f"has {_PACKAGE} {version}" if isinstance(version, str) else f"lacks {_PACKAGE}"
        raise InputError(
            f"{machine} {has}. Install version {ours} there, with the `cluster` extra."
        )


def _store(spec: TrialSpec, trial: Trial, bundle: bytes | None) -> None:
    """Put a worker's files in the run, so that a kill leaves the trial whole or unfinished."""
    input_folder = Path(spec.input_folder)
    arriving = input_folder.parent.parent / ".arriving"
    names = [layout.workdir(spec.number), layout.trial_folder(spec.number)]
    shutil.rmtree(arriving, ignore_errors=True)
    for name in names:
        (arriving / name).mkdir(parents=True, exist_ok=True)
    if bundle is None:
        finish_trial(arriving, spec.number, None, trial.error)
    else:
        unpack(bundle, arriving)
    clear_trial(input_folder, spec.number)
    spec.folder.parent.mkdir(parents=True, exist_ok=True)
    write_json(input_folder / layout.INPUT, spec.input)
    for name in names if spec.number == 1 else names[1:]:
        shutil.rmtree(input_folder / name, ignore_errors=True)
        (arriving / name).rename(input_folder / name)
    shutil.rmtree(arriving)
