"""Inside a trial's process: importing a Python agent, and calling it once for each turn."""

import atexit
import contextlib
import functools
import gc
import importlib
import inspect
import io
import itertools
import os
import socket
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from agency_eval.agents import attachments, environment, preloading, results
from agency_eval.agents.outages import Outage, outage_in
from agency_eval.agents.protocol import NextTurn
from agency_eval.agents.unmarked import possible_tools
from agency_eval.core import json_text, prices
from agency_eval.core.errors import InputError
from agency_eval.core.messages import nearest_hint
from agency_eval.core.python_files import import_file
from agency_eval.core.secrets import secrets_among
from agency_eval.traces import recording, scope
from agency_eval.worlds.launcher import change_folder


class Loading(msgspec.Struct, kw_only=True):
    """The first message to the process. Its folders are those of the trial's world."""

    folder: str
    target: str
    function: str
    params: dict[str, Any]
    input_params: tuple[tuple[str, ...], ...]
    start_folder: str
    workdir: str
    is_probe: bool
    """Whether the process is only to report what the agent imports."""


class Loaded(msgspec.Struct):
    """The answer to `Loading`."""

    error: str | None = None
    outage: Outage | None = None
    secrets: set[str] = set()
    """The keys that the agent has put in its environment, wherever it got them."""
    libraries: list[preloading.Library] = []
    sources: list[str] = []


class TurnEnded(msgspec.Struct):
    """The answer to `NextTurn`."""

    error: str | None = None
    outage: Outage | None = None
    secrets: set[str] = set()
    unrecorded: str | None = None
    """Why the trace could not be written, as when the disk is full."""
    has_marked_tools: bool = False
    unmarked_functions: list[str] = []


_loaded_for_all: list[Callable[..., Any]] = []
_own_functions: set[str] = set()


def warm_up() -> None:
    """Load what recording may need, so that it is not counted as the agent's time."""
    scope.watch_spans()
    prices.preload()
    for kind in (Loading, NextTurn):
        msgspec.json.Decoder(kind)


def load_for_all(loading: Loading) -> None:
    """Import the agent in this process, for every trial that is forked from it."""
    _loaded_for_all.append(_load(loading))
    atexit._clear()  # Its handlers would remove things that other trials still use.


def serve(channel: socket.socket) -> NoReturn:
    """Answer the supervisor's messages until it hangs up, and then exit."""
    process_id, given = os.getpid(), dict(os.environb)
    channel.set_inheritable(False)

    def answer(message: Loaded | TurnEnded) -> None:
        if os.getpid() != process_id:  # The agent forked, and its child returned too.
            os._exit(0)
        # Not those that it was given, among which is a secret that is this trial's alone.
        added = os.environb.items() - given.items()
        message.secrets = secrets_among({os.fsdecode(n): os.fsdecode(value) for n, value in added})
        channel.sendall(json_text.encode(message) + b"\n")

    try:
        lines = channel.makefile("rb")
        loading = json_text.decode_as(lines.readline(), Loading)
        log = preloading.ImportLog() if loading.is_probe else None
        try:
            function = _loaded_for_all[0] if _loaded_for_all else _load(loading)
        except InputError as error:
            answer(Loaded(str(error), outage_in(error, str(error))))
        else:
            answer(_imports(log, loading) if log else Loaded())
            change_folder(loading.workdir)
            caller = results.Caller()
            for line in lines:
                answer(_take_turn(caller, function, json_text.decode_as(line, NextTurn), loading))
    finally:
        _exit()


def _imports(log: preloading.ImportLog, loading: Loading) -> Loaded:
    libraries, sources = log.libraries_and_sources(own_package=loading.target.partition(".")[0])
    if loading.target.endswith(".py"):
        sources.append(os.path.join(loading.folder, loading.target))
    return Loaded(libraries=libraries, sources=sources)


