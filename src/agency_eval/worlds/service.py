"""A version's service, which `--serve` starts in a world and which lasts for the job."""

import contextlib
import os
import select
import socket
import time
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.worlds.launcher import Launcher
from agency_eval.worlds.supervisor import Abandoned, Supervisor
from agency_eval.worlds.world import World

PORT = "{port}"
_START_SECONDS, _FOR_THE_WHOLE_JOB = 120, 1e7


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port


def start_service(
    world: World,
    command: str,
    variables: dict[str, str],
    address: tuple[str, int],
    control: socket.socket,
) -> int:
    """Start a service, and wait until it answers. Raises InputError if it never does.

    Returns a descriptor. Once every process that has it has closed it or died, the service is
    ended, with all that it started.
    """
    port = str(address[1])
    lifeline, held = os.pipe()
    if os.fork() == 0:
        try:
            control.close()
            os.close(held)
            _watch_over(world, command.replace(PORT, port), variables | {"PORT": port}, lifeline)
        finally:
            os._exit(0)
    os.close(lifeline)
    try:
        _wait_for_answer(world, address, control)
    except BaseException:
        os.close(held)
        raise
    return held


def _wait_for_answer(world: World, address: tuple[str, int], control: socket.socket) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not _answers(address):
        if problem := service_problem(world):
            raise InputError(f"--serve: the service {problem}")
        if time.monotonic() > deadline:
            raise InputError(
                f"--serve: nothing answered on port {address[1]} within {_START_SECONDS} s. Have "
                f"the command listen on {PORT}, or on $PORT."
            )
        if select.select([control], [], [], 0.03)[0]:
            raise Abandoned


def service_problem(world: World) -> str | None:
    """Say how the world's service ended, if it has failed."""
    with contextlib.suppress(FileNotFoundError):
        return _note(world).read_text(encoding="utf-8") or None
    return None


def _watch_over(world: World, command: str, variables: dict[str, str], lifeline: int) -> None:
    supervisor = Supervisor(lifeline)
    try:
        finished = Launcher(world, supervisor, variables).run(command, _FOR_THE_WHOLE_JOB)
        _note(world).write_text(finished.problem or "", encoding="utf-8", errors="replace")
        os.read(lifeline, 1)  # A command that succeeded may have left the service running.
    except Abandoned:
        pass
    finally:
        supervisor.end_all()


def _note(world: World) -> Path:
    return Path(world.folder, "service-problem.txt")


def _answers(address: tuple[str, int]) -> bool:
    try:
        socket.create_connection(address, timeout=1).close()
    except OSError:
        return False
    return True
