"""What runs on the workers and on the scheduler."""

import contextlib
import os
import tempfile
import threading
from pathlib import Path
from typing import Any

import distributed
import msgspec

from agency_eval.agents.conversation import AskUser, UserMessage
from agency_eval.core import json_text
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.runs import layout
from agency_eval.runs.cluster.bundles import PackedVersion, pack_folder, unpack, unpack_version
from agency_eval.runs.cluster.gateways import GatewayTerms, jobs_gateway
from agency_eval.runs.execution.messages import AskingUser, TrialSpec
from agency_eval.runs.execution.pool import PoolPlan
from agency_eval.runs.execution.through_gateway import GatewayPool, GatewaySetup
from agency_eval.runs.trial import Trial, crashed
from agency_eval.worlds.scratch import scratch_folder

MAX_STARTS = 2
LOST = f"its worker was lost {MAX_STARTS} times"


class AgentPlugin(distributed.WorkerPlugin):
    """The agent and its project. Dask gives this to each worker once, late joiners too."""

    def __init__(
        self, plan: PoolPlan, packed: PackedVersion | None, gateway: GatewaySetup | None
    ) -> None:
        self._plan, self._packed, self._gateway = plan, packed, gateway

    def setup(self, worker: distributed.Worker) -> None:
        self._stack, self._lock = contextlib.ExitStack(), threading.Lock()
        self.scratch = self._stack.enter_context(scratch_folder(within=worker.local_directory))
        self.is_closed = False
        self._sources: list[str] | None = None
        plan = self._plan
        if plan.version and self._packed:
            version = unpack_version(self._packed, plan.version, self.scratch)
            plan = msgspec.structs.replace(plan, version=version)
        self.shared = None
        if self._gateway and plan.version:
            self.shared = self._stack.enter_context(
                jobs_gateway(self._gateway, worker.local_directory)
            )
        self.pool = GatewayPool(plan, self.shared.gateway if self.shared else None)
        self._stack.callback(self.pool.close)

    def start(self) -> list[str]:
        """Start the pool on first use, in a task's thread, as importing would block the worker."""
        with self._lock:
            if self._sources is None:
                self._sources = self.pool.start()
            return self._sources

    def teardown(self, worker: distributed.Worker) -> None:
        self.is_closed = True
        self._stack.close()


class CleanUp(distributed.SchedulerPlugin):
    """Ends the run on every worker when its caller goes, even by `kill -9`."""

    def __init__(self, run_name: str, client_id: str) -> None:
        self._run_name = run_name
        self._client_id = client_id

    def remove_client(self, scheduler: distributed.Scheduler, client: str) -> None:
        if client == self._client_id:
            scheduler.loop.add_callback(remove_run, self._run_name, scheduler)


async def remove_run(run_name: str, dask_scheduler: Any) -> None:
    if dask_scheduler.plugins.pop(run_name, None) and run_name in dask_scheduler.worker_plugins:
        await dask_scheduler.unregister_worker_plugin(None, run_name)
    dask_scheduler.task_metadata.pop(run_name, None)
    queues = dask_scheduler.extensions["queues"]
    for name in [name for name in queues.queues if str(name).startswith(run_name)]:
        for table in (queues.queues, queues.client_refcount):
            table.pop(name, None)


def start_agent(run_name: str) -> list[str]:
    return _plugin(run_name).start()


def queues(run_name: str, spec: TrialSpec) -> list[str]:
    """Name the queue in which a trial asks for the user's messages, and the one that answers."""
    return [f"{run_name} {spec.input_folder} {spec.number} {way}" for way in ("asks", "answers")]


def _ask_the_caller(run_name: str, spec: TrialSpec) -> AskUser:
    def ask(messages: list[dict[str, Any]]) -> UserMessage:
        asks, answers = (distributed.Queue(name) for name in queues(run_name, spec))
        mark, plugin = os.urandom(8).hex(), _plugin(run_name)
        asks.put([mark, json_text.encode(AskingUser(messages)).decode()])
        while not plugin.is_closed:
            with contextlib.suppress(TimeoutError):
                answered, text = answers.get(timeout=1)
                if answered == mark:  # Another answer was for a worker that has been lost.
                    return json_text.decode_as(text, UserMessage)
        raise UnfinishedError("the run was stopped.")

    return ask


def run_on_worker(
    run_name: str, spec: TrialSpec, folders: dict[str, bytes], terms: GatewayTerms
) -> tuple[Trial, bytes | None]:
    """Run one trial, and return how it ended and its files. Its folder is only a name here.

    `folders` has its input's files and hidden tests, each by its path on the caller's machine.
    """
    # Dask restarts a lost task up to three times, by a setting that is the whole cluster's.
    client, counter = distributed.get_client(), [run_name, f"{spec.input_folder} {spec.number}"]
    starts = client.get_metadata(counter, 0)
    if starts >= MAX_STARTS:
        return crashed(LOST), None
    client.set_metadata(counter, starts + 1)

    plugin = _plugin(run_name)
    with tempfile.TemporaryDirectory(dir=plugin.scratch, ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, layout.INPUTS, spec.input_folder)
        moved = {path: f"{scratch}/sent-{number}" for number, path in enumerate(folders)}
        for path, bundle in folders.items():
            unpack(bundle, Path(moved[path]))
        hidden_tests = {
            name: msgspec.structs.replace(tests, folder=moved[tests.folder])
            for name, tests in spec.hidden_tests.items()
        }
        here = msgspec.structs.replace(
            spec,
            input_folder=str(folder),
            files=spec.files and moved[spec.files],
            hidden_tests=hidden_tests,
        )
        plugin.start()
        sharing = terms.sharing(Path(scratch), plugin.shared.folder) if plugin.shared else None
        trial = plugin.pool.run(here, _ask_the_caller(run_name, spec), sharing, terms.meter())
        client.set_metadata(counter, 0)  # It may be started again after an outage.
        try:
            return trial, pack_folder(folder, follow_links=False)
        except InputError:
            return crashed("it left more files than can travel back", trial.cost_usd), None


def _plugin(run_name: str) -> AgentPlugin:
    plugin = distributed.get_worker().plugins[run_name]
    assert isinstance(plugin, AgentPlugin)
    return plugin
