"""A real Dask scheduler and worker processes on loopback, each in a folder of its own."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.files import wait_until


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self.workers = []
        note = self.folder / "scheduler.json"
        flags = (
            "--port",
            "0",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            note,
        )
        self.scheduler = psutil.Process(
            self._start("scheduler", self.folder / "scheduler", flags, {}).pid
        )
        wait_until(lambda: note.exists() and note.read_text().endswith("}"))
        self.address = json.loads(note.read_text())["address"]

    def add_workers(self, count, **env):
        for _ in range(count):
            home = self.folder / f"worker{len(self.workers)}"
            flags = (
                self.address,
                "--nthreads",
                "1",
                "--no-nanny",
                "--no-dashboard",
                "--local-directory",
                home,
            )
            self.workers.append(self._start("worker", home, flags, env))
        logs = [self.folder / f"worker{n}" / "log" for n in range(len(self.workers))]
        wait_until(lambda: all("Registered to" in log.read_text() for log in logs))

    def _start(self, role, home, flags, env):
        home.mkdir(parents=True)
        process = subprocess.Popen(
            [
                sys.executable,
                "-m",
                f"distributed.cli.dask_{role}",
                "--host",
                "127.0.0.1",
                *map(str, flags),
            ],
            cwd=home,
            env=os.environ | env,
            stderr=self.enter_context((home / "log").open("w")),
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process
