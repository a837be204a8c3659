"""Importing a Python agent, and calling it in the process of one input."""

import atexit
import contextlib
import functools
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from agency_eval.core import json_text, prices
from agency_eval.core.errors import InputError
from agency_eval.core.messages import nearest_hint
from agency_eval.core.python_files import import_file
from agency_eval.core.secrets import without_secrets
from agency_eval.runs.agents import PythonAgent
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.traces import recording, scope

# Left by the agent's process if it ends in good order: empty, or the cause of the failure.
ENDING = ".ending"
CWD_HINT = (
    "\nEach input runs in a folder of its own. Use --cwd to share one, "
    "or list what it needs in the input's `files`."
)


def load_function(agent: PythonAgent) -> Callable[[Any], Any]:
    os.chdir(agent.start_folder)
    sys.argv = [agent.target]
    try:
        if agent.target.endswith(".py"):
            module = import_file(Path(agent.folder, agent.target))
        else:
            sys.path.insert(0, agent.folder)
            module = importlib.import_module(agent.target)
    except BaseException as error:
        frames = [
            f
            for f in traceback.extract_tb(error.__traceback__)
            if f.filename.startswith(agent.folder)
        ]
        own = [frame for frame in frames if "agency_eval" not in Path(frame.filename).parts]
        place = f"{own[-1].filename}, line {own[-1].lineno}" if own else agent.target
        raise InputError(
            f"{place}: the agent can't be imported: {describe(error)}. Fix that first."
        ) from None
    try:
        function: Any = functools.reduce(getattr, agent.function.split("."), module)
        with contextlib.suppress(ValueError):  # Some built-in callables have no signature.
            inspect.signature(function).bind("task")
    except AttributeError:
        names = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        hint = nearest_hint(agent.function, names) if names else "Define it."
        raise InputError(f"{agent.target} has no function {agent.function!r}. {hint}") from None
    except TypeError:
        raise InputError(
            f"{agent.target}: "
            f"{agent.function} must be a function that takes one argument, the task."
        ) from None
    scope.watch_spans()
    prices.preload()
    return function  # type: ignore[no-any-return]


def call_and_exit(
    load: Callable[[], Callable[[Any], Any]], spec: TrialSpec, workdir: str
) -> NoReturn:
    """Never returns, and waits for no thread that the agent left behind."""
    process_id = os.getpid()
    try:
        cause = _call(load, spec, workdir)
        if os.getpid() == process_id:  # The agent may have forked.
            atexit._run_exitfuncs()
            (spec.folder / ENDING).write_bytes(cause.encode(errors="backslashreplace"))
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(0)


def _call(load: Callable[[], Callable[[Any], Any]], spec: TrialSpec, workdir: str) -> str:
    try:
        # The trace starts after the imports, so that they don't count as the input's time.
        statelog = os.environ.pop(scope.STATELOG_VARIABLE)
        function = load()
        os.environ[scope.STATELOG_VARIABLE] = statelog
        os.chdir(workdir)
        scope.open_ambient_trace()
        result = function(spec.input.task)
        if inspect.isawaitable(result):
            import asyncio

            result = asyncio.run(_awaited(result))
        if (top := scope.current()) and result is not None and not top.trace.writers[0].has_output:
            recording.eval_output(result)
        return ""
    except BaseException as error:
        traceback.print_exc()
        cause = describe(error)
        if isinstance(error, FileNotFoundError) and not spec.shared_cwd:
            cause += CWD_HINT
        return cause


async def _awaited(work: Any) -> Any:
    return await work


def describe(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return without_secrets(f"the agent called sys.exit({error.code!r})")
    return without_secrets(f"{type(error).__name__}: {error}".removesuffix(": "))


if __name__ == "__main__":
    _agent, _job, _workdir = json_text.decode_as(
        sys.stdin.buffer.read(), tuple[PythonAgent, TrialSpec, str]
    )
    call_and_exit(lambda: load_function(_agent), _job, _workdir)
