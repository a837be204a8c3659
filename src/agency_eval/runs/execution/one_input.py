"""Running one input from start to finish. Local and cluster runs both come through here."""

import atexit
import contextlib
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import write_atomic
from agency_eval.records.response import failure_message
from agency_eval.runs import layout
from agency_eval.runs.agents import Agent, CommandAgent, PythonAgent, command_line
from agency_eval.runs.execution import aftermath, python_call
from agency_eval.runs.execution.job import Job
from agency_eval.runs.execution.process import Supervisor
from agency_eval.runs.file_sets import not_copyable
from agency_eval.runs.writing import Outcome, clear_input, finish_input, outcome_of
from agency_eval.traces.scope import STATELOG_VARIABLE, TRACE_ID_VARIABLE
from agency_eval.traces.writer import new_id

_AGENCY_CONFIG = "AGENCY_CONFIG_OVERRIDES"


def run_input(
    job: Job, agent: Agent, function: Callable[[Any], Any] | None, supervisor: Supervisor
) -> Outcome:
    """`function` is the Python agent, if it is imported already."""
    folder = Path(job.folder)
    workdir = _prepare(job, folder)

    def child() -> NoReturn:
        _redirect_streams(folder)
        _point_at_statelog(str(folder / layout.STATELOG))
        if function:
            _forget_the_host()
            python_call.call_and_exit(lambda: function, job, workdir)
        _execute(agent, job, workdir)

    started = datetime.now(UTC)
    exit_code = supervisor.run(child, job.timeout)
    aftermath.remove_secrets(folder)
    is_python = isinstance(agent, PythonAgent)
    error = _failure(folder, job, exit_code, is_python)
    try:
        record = aftermath.complete_trace(folder, job.task, started, error, is_python)
        error = error or failure_message(record)
    except InputError as problem:
        record, error = None, error or str(problem)
    finish_input(folder, record, error)
    return outcome_of(record, error)


def _prepare(job: Job, folder: Path) -> str:
    clear_input(folder)
    (folder / layout.AGENT).mkdir(parents=True, exist_ok=True)
    write_atomic(folder / layout.INPUT, job.input_json.encode())
    workdir = folder / layout.WORKDIR
    if job.files:
        # Links are followed, or an input could write through one into the suite's own files.
        shutil.copytree(job.files, workdir, ignore=not_copyable, dirs_exist_ok=True)
    else:
        workdir.mkdir(exist_ok=True)
    return job.shared_cwd or str(workdir)


def _redirect_streams(folder: Path) -> None:
    for descriptor, name in ((1, layout.STDOUT), (2, layout.STDERR)):
        opened = os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        os.dup2(opened, descriptor)
        os.close(opened)


def _point_at_statelog(path: str) -> None:
    os.environ[STATELOG_VARIABLE] = path
    os.environ[TRACE_ID_VARIABLE] = new_id()
    overrides = {}
    with contextlib.suppress(ValueError):
        overrides = json_text.decode_as(os.environ.get(_AGENCY_CONFIG, "{}"), dict[str, Any])
    # An empty host keeps Agency from also sending the events to its service.
    overrides |= {"observability": True, "log": {"logFile": path, "host": ""}}
    os.environ[_AGENCY_CONFIG] = json_text.encode(overrides).decode()


def _forget_the_host() -> None:
    atexit._clear()  # The host's handlers would remove things that other inputs still use.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # Python reseeds `random` after a fork; NumPy doesn't.


def _execute(agent: Agent, job: Job, workdir: str) -> NoReturn:
    try:
        if isinstance(agent, CommandAgent):
            words = command_line(agent, json_text.well_formed(json_text.as_text(job.task)), workdir)
            if "-m" in agent.words[1:3]:  # So that `python -m agent` finds its module.
                paths = (agent.start_folder, os.environ.get("PYTHONPATH"))
                os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        else:
            words = [sys.executable, "-P", "-u", "-m", python_call.__name__]
            with tempfile.TemporaryFile() as order:
                order.write(json_text.encode((agent, job, workdir)))
                order.seek(0)
                os.dup2(order.fileno(), 0)
        os.chdir(workdir)
        os.environ["PWD"] = workdir
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(words[0], [word.encode(errors="surrogateescape") for word in words])
    except (OSError, ValueError) as error:
        os.write(2, f"the command can't be started: {error}\n".encode(errors="replace"))
        os._exit(127)


def _failure(folder: Path, job: Job, exit_code: int | None, is_python: bool) -> str | None:
    ending = folder / python_call.ENDING
    if ending.exists():
        cause = ending.read_bytes().decode(errors="replace")
        ending.unlink()
        return cause or None
    if exit_code is None:
        return f"timed out after {job.timeout:g} s\nRaise --timeout, or the input's `timeoutSec`."
    if exit_code < 0:
        return f"killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    if exit_code == 0 and not is_python:
        return None
    complaint = aftermath.last_complaint(folder)
    cause = f"exited with code {exit_code}" + (f": {complaint}" if complaint else "")
    if not job.shared_cwd and re.search("No such file|ENOENT|FileNotFound", complaint):
        cause += python_call.CWD_HINT
    return cause
