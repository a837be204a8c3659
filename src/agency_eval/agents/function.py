"""An agent that is a Python function, seen from the process that supervises it."""

import contextlib
import os
import socket
import sys
import threading
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar

import msgspec

from agency_eval.agents import environment, function_process, preloading
from agency_eval.agents.function_process import Loaded, Loading, TurnEnded
from agency_eval.agents.options import AgentOptions
from agency_eval.agents.protocol import (
    Agent,
    AgentFailed,
    NextTurn,
    Prepared,
    Response,
    Surroundings,
    TrialUnfinished,
    timed_out,
)
from agency_eval.core import json_text
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.core.python_files import import_root, split_reference
from agency_eval.core.secrets import remember_secrets

T = TypeVar("T", Loaded, TurnEnded)

IMPORT_SECONDS = 300
_EXIT_SECONDS = 10


class FunctionAgent(Agent, frozen=True, kw_only=True, tag="python"):
    target: str
    """A `.py` file relative to `folder`, or a module's name."""
    function: str
    shares: Literal["all imports", "libraries", "our own", "nothing"] = "libraries"
    """What is imported once, before each trial's process is forked. With nothing, none is."""

    def entry_file(self) -> str | None:
        path = os.path.realpath(os.path.join(self.folder or "", self.target))
        return path if self.target.endswith(".py") else None

    def prepare(self, surroundings: Surroundings) -> Prepared:
        function_process.warm_up()
        try:
            with contextlib.closing(_OpenFunction(self, surroundings, is_probe=True)) as probe:
                loaded = probe.load()
        except AgentFailed as error:
            raise InputError(str(error)) from None
        is_fit = True
        if self.shares == "libraries":
            os.chdir(surroundings.locate(self.start_folder))
            is_fit = preloading.preload(loaded.libraries)
        elif self.shares == "all imports":
            function_process.load_for_all(self.loading(surroundings))
            is_fit = threading.active_count() == 1  # A fork has none of its parent's threads.
        cautious = None if is_fit else msgspec.structs.replace(self, shares="our own")
        return Prepared(loaded.sources, cautious)

    def open(self, surroundings: Surroundings) -> "_OpenFunction":
        opened = _OpenFunction(self, surroundings)
        try:
            opened.load()
        except BaseException:
            opened.close()
            raise
        return opened

    def loading(self, surroundings: Surroundings, *, is_probe: bool = False) -> Loading:
        """Gather what the trial's process needs to know to import the function."""
        return Loading(
            folder=surroundings.locate(self.folder or ""),
            target=self.target,
            function=self.function,
            params=self.params,
            start_folder=surroundings.locate(self.start_folder),
            workdir=surroundings.workdir,
            project_copy=surroundings.project_copy,
            search_path=environment.with_copies(tuple(sys.path), surroundings.project_copy),
            is_probe=is_probe,
            off_limits=self.off_limits,
        )


def function_agent(options: AgentOptions) -> FunctionAgent:
    """Describe the agent of `--agent`."""
    if options.fresh_imports and options.shared_imports:
        raise InputError("--fresh-imports and --shared-imports are opposites. Drop one.")
    target, function = split_reference(os.fspath(options.agent or ""))
    folder, target = _find(target, may_be_gone=options.revision is not None)
    # On macOS a forked process may crash in the system's own libraries.
    is_fresh = options.fresh_imports or sys.platform != "linux"
    return FunctionAgent(
        label=f"{target}:{function or 'main'}",
        params=dict(options.params),
        folder=folder,
        start_folder=os.getcwd(),
        target=target,
        function=function or "main",
        shares="nothing" if is_fresh else "all imports" if options.shared_imports else "libraries",
    )


