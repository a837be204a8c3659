"""The process that gets the agent ready, and forks a slot for each trial that runs at a time."""

import contextlib
import gc
import os
import signal
import socket
import sys
from typing import Any
from urllib.parse import urlsplit

import msgspec

from agency_eval.agents.conversation import UserMessage
from agency_eval.agents.protocol import Agent, Surroundings, TrialUnfinished
from agency_eval.agents.url import UrlAgent
from agency_eval.core import json_text
from agency_eval.core.errors import AgencyEvalError, InputError
from agency_eval.core.secrets import (
    known_secrets,
    remember_secrets,
    removable_secrets,
    secret_remover,
    without_secrets,
)
from agency_eval.runs.execution.faults import advice_for, world_fault
from agency_eval.runs.execution.messages import (
    AskingUser,
    Finished,
    HostSetup,
    Problem,
    Ready,
    TrialSpec,
)
from agency_eval.runs.execution.stage import Stage
from agency_eval.runs.execution.trial import run_trial
from agency_eval.worlds.launcher import Launcher
from agency_eval.worlds.opening import open_world, prepare_process
from agency_eval.worlds.paths import is_within
from agency_eval.worlds.service import PORT, free_port, start_service
from agency_eval.worlds.supervisor import Abandoned, Supervisor
from agency_eval.worlds.world import World


class _Host:
    def __init__(self, setup: HostSetup, control: socket.socket) -> None:
        self._setup, self._control = setup, control
        self._agent: Agent = setup.agent
        self._version = setup.version
        self._service_world: World | None = None
        self._keeps_service: int | None = None

    def prepare(self) -> Ready:
        """Start any service, and get the agent ready in a world of this process's own."""
        try:
            prepare_process(self._version)
            world = open_world(self._version, f"host-{os.getpid()}")
            world.reset(self._setup.workdir)
        except OSError as error:
            return Ready(f"a world can't be made: {error}. Try --isolation copy.")
        try:
            if self._setup.serve:
                self._start_service(world, self._setup.serve)
            with contextlib.closing(Supervisor(self._control.fileno())) as supervisor:
                surroundings = Surroundings(trial_id="", timeout=0)
                surroundings.launcher = Launcher(world, supervisor)
                prepared = self._agent.prepare(surroundings)
        except (InputError, OSError) as error:
            problem = without_secrets(str(error))
            advice = world_fault(world, problem) or advice_for(world, problem)
            return Ready(
                problem if advice is None or self._setup.serve else f"{problem} ({advice})"
            )
        if self._agent.is_forked():
            # A library may count on a folder that it made as it was imported.
            self._version = world.keep()
        agent: Any = prepared.agent
        sources = map(os.path.realpath, prepared.sources)
        real_sources = [path for path in sources if not is_within(path, self._version.folder)]
        return Ready(None, real_sources, agent, prepared.is_fit)

    def fork_slots(self) -> None:
        """Fork a slot for each socket that the pool sends, until it hangs up or dies."""
        gc.freeze()  # Or the collector would touch, and so copy, every page in every child.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while descriptors := socket.recv_fds(self._control, 1, 1)[1]:
            with socket.socket(fileno=descriptors[0]) as connection:
                self._control.sendall(b"+")
                if os.fork() == 0:
                    try:
                        self._control.close()
                        self.let_go_of_service()
                        self._serve(connection)
                    finally:
                        os._exit(0)

    def let_go_of_service(self) -> None:
        if self._keeps_service is not None:
            os.close(self._keeps_service)

    def _start_service(self, world: World, command: str) -> None:
        assert isinstance(self._agent, UrlAgent)
        port = free_port()
        url = self._agent.url.replace(PORT, str(port))
        self._agent = msgspec.structs.replace(self._agent, url=url)
        address = urlsplit(url).hostname or "", port
        variables = self._setup.service_variables
        self._keeps_service = start_service(world, command, variables, address, self._control)
        self._service_world = world

    def _serve(self, connection: socket.socket) -> None:
        """Be a slot: run each trial that the pool sends."""
        connection.set_inheritable(False)
        supervisor, world = Supervisor(connection.fileno()), self._service_world
        lines, shared_keys = connection.makefile("rb"), set(self._setup.secrets)
        gc.freeze()  # So that a trial's process finds only its own files to close as it exits.

        def ask_user(messages: list[dict[str, Any]]) -> UserMessage:
            asked = secret_remover(known_secrets())(json_text.encode(AskingUser(messages)))
            connection.sendall(asked + b"\n")
            if not (line := lines.readline()):
                raise Abandoned
            return json_text.decode_as(line, UserMessage)

        try:
            while line := lines.readline():
                spec, answer = json_text.decode_as(line, TrialSpec), object()
                try:
                    world = world or open_world(self._version, str(os.getpid()))
                    stage = Stage(spec, world, supervisor, is_shared=world is self._service_world)
                    trial = run_trial(spec, self._agent, ask_user, stage)
                    answer = Finished(trial, removable_secrets() - shared_keys)
                    shared_keys |= answer.new_keys
                except (OSError, AgencyEvalError) as error:
                    stops_run = not isinstance(error, TrialUnfinished)
                    answer = Problem(without_secrets(str(error)), stops_run)
                _send(connection, answer)
        finally:
            supervisor.end_all(even_spared=True)
            if world:
                world.close()


def main(control: socket.socket) -> None:
    """Serve a pool until it hangs up, as it also does by dying."""
    control.set_inheritable(False)
    with control.makefile("rb") as lines:
        setup = json_text.decode_as(lines.readline(), HostSetup)
    remember_secrets(setup.secrets)
    host = _Host(setup, control)
    try:
        _send(control, host.prepare())
        host.fork_slots()
    finally:
        host.let_go_of_service()
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()


def _send(connection: socket.socket, message: object) -> None:
    connection.sendall(json_text.encode(message) + b"\n")


if __name__ == "__main__":
    try:
        main(socket.socket(fileno=int(sys.argv[1])))
    finally:
        os._exit(0)
