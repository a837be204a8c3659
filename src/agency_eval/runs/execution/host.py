"""The process that gets the agent ready, and forks a slot for each trial that runs at a time."""

import contextlib
import gc
import os
import signal
import socket
import sys
from pathlib import Path
from typing import Any

from agency_eval.agents.conversation import UserMessage
from agency_eval.agents.editable import editable_folders
from agency_eval.agents.process import Abandoned, Supervisor
from agency_eval.agents.protocol import TrialUnfinished
from agency_eval.core import json_text
from agency_eval.core.errors import AgencyEvalError, InputError
from agency_eval.core.folders import remove_tree
from agency_eval.core.secrets import (
    known_secrets,
    remember_secrets,
    secret_remover,
    without_secrets,
)
from agency_eval.runs.execution.messages import AskingUser, HostSetup, Problem, Ready, TrialSpec
from agency_eval.runs.execution.trial import Slot, run_trial


def main(control: socket.socket) -> None:
    """Serve a pool until it hangs up, as it also does by dying, and then clear up."""
    control.set_inheritable(False)
    with control.makefile("rb") as lines:
        setup = json_text.decode_as(lines.readline(), HostSetup)
    remember_secrets(setup.secrets)
    editable_folders(setup.agent.program())  # Found once, and from the folder that the user is in.
    try:
        _send(control, _prepare(setup, control))
        gc.freeze()  # Or the collector would touch, and so copy, every page in every child.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            with socket.socket(fileno=descriptors[0]) as connection:
                if os.fork() == 0:
                    try:
                        control.close()
                        _serve(connection, setup)
                    finally:
                        os._exit(0)
    finally:
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        remove_tree(setup.scratch)


def _prepare(setup: HostSetup, control: socket.socket) -> Ready:
    with contextlib.closing(Supervisor(control.fileno())) as supervisor:
        try:
            slot = Slot(Path(setup.scratch, f"host-{os.getpid()}"), setup.snapshot, supervisor)
            prepared = setup.agent.prepare(slot.surroundings(setup.workdir, 0))
        except (InputError, OSError) as error:
            return Ready(without_secrets(str(error)))
    restart_as: Any = prepared.restart_as
    return Ready(None, prepared.sources, restart_as)


def _serve(connection: socket.socket, setup: HostSetup) -> None:
    connection.set_inheritable(False)
    supervisor, slot = Supervisor(connection.fileno()), None
    lines = connection.makefile("rb")
    gc.freeze()  # So that a trial's process finds only its own files to close as it exits.

    def ask_user(messages: list[dict[str, Any]]) -> UserMessage:
        asked = secret_remover(known_secrets())(json_text.encode(AskingUser(messages)))
        connection.sendall(asked + b"\n")
        if not (line := lines.readline()):
            raise Abandoned
        return json_text.decode_as(line, UserMessage)

    with contextlib.suppress(Abandoned):
        while line := lines.readline():
            answer: object
            try:
                slot = slot or Slot(
                    Path(setup.scratch, str(os.getpid())), setup.snapshot, supervisor
                )
                answer = run_trial(
                    json_text.decode_as(line, TrialSpec), setup.agent, ask_user, slot
                )
            except (OSError, AgencyEvalError) as error:
                answer = Problem(
                    without_secrets(str(error)), not isinstance(error, TrialUnfinished)
                )
            _send(connection, answer)


def _send(connection: socket.socket, message: object) -> None:
    connection.sendall(json_text.encode(message) + b"\n")


if __name__ == "__main__":
    try:
        main(socket.socket(fileno=int(sys.argv[1])))
    finally:
        os._exit(0)