def _find(target: str, *, may_be_gone: bool) -> tuple[str, str]:
    """Return the folder to import from, and the file within it or the module's name."""
    path = Path(target).expanduser()
    if path.is_dir() and (path / "main.py").is_file():
        path /= "main.py"
    if path.suffix == ".agency" or (path / "main.agency").is_file():
        raise InputError(
            f"{target}: the Agency language is not supported here. Run it through the TypeScript "
            f"tool with --agent-cmd, as docs/agents.md shows."
        )
    if (path.is_file() or may_be_gone) and path.suffix == ".py":
        path = Path(os.path.abspath(path))
        return str(import_root(path)), str(path.relative_to(import_root(path)))
    if path.is_file():
        raise InputError(f"{target}: not a Python file. Run other languages with --agent-cmd.")
    if path.suffix == ".py" or not all(part.isidentifier() for part in target.split(".")):
        raise InputError(
            f"{target}: no such file. Write --agent FILE[:FUNCTION] or MODULE:FUNCTION."
        )
    return os.getcwd(), target


class _OpenFunction:
    """One process, which imports the function and then calls it once for each turn."""

    def __init__(
        self, agent: FunctionAgent, surroundings: Surroundings, *, is_probe: bool = False
    ) -> None:
        assert surroundings.supervisor
        self._agent, self._surroundings, self._is_probe = agent, surroundings, is_probe
        self._supervisor = surroundings.supervisor
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = self._supervisor.start(lambda: self._serve(theirs))
        self._is_waiting = False

    def load(self) -> Loaded:
        loading = self._agent.loading(self._surroundings, is_probe=self._is_probe)
        advice = 'Try importing it by hand, and keep its work under `if __name__ == "__main__"`.'
        try:
            loaded = self._exchange(loading, Loaded, IMPORT_SECONDS)
        except (AgentFailed, TimeoutError) as error:
            cause = str(error) or f"it took over {IMPORT_SECONDS} s"
            raise AgentFailed(f"the agent can't be imported: {cause}. {advice}") from None
        if problem := loaded.trespass or loaded.error:
            raise AgentFailed(problem, loaded.outage)
        return loaded

    def send(self, turn: NextTurn) -> Response:
        try:
            ended = self._exchange(turn, TurnEnded, self._surroundings.timeout)
        except TimeoutError:
            raise timed_out(self._surroundings.timeout) from None
        if ended.trespass is not None:
            raise UnfinishedError(f"in the baseline: {ended.trespass}")
        if ended.unrecorded is not None:
            raise TrialUnfinished(f"the trace can't be written: {ended.unrecorded}")
        if ended.error is not None:
            raise AgentFailed(ended.error, ended.outage)
        # The process has recorded what the function returned.
        return Response(
            has_marked_tools=ended.has_marked_tools, unmarked_functions=ended.unmarked_functions
        )

    def close(self) -> None:
        is_waiting, self._is_waiting = self._is_waiting, False
        try:
            self._channel.close()
            if is_waiting:  # It now runs its exit handlers, and flushes its files.
                with contextlib.suppress(TimeoutError):
                    self._supervisor.wait(self._process, _EXIT_SECONDS)
        finally:
            self._supervisor.end_all()

    def _exchange(self, message: Any, kind: type[T], seconds: float) -> T:
        self._is_waiting, line = False, bytearray()
        with contextlib.suppress(OSError):  # If the process has gone, its exit code says why.
            self._channel.sendall(json_text.encode(message) + b"\n")
        channel: int | None = self._channel.fileno()
        while not line.endswith(b"\n"):
            if (exit_code := self._supervisor.wait(self._process, seconds, channel)) is not None:
                raise AgentFailed(self._supervisor.describe_exit(exit_code))
            try:
                data = self._channel.recv(2**20)
            except ConnectionError:
                data = b""
            line += data
            channel = channel if data else None
        answer = json_text.decode_as(bytes(line), kind)
        remember_secrets(answer.secrets)
        self._is_waiting = True
        return answer

    def _serve(self, channel: socket.socket) -> NoReturn:
        self._channel.close()
        environment.enter(self._surroundings)
        if self._agent.shares != "nothing":
            preloading.reseed()
            function_process.serve(channel)
        channel.set_inheritable(True)
        module, number = function_process.__name__, str(channel.fileno())
        os.execv(sys.executable, [sys.executable, "-P", "-u", "-m", module, number])
