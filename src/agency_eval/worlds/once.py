"""Using a world once, from a process that has threads and so can't enter one itself."""

import os
import socket
import subprocess
import sys

import msgspec

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.worlds.launcher import Finished, Launcher
from agency_eval.worlds.opening import open_world, prepare_process
from agency_eval.worlds.supervisor import Abandoned, Supervisor
from agency_eval.worlds.version import Version


class Laid(msgspec.Struct):
    """Files to copy into the working folder."""

    folder: str
    names: list[str]
    follow_links: bool


class Task(msgspec.Struct, kw_only=True):
    """What to do in a new world."""

    version: Version
    name: str
    workdir: str
    files: str | None = None
    """A layer with an input's own files, to work in instead."""
    removed: list[str] = []
    laid: list[Laid] = []
    command: str | None = None
    """Without one, the world is only made."""
    timeout: float = 0
    keeps_writes: bool = False
    secrets: set[str] = set()


class Done(msgspec.Struct):
    finished: Finished = msgspec.field(default_factory=lambda: Finished(0))
    version: Version | None = None
    """The version that starts from what the command wrote, if that was asked for."""
    error: str | None = None
    """Why the world could not be made."""


class Errand:
    """A process that carries out one task. It ends all that it started when we hang up or die."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = start_helper(__name__, theirs)

    def wait(self) -> Done:
        try:
            self._channel.sendall(json_text.encode(self._task) + b"\n")
            with self._channel.makefile("rb") as lines:
                reply = lines.readline()
        except OSError:
            reply = b""
        finally:
            self.stop()
        return json_text.decode_as(reply, Done) if reply else Done(error="it was stopped")

    def stop(self) -> None:
        """End the task. Any thread may call this."""
        try:
            self._channel.shutdown(socket.SHUT_RDWR)
        except OSError:
            return
        finally:
            self._process.wait()
            self._channel.close()


def start_helper(
    module: str, channel: socket.socket, variables: dict[str, str] | None = None
) -> subprocess.Popen[bytes]:
    """Start a module of ours as a process that outlives Ctrl-C, and is given one socket."""
    return subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", module, str(channel.fileno())],
        pass_fds=[channel.fileno()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=variables,
        start_new_session=True,
    )


def _carry_out(task: Task, lifeline: int) -> Done:
    from agency_eval.core.secrets import remember_secrets

    remember_secrets(task.secrets)
    prepare_process(task.version)
    world = open_world(task.version, task.name)
    world.reset(task.workdir, task.files)
    if task.command is None:
        return Done()
    area, workdir = world.work
    for name in task.removed:
        world.make_room(area, os.path.normpath(f"{workdir}/{name}"))
    for each in task.laid:
        world.lay(each.folder, each.names, follow_links=each.follow_links)
    supervisor = Supervisor(lifeline)
    try:
        finished = Launcher(world, supervisor).run(task.command, task.timeout)
    finally:
        supervisor.end_all()
    if path := world.escape(finished.problem or ""):
        return Done(error=f"it used the real {path}, which a copied world is fenced off from.")
    return Done(finished, world.keep() if task.keeps_writes else None)


def _main(channel: socket.socket) -> None:
    channel.set_inheritable(False)
    with channel.makefile("rb") as lines:
        task = json_text.decode_as(lines.readline(), Task)
    try:
        done = _carry_out(task, channel.fileno())
    except (OSError, InputError) as error:
        done = Done(error=str(error))
    except Abandoned:
        return
    channel.sendall(json_text.encode(done) + b"\n")


if __name__ == "__main__":
    _main(socket.socket(fileno=int(sys.argv[1])))
