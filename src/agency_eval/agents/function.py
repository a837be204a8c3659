"""An agent that is a Python function, seen from the process that supervises it."""

import contextlib
import os
import socket
import sys
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar

import msgspec

from agency_eval.agents import function_process, preloading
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
from agency_eval.core.errors import InputError
from agency_eval.core.python_files import import_root, split_reference
from agency_eval.core.secrets import remember_secrets
from agency_eval.worlds.launcher import become
from agency_eval.worlds.world import World

T = TypeVar("T", Loaded, TurnEnded)

IMPORT_SECONDS = 300
_EXIT_SECONDS = 10


class FunctionAgent(Agent, frozen=True, kw_only=True, tag="python"):
    target: str
    """A `.py` file relative to `folder`, or a module's name."""
    function: str
    shares: Literal["all imports", "libraries", "our own", "nothing"] = "libraries"
    """What is imported once, before each trial's process is forked. With nothing, none is."""
    libraries: tuple[preloading.Library, ...] | None = None
    """The libraries that it imports, once a first import has shown them."""

    def entry_file(self) -> str | None:
        path = os.path.realpath(os.path.join(self.folder or "", self.target))
        return path if self.target.endswith(".py") else None

    def is_forked(self) -> bool:
        return self.shares != "nothing"

    def is_slow_to_prepare(self) -> bool:
        return self.shares == "all imports"

    def unshared(self) -> "FunctionAgent":
        return msgspec.structs.replace(self, shares="nothing")

    def prepare(self, surroundings: Surroundings) -> Prepared:
        assert surroundings.launcher
        world, prepared = surroundings.launcher.world, Prepared()
        if self.is_forked():
            function_process.warm_up()
        agent = self
        if self.libraries is None:
            loaded = self._probe(surroundings)
            prepared.sources = loaded.sources
            agent = msgspec.structs.replace(self, libraries=tuple(loaded.libraries))
            world.reset(self.start_folder)  # What its own modules wrote is for each trial to write.
        with world.visit():
            os.chdir(world.locate(self.start_folder))
            sys.path_importer_cache.clear()  # It lists the real folders.
            if self.shares == "libraries":
                prepared.is_fit = preloading.preload(agent.libraries or ())
            elif self.shares == "all imports":
                function_process.load_for_all(self.loading(world))
                prepared.is_fit = preloading.can_be_forked()
        prepared.agent = (
            agent if prepared.is_fit else msgspec.structs.replace(agent, shares="our own")
        )
        return prepared

    def _probe(self, surroundings: Surroundings) -> Loaded:
        """Import it once in a process of its own, to find its errors and its libraries."""
        try:
            with contextlib.closing(_OpenFunction(self, surroundings, is_probe=True)) as probe:
                return probe.load()
        except AgentFailed as error:
            raise InputError(str(error)) from None

    def open(self, surroundings: Surroundings) -> "_OpenFunction":
        opened = _OpenFunction(self, surroundings)
        try:
            opened.load()
        except BaseException:
            opened.close()
            raise
        return opened

    def loading(self, world: World, *, is_probe: bool = False) -> Loading:
        """Gather what the trial's process needs to know to import the function."""
        return Loading(
            folder=world.locate(self.folder or ""),
            target=self.target,
            function=self.function,
            params=self.params,
            input_params=self.input_params,
            start_folder=world.locate(self.start_folder),
            workdir=world.workdir,
            is_probe=is_probe,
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
        assert surroundings.launcher
        self._agent, self._surroundings, self._is_probe = agent, surroundings, is_probe
        self._world = surroundings.launcher.world
        self._supervisor = surroundings.launcher.supervisor
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = surroundings.launcher.start(lambda: self._serve(theirs))
        self._is_waiting = False

    def load(self) -> Loaded:
        loading = self._agent.loading(self._world, is_probe=self._is_probe)
        advice = 'Try importing it by hand, and keep its work under `if __name__ == "__main__"`.'
        try:
            loaded = self._exchange(loading, Loaded, IMPORT_SECONDS)
        except (AgentFailed, TimeoutError) as error:
            cause = str(error) or f"it took over {IMPORT_SECONDS} s"
            raise AgentFailed(f"the agent can't be imported: {cause}. {advice}") from None
        if loaded.error:
            raise AgentFailed(loaded.error, loaded.outage)
        return loaded

    def send(self, turn: NextTurn) -> Response:
        try:
            ended = self._exchange(turn, TurnEnded, self._surroundings.timeout)
        except TimeoutError:
            raise timed_out(self._surroundings.timeout) from None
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
        if self._agent.shares != "nothing":
            preloading.reseed()
            function_process.serve(channel)
        channel.set_inheritable(True)
        module, number = function_process.__name__, str(channel.fileno())
        become([self._world.locate(sys.executable), "-P", "-u", "-m", module, number])
