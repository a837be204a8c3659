"""Inside a trial's process: importing a Python agent, and calling it once for each turn."""

import atexit
import contextlib
import functools
import gc
import importlib
import importlib.util
import inspect
import io
import os
import socket
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from agency_eval.agents import environment, preloading, results
from agency_eval.agents.outages import Outage, outage_in
from agency_eval.agents.protocol import NextTurn, located, trespass
from agency_eval.agents.startup.sitecustomize import watch_for
from agency_eval.agents.unmarked import possible_tools
from agency_eval.core import json_text, prices
from agency_eval.core.errors import InputError
from agency_eval.core.messages import nearest_hint
from agency_eval.core.python_files import import_file
from agency_eval.core.secrets import secrets_among
from agency_eval.traces import recording, scope


class Loading(msgspec.Struct, kw_only=True):
    """The first message to the process. Its folders are the trial's own copies."""

    folder: str
    target: str
    function: str
    params: dict[str, Any]
    start_folder: str
    workdir: str
    project_copy: str | None
    search_path: list[str]
    is_probe: bool
    """Whether the process is only to report what the agent imports."""
    off_limits: frozenset[str]


class Loaded(msgspec.Struct):
    """The answer to `Loading`."""

    error: str | None = None
    outage: Outage | None = None
    secrets: set[str] = set()
    """The keys that are now in the process's environment, wherever the agent got them."""
    trespass: str | None = None
    """Set if the agent has loaded a file that is off limits."""
    libraries: list[preloading.Library] = []
    sources: list[str] = []


class TurnEnded(msgspec.Struct):
    """The answer to `NextTurn`."""

    error: str | None = None
    outage: Outage | None = None
    secrets: set[str] = set()
    trespass: str | None = None
    unrecorded: str | None = None
    """Why the trace could not be written, as when the disk is full."""
    has_marked_tools: bool = False
    unmarked_functions: list[str] = []


_loaded_for_all: list[Callable[..., Any]] = []
_trespasses: list[str] = []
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
    process_id = os.getpid()
    channel.set_inheritable(False)

    def answer(message: Loaded | TurnEnded) -> None:
        if os.getpid() != process_id:  # The agent forked, and its child returned too.
            os._exit(0)
        message.secrets = secrets_among(os.environ)
        message.trespass = trespass(_trespasses[0]) if _trespasses else None
        channel.sendall(json_text.encode(message) + b"\n")

    try:
        lines = channel.makefile("rb")
        loading = json_text.decode_as(lines.readline(), Loading)
        watch = preloading.ImportWatch() if loading.is_probe else None
        try:
            function = _loaded_for_all[0] if _loaded_for_all else _load(loading)
        except InputError as error:
            answer(Loaded(str(error), outage_in(error, str(error))))
        else:
            answer(_imports(watch, loading) if watch else Loaded())
            environment.change_folder(loading.workdir)
            caller = results.Caller()
            for line in lines:
                answer(_take_turn(caller, function, json_text.decode_as(line, NextTurn), loading))
    finally:
        _exit()


def _imports(watch: preloading.ImportWatch, loading: Loading) -> Loaded:
    libraries, sources = watch.sorted_out(own_package=loading.target.partition(".")[0])
    if loading.target.endswith(".py"):
        sources.append(os.path.join(loading.folder, loading.target))
    originals = [path.removeprefix(loading.project_copy or "") for path in sources]
    return Loaded(libraries=libraries, sources=originals)


def _load(loading: Loading) -> Callable[..., Any]:
    if loading.off_limits:
        watch_for(loading.off_limits, _trespasses.append)
    environment.change_folder(loading.start_folder)
    sys.argv, sys.path[:] = [loading.target], loading.search_path
    watches = sum(isinstance(finder, preloading.ImportWatch) for finder in sys.meta_path)
    sys.meta_path.insert(watches, _FromTheCopy(loading.project_copy))
    is_file = loading.target.endswith(".py")
    _forget_shadowed(
        Path(loading.folder, loading.target).parent if is_file else Path(loading.folder)
    )
    modules_before = set(sys.modules)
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
        raise InputError(message.replace(loading.project_copy or "\0", "")) from None
    _own_functions.update(possible_tools(sys.modules.keys() - modules_before) - {loading.function})
    return _function_in(module, loading)


def _function_in(module: Any, loading: Loading) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = functools.reduce(
            getattr, loading.function.split("."), module
        )
        with contextlib.suppress(ValueError):  # Some built-in callables have no signature.
            inspect.signature(function).bind("task", **loading.params)
    except AttributeError:
        names = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        hint = nearest_hint(loading.function, names) if names else "Define it."
        raise InputError(f"{loading.target} has no function {loading.function!r}. {hint}") from None
    except TypeError as error:
        raise InputError(
            f"{loading.target}: {loading.function} must be a function that takes one argument, the "
            f"task, and each --param as a keyword ({error})."
        ) from None
    return function


def _forget_shadowed(folder: Path) -> None:
    """Unload the modules that the agent's own would hide in a new process, such as `email`."""
    if (folder / "__init__.py").exists():
        return
    own = {name[:-3] for name in os.listdir(folder) if name.endswith(".py")}
    own |= {name for name in os.listdir(folder) if (folder / name / "__init__.py").exists()}
    if shadowed := (own & sys.modules.keys()) - {"__main__", "agency_eval"}:
        for name in [name for name in sys.modules if name.partition(".")[0] in shadowed]:
            del sys.modules[name]


class _FromTheCopy:
    """Imports the trial's copy of a module that an editable install would find in the project."""

    def __init__(self, project_copy: str | None) -> None:
        self._project_copy = project_copy

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        if path is not None or self._project_copy is None:  # A submodule follows its package.
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.has_location and spec.origin and preloading.is_users_own(spec.origin):
            copy = located(spec.origin, self._project_copy)
            return (
                spec if copy == spec.origin else importlib.util.spec_from_file_location(name, copy)
            )
        return spec


def _take_turn(
    caller: results.Caller, function: Callable[..., Any], turn: NextTurn, loading: Loading
) -> TurnEnded:
    ended, writer = TurnEnded(), None
    try:
        environment.point_at_statelog(turn.statelog)
        writer = scope.record_process_into(turn.statelog)
        given = turn.messages if turn.is_conversation else turn.latest
        result = caller.finish(function(given, **loading.params))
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
