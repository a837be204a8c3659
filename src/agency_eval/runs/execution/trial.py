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
from agency_eval.core.files import write_json
from agency_eval.core.folders import not_copyable
from agency_eval.records.transcript import Transcript
from agency_eval.runs import layout
from agency_eval.runs.agents import Agent, CommandAgent, PythonAgent, command_line
from agency_eval.runs.execution import logs, python_call
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.runs.execution.process import Supervisor
from agency_eval.runs.reading import Trial
from agency_eval.runs.writing import Ending, clear_trial, ending_of, finish_trial
from agency_eval.traces.scope import STATELOG_VARIABLE, TRACE_ID_VARIABLE
from agency_eval.traces.writer import new_id

_AGENCY_CONFIG = "AGENCY_CONFIG_OVERRIDES"


def run_trial(
    spec: TrialSpec, agent: Agent, function: Callable[[Any], Any] | None, supervisor: Supervisor
) -> Ending:
    """`function` is the Python agent, if it is imported already."""
    folder = spec.folder
    workdir = _prepare(spec)

    def child() -> NoReturn:
        _redirect_streams(folder)
        _point_at_statelog(str(folder / layout.STATELOG))
        if function:
            _forget_the_host()
            python_call.call_and_exit(lambda: function, spec, workdir)
        _execute(agent, spec, workdir)

    started = datetime.now(UTC)
    exit_code = supervisor.run(child, spec.timeout)
    logs.remove_secrets(folder)
    is_python = isinstance(agent, PythonAgent)
    error = _failure(folder, spec, exit_code, is_python)
    try:
        record = logs.complete_trace(folder, spec.input.task, started, error, is_python)
        transcript = Transcript(record)
        error = error or transcript.failure
    except InputError as problem:
        record, transcript, error = None, None, error or str(problem)
    finish_trial(Path(spec.input_folder), spec.number, record, error)
    trial = Trial("ok" if error is None else "failed", transcript, error)
    trial.workdir = None if spec.shared_cwd else workdir
    return ending_of(trial, spec.input)


def _prepare(spec: TrialSpec) -> str:
    input_folder = Path(spec.input_folder)
    clear_trial(input_folder, spec.number)
    spec.folder.mkdir(parents=True, exist_ok=True)
    write_json(input_folder / layout.INPUT, spec.input)
    workdir = input_folder / layout.workdir(spec.number)
    if spec.files:
        # Links are followed, or an input could write through one into the suite's own files.
        shutil.copytree(spec.files, workdir, ignore=not_copyable, dirs_exist_ok=True)
    else:
        workdir.mkdir(exist_ok=True)
    return spec.shared_cwd or str(workdir)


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


def _execute(agent: Agent, spec: TrialSpec, workdir: str) -> NoReturn:
    try:
        if isinstance(agent, CommandAgent):
            words = command_line(
                agent, json_text.well_formed(json_text.as_text(spec.input.task)), workdir
            )
            if "-m" in agent.words[1:3]:  # So that `python -m agent` finds its module.
                paths = (agent.start_folder, os.environ.get("PYTHONPATH"))
                os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        else:
            words = [sys.executable, "-P", "-u", "-m", python_call.__name__]
            with tempfile.TemporaryFile() as order:
                order.write(json_text.encode((agent, spec, workdir)))
                order.seek(0)
                os.dup2(order.fileno(), 0)
        os.chdir(workdir)
        os.environ["PWD"] = workdir
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(words[0], [word.encode(errors="surrogateescape") for word in words])
    except (OSError, ValueError) as error:
        os.write(2, f"the command can't be started: {error}\n".encode(errors="replace"))
        os._exit(127)


def _failure(folder: Path, spec: TrialSpec, exit_code: int | None, is_python: bool) -> str | None:
    ending = folder / python_call.ENDING
    if ending.exists():
        cause = ending.read_bytes().decode(errors="replace")
        ending.unlink()
        return cause or None
    if exit_code is None:
        return f"timed out after {spec.timeout:g} s\nRaise --timeout, or the input's `timeoutSec`."
    if exit_code < 0:
        return f"killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    if exit_code == 0 and not is_python:
        return None
    complaint = logs.last_complaint(folder)
    cause = f"exited with code {exit_code}" + (f": {complaint}" if complaint else "")
    if not spec.shared_cwd and re.search("No such file|ENOENT|FileNotFound", complaint):
        cause += python_call.CWD_HINT
    return cause
