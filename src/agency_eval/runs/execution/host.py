"""The process that imports the agent once, and forks a slot for each input that runs at a time."""

import contextlib
import gc
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

from agency_eval.core import json_text
from agency_eval.core.errors import AgencyEvalError, InputError
from agency_eval.runs.agents import Agent, CommandAgent, check_program
from agency_eval.runs.execution.messages import Ready, TrialSpec
from agency_eval.runs.execution.process import Abandoned, Supervisor
from agency_eval.runs.execution.python_call import load_function
from agency_eval.runs.execution.trial import run_trial

Function = Callable[[Any], Any] | None


def main(control: socket.socket) -> None:
    control.set_inheritable(False)
    with control.makefile("rb") as lines:
        agent: Agent = json_text.decode_as(lines.readline(), Agent)  # type: ignore[arg-type]
    function, ready = None, Ready()
    try:
        if isinstance(agent, CommandAgent):
            check_program(agent)
        elif agent.import_once:
            function = load_function(agent)
            ready.started_threads = threading.active_count() > 1
    except InputError as error:
        ready.error = str(error)
    control.sendall(json_text.encode(ready) + b"\n")
    gc.freeze()  # Or the collector would touch, and so copy, every page in every child.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as connection:
            if os.fork() == 0:
                try:
                    control.close()
                    _serve(connection, agent, function)
                finally:
                    os._exit(0)


def _serve(connection: socket.socket, agent: Agent, function: Function) -> None:
    connection.set_inheritable(False)
    supervisor = Supervisor(connection.fileno())
    with contextlib.suppress(Abandoned), connection.makefile("rb") as lines:
        for line in lines:
            answer: object
            try:
                answer = run_trial(
                    json_text.decode_as(line, TrialSpec), agent, function, supervisor
                )
            except (OSError, AgencyEvalError) as error:
                answer = str(error)
            connection.sendall(json_text.encode(answer) + b"\n")


if __name__ == "__main__":
    try:
        main(socket.socket(fileno=int(sys.argv[1])))
    finally:
        os._exit(0)
