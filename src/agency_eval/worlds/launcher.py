"""The one place where a process starts in a world: an agent, a set-up, a service or a check."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

import msgspec

from agency_eval.core.secrets import without_secrets
from agency_eval.worlds.supervisor import Supervisor
from agency_eval.worlds.world import World

NOT_FOUND = 127
"""The exit code of a shell for a program that it can't find."""
_OUTPUT_KEPT = 2000


class Finished(msgspec.Struct):
    """How a command ended."""

    exit_code: int | None
    """None if it timed out."""
    problem: str | None = None
    """Unless it succeeded, how it ended and its last line, and then the end of its output."""


class Launcher:
    """Starts the processes of one trial.

    Each gets our own variables, then the world's and its version's, and last `variables`.
    """

    def __init__(
        self, world: World, supervisor: Supervisor, variables: Mapping[str, str] | None = None
    ) -> None:
        self.world, self.supervisor, self.variables = world, supervisor, dict(variables or {})
        self._commands = 0

    def start(self, child: Callable[[], NoReturn], folder: str | None = None) -> int:
        """Run `child` in a new process in the world, and return the process's id.

        It starts in `folder`, or else in the trial's working folder.
        """

        def enter_and_run() -> NoReturn:
            try:
                self.world.enter()
                os.environ.update(self.variables)
                change_folder(folder or self.world.workdir)
                child()
            except (OSError, ValueError) as error:
                os.write(2, f"it can't be started: {error}\n".encode(errors="replace"))
                os._exit(NOT_FOUND)

        return self.supervisor.start(enter_and_run)

    def run(self, command: str | Sequence[str], timeout: float) -> Finished:
        """Run a shell command, or a program with its arguments, and wait for it.

        What it leaves running goes on until the supervisor ends it.
        """
        self._commands += 1
        log = f"{self.world.logs}/command-{os.getpid()}-{self._commands}.txt"
        words = ["sh", "-c", self.world.relocate(command)] if isinstance(command, str) else command

        def child() -> NoReturn:
            # To a file, which a server that it starts can go on writing to.
            output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            os.dup2(output, 1)
            os.dup2(output, 2)
            become(words)

        try:
            exit_code = self.supervisor.wait(self.start(child), timeout)
        except TimeoutError:
            return Finished(None, self._problem(f"timed out after {timeout:g} s", log))
        if exit_code == 0:
            return Finished(0)
        return Finished(exit_code, self._problem(f"exited with code {exit_code}", log))

    def _problem(self, ending: str, log: str) -> str:
        said = ""
        if os.path.exists(log):
            with open(log, "rb") as output:
                output.seek(max(0, os.path.getsize(log) - 10 * _OUTPUT_KEPT))
                said = without_secrets(output.read().decode(errors="replace"))
        lines = said.replace(self.world.workdir, ".").strip()[-_OUTPUT_KEPT:].splitlines()
        if not lines:
            return ending
        # A summary shows only the start, and the last line is the one that names the error.
        headline = f"{ending}: {lines[-1]}"
        return headline if len(lines) == 1 else "\n".join([headline, *lines])


def become(words: Sequence[str]) -> NoReturn:
    """Replace a process that the launcher started with a program."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
        signal.signal(number, signal.SIG_DFL)
    os.execvp(words[0], [word.encode(errors="surrogateescape") for word in words])


def change_folder(folder: str) -> None:
    os.chdir(folder)
    os.environ["PWD"] = folder
    os.environ.pop("OLDPWD", None)