def _load(loading: Loading) -> Callable[..., Any]:
    change_folder(loading.start_folder)
    sys.argv = [loading.target]
    is_file = loading.target.endswith(".py")
    _forget_shadowed(
        Path(loading.folder, loading.target).parent if is_file else Path(loading.folder)
    )
    last_before = next(reversed(sys.modules))
    try:
        if is_file:
            module = import_file(Path(loading.folder, loading.target))
        else:
            sys.path.insert(0, loading.folder)
            module = importlib.import_module(loading.target)
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if preloading.is_users_own(frame.filename)]
        place = f"{own[-1].filename}, line {own[-1].lineno}" if own else loading.target
        message = f"{place}: the agent can't be imported: {_describe(error)}. Fix that first."
        raise InputError(message) from None
    # Going through every module's name would make a fork copy each page that holds one.
    imported = list(itertools.takewhile(lambda name: name != last_before, reversed(sys.modules)))
    _own_functions.update(possible_tools(imported) - {loading.function})
    return _function_in(module, loading)


def _function_in(module: Any, loading: Loading) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = functools.reduce(
            getattr, loading.function.split("."), module
        )
        with contextlib.suppress(ValueError):  # Some built-in callables have no signature.
            for names in loading.input_params if loading.is_probe else ():
                keywords = [*names, attachments.NAME] if _takes_attachments(function) else names
                inspect.signature(function).bind("task", **dict.fromkeys(keywords) | loading.params)
    except AttributeError:
        defined = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        hint = nearest_hint(loading.function, defined) if defined else "Define it."
        raise InputError(f"{loading.target} has no function {loading.function!r}. {hint}") from None
    except TypeError as error:
        raise InputError(
            f"{loading.target}: {loading.function} must be a function that takes one argument, the "
            f"task, and each --param and an input's `params` as keywords ({error})."
        ) from None
    return function


def _forget_shadowed(folder: Path) -> None:
    """Unload the modules that the agent's own would hide in a new process, such as `email`."""
    if (folder / "__init__.py").exists():
        return
    shadowed = {
        module
        for name in os.listdir(folder)
        if (module := name.removesuffix(".py")) in sys.modules
        and module not in ("__main__", "agency_eval")
        and (name != module or (folder / name / "__init__.py").exists())
    }
    if shadowed:
        for name in [name for name in sys.modules if name.partition(".")[0] in shadowed]:
            del sys.modules[name]


def _take_turn(
    caller: results.Caller, function: Callable[..., Any], turn: NextTurn, loading: Loading
) -> TurnEnded:
    ended, writer = TurnEnded(), None
    try:
        environment.point_at_statelog(turn.statelog)
        writer = scope.record_process_into(turn.statelog)
        given, keywords = _arguments(function, turn)
        result = caller.finish(function(given, **keywords | loading.params))
        if result is not None and not writer.has_output:
            recording.eval_output(result)
    except BaseException as error:
        traceback.print_exc()
        ended.error = _describe(error)
        ended.outage = outage_in(error, ended.error)
    ended.unrecorded = writer.problem if writer else ended.error
    ended.has_marked_tools = bool(scope.marked_tools)
    ended.unmarked_functions = sorted(_own_functions - scope.marked_tools)
    return ended


def _arguments(function: Callable[..., Any], turn: NextTurn) -> tuple[Any, dict[str, Any]]:
    """Return what the function is given, and the keyword for the turn's files if it has one."""
    paths = attachments.lay_out(turn)
    given = turn.messages if turn.is_conversation else turn.latest
    if _takes_attachments(function):
        return given, {attachments.NAME: list(map(Path, paths))}
    return given if turn.is_conversation else attachments.task_naming(given, paths), {}


def _takes_attachments(function: Callable[..., Any]) -> bool:
    try:
        return attachments.NAME in list(inspect.signature(function).parameters)[1:]
    except ValueError:  # Some built-in callables have no signature.
        return False


def _describe(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"the agent called sys.exit({error.code!r})"
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _exit() -> NoReturn:
    """End as Python would, but without waiting for any thread that the agent left behind."""
    try:
        atexit._run_exitfuncs()
        # Not `io.IOBase` itself, whose check for subclasses is ten times as slow.
        base = io.IOBase.__mro__[1]
        files = [found for found in gc.get_objects() if issubclass(type(found), base)]
        # A wrapper is newer than the file beneath it, and may write to it as it closes.
        for step in ("flush", "close"):
            for file in [sys.stdout, sys.stderr, *reversed(files)]:
                with contextlib.suppress(Exception):
                    getattr(file, step)()
    finally:
        os._exit(0)


if __name__ == "__main__":
    warm_up()
    serve(socket.socket(fileno=int(sys.argv[1])))
