"""What runs on the workers and on the scheduler."""

import os
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

import distributed
import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.folders import all_files
from agency_eval.runs import layout
from agency_eval.runs.agents import Agent
from agency_eval.runs.cluster.bundles import may_travel, pack, unpack
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.execution.pool import Pool
from agency_eval.runs.writing import Ending

MAX_STARTS = 2
LOST = f"its worker was lost {MAX_STARTS} times"


class AgentPlugin(distributed.WorkerPlugin):
    """Dask gives this to each worker once, late joiners too. The agent's paths are relative."""

    def __init__(self, agent: Agent, bundle: bytes) -> None:
        self._agent = agent
        self._bundle = bundle

    def setup(self, worker: distributed.Worker) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="agency-eval-", dir=worker.local_directory))
        root = self.scratch / "agent"
        unpack(self._bundle, root)
        folder, start = (
            os.path.normpath(root / path) for path in (self._agent.folder, self._agent.start_folder)
        )
        self._pool = Pool(msgspec.structs.replace(self._agent, folder=folder, start_folder=start))
        self._lock = threading.Lock()
        self._is_started = False

    def pool(self) -> Pool:
        """Started on first use, in a task's thread, since importing would block the worker."""
        with self._lock:
            if not self._is_started:
                self._pool.start()
                self._is_started = True
        return self._pool

    def teardown(self, worker: distributed.Worker) -> None:
        self._pool.close()
        shutil.rmtree(self.scratch, ignore_errors=True)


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
    dask_scheduler._task_metadata.pop(run_name, None)


def start_agent(run_name: str) -> None:
    _plugin(run_name).pool()


def run_on_worker(
    run_name: str, spec: TrialSpec, files: bytes | None
) -> tuple[Ending, bytes | None]:
    """Run one trial, and return how it ended and its files. Its folder is only a name here."""
    # Dask restarts a lost task up to three times, by a setting that is the whole cluster's.
    client, counter = distributed.get_client(), [run_name, f"{spec.input_folder} {spec.number}"]
    starts = client.get_metadata(counter, 0)
    if starts >= MAX_STARTS:
        return Ending(LOST), None
    client.set_metadata(counter, starts + 1)

    plugin = _plugin(run_name)
    with tempfile.TemporaryDirectory(dir=plugin.scratch, ignore_cleanup_errors=True) as scratch:
        folder, seed = Path(scratch, layout.INPUTS, spec.input_folder), Path(scratch, "files")
        if files is not None:
            unpack(files, seed)
        here = msgspec.structs.replace(
            spec, input_folder=str(folder), files=None if files is None else str(seed)
        )
        ending = plugin.pool().run(here)
        try:
            return ending, pack(
                folder,
                (
                    name
                    for name in all_files(folder, follow_links=False)
                    if may_travel(folder, name)
                ),
            )
        except InputError:
            return Ending("it left more files than can travel back", ending.cost_usd), None


def _plugin(run_name: str) -> AgentPlugin:
    plugin = distributed.get_worker().plugins[run_name]
    assert isinstance(plugin, AgentPlugin)
    return plugin
