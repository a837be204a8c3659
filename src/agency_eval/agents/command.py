"""An agent that is a command, which is run once for each turn."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NoReturn

from msgspec import UNSET

from agency_eval.agents import attachments, environment
from agency_eval.agents.conversation import scripted_turns
from agency_eval.agents.options import AgentOptions
from agency_eval.agents.outages import TRY_AGAIN_EXIT_CODE, Outage
from agency_eval.agents.protocol import (
    PLACEHOLDER,
    Agent,
    AgentFailed,
    NextTurn,
    Prepared,
    Response,
    Surroundings,
    TrialUnfinished,
    filled,
    require_used,
    timed_out,
)
from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.limits import MAX_PRINTED_BYTES, MEGABYTE
from agency_eval.core.secrets import without_secrets
from agency_eval.suites.inputs import Input
from agency_eval.worlds.launcher import become

_LONGEST_ARGUMENT = 128 * 1024 - 1  # Linux's limit, in bytes.
_USE_STDIN = "Add --agent-stdin to send it on standard input"


class CommandAgent(Agent, frozen=True, kw_only=True, tag="command"):
    words: tuple[str, ...]
    script: int
    """Which word is the agent itself, for which an input's file never stands in."""
    stdin: Literal["task", "messages"] | None = None

    def entry_file(self) -> str | None:
        path = os.path.join(self.start_folder, self.words[self.script])
        return os.path.realpath(path) if os.path.isfile(path) else None

    def program(self) -> str:
        return self.words[0]

    def check_input(self, item: Input) -> None:
        for turn in scripted_turns(item):
            if problem := self.unfit_argument(turn):
                raise InputError(f"the input {item.id} can't be given to the command: {problem}.")

    def prepare(self, surroundings: Surroundings) -> Prepared:
        assert surroundings.launcher
        world, program = surroundings.launcher.world, filled(self.words[0], self.params)
        if "/" in program:
            program = world.locate(os.path.join(self.start_folder, program))
        with world.visit():
            os.chdir(world.workdir)
            found = shutil.which(program, path=world.relocate(os.environ.get("PATH", os.defpath)))
        if not (found or PLACEHOLDER.search(program)):
            raise InputError(
                f"--agent-cmd: {self.words[0]!r} is not a program that can be run. "
                "Check its name and PATH."
            )
        script = os.path.join(self.start_folder, self.words[self.script])
        return Prepared([script] if os.path.isfile(script) else [])

    def open(self, surroundings: Surroundings) -> "_OpenCommand":
        return _OpenCommand(self, surroundings)

    def unfit_argument(self, turn: NextTurn) -> str | None:
        """Say why a turn can't reach the command as text in an argument, and what to do."""
        for index, word in enumerate(self.words):
            if not {"task", "messages"}.isdisjoint(PLACEHOLDER.findall(word)):
                text = filled(word, self.values(turn, ""))
                if len(text.encode()) > _LONGEST_ARGUMENT or "\0" in text:
                    return f"it is over 128 KB, or holds a NUL character. {_USE_STDIN}"
                if text[:1] == "-" and word[0] != "-" and "--" not in self.words[:index]:
                    return (
                        f"it starts with '-', and would be taken for an option. {_USE_STDIN}, "
                        "or write the argument as `-- {task}` or `--option={task}`"
                    )
        return None

    def takes_attachments(self, word: str) -> bool:
        """Say whether a word of the command is to be repeated for each attachment."""
        return attachments.NAME in set(PLACEHOLDER.findall(word)) - self.params.keys()

    def values(self, turn: NextTurn, trial_id: str) -> dict[str, Any]:
        """Return what each placeholder stands for in this turn."""
        own = {"task": turn.latest, "messages": turn.messages, "conversation": trial_id}
        return self.params | own


def command_agent(options: AgentOptions) -> CommandAgent:
    """Describe the agent of `--agent-cmd`."""
    command, stdin = options.agent_cmd or "", options.agent_stdin
    words = _split(command)
    if stdin not in (None, "task", "messages"):
        raise InputError(f"--agent-stdin {stdin}: use task or messages.")
    takes_it = [bool(re.search(r"\{(task|messages)\}", word)) for word in words]
    if takes_it[0] or not (stdin or any(takes_it)):
        raise InputError(
            "--agent-cmd needs {task} or {messages} in an argument, as in "
            '"python agent.py {task}", or else --agent-stdin.'
        )
    require_used(options.params, command, "--agent-cmd")
    here = os.getcwd()
    # The agent is its script, or else the program itself if that is the user's own.
    is_own_program = "/" in words[0] and not os.path.isabs(words[0])
    script = next((n for n, word in enumerate(words) if n and os.path.isfile(word)), 0)
    folder = os.path.dirname(os.path.abspath(words[script])) if script or is_own_program else here
    return CommandAgent(
        label=without_secrets(command),
        params=dict(options.params),
        folder=folder,
        start_folder=here,
        words=tuple(words),
        script=script,
        stdin=None if stdin is None else "task" if stdin == "task" else "messages",
    )


class _OpenCommand:
    def __init__(self, agent: CommandAgent, surroundings: Surroundings) -> None:
        assert surroundings.launcher
        self._agent, self._surroundings = agent, surroundings
        self._launcher = surroundings.launcher
        self._world, self._supervisor = self._launcher.world, self._launcher.supervisor
        self._stdin = Path(self._world.logs, "stdin")

    def send(self, turn: NextTurn) -> Response:
        agent, supervisor, timeout = self._agent, self._supervisor, self._surroundings.timeout
        if problem := agent.unfit_argument(turn):
            raise TrialUnfinished(f"a message can't be given to the command: {problem}")
        values = agent.values(turn, self._surroundings.trial_id)
        paths = attachments.lay_out(turn)
        if not any(map(agent.takes_attachments, agent.words)):
            values["task"] = attachments.task_naming(values["task"], paths)
        if agent.stdin:
            text = json_text.value_text(values[agent.stdin])
            self._stdin.write_bytes(text.encode())
        printed_before = supervisor.stdout.size
        try:
            process = self._launcher.start(lambda: self._run(turn, values, paths))
            exit_code = supervisor.wait(process, timeout)
        except TimeoutError:
            raise timed_out(timeout) from None
        if exit_code:
            cause = supervisor.describe_exit(exit_code)
            raise AgentFailed(cause, Outage(cause) if exit_code == TRY_AGAIN_EXIT_CODE else None)
        if supervisor.stdout.size > MAX_PRINTED_BYTES:
            return Response(
                lost=f"it printed over {MAX_PRINTED_BYTES // MEGABYTE} MB as its output"
            )
        output = supervisor.stdout.head[printed_before:].decode(errors="replace").rstrip("\r\n")
        return Response(output or UNSET)

    def close(self) -> None:
        self._supervisor.end_all()

    def _run(self, turn: NextTurn, values: dict[str, Any], paths: list[str]) -> NoReturn:
        agent = self._agent
        if "-m" in agent.words[1:3]:  # So that `python -m agent` finds its module.
            folders = (self._world.locate(agent.start_folder), os.environ.get("PYTHONPATH"))
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        environment.point_at_statelog(turn.statelog)
        if agent.stdin:
            os.dup2(os.open(self._stdin, os.O_RDONLY), 0)
        become(list(self._words(values, paths)))

    def _words(self, values: dict[str, Any], paths: list[str]) -> Iterator[str]:
        """Fill in the command. In an input's own files, its paths into the project are absolute."""
        agent, world = self._agent, self._world
        is_at_home = world.workdir == world.locate(agent.start_folder)
        for index, word in enumerate(agent.words):
            if agent.takes_attachments(word):
                yield from (filled(word, values | {attachments.NAME: each}) for each in paths)
                continue
            option, path = word.split("=", 1) if re.match(r"--?[\w-]+=", word) else ("", word)
            path = filled(path, agent.params)
            own = world.locate(os.path.join(agent.start_folder, path))
            if index in (0, agent.script):
                is_anchored = "/" in path or index > 0
            elif os.path.isabs(path):
                is_anchored = own != path
            else:
                is_own = os.path.exists(own) if "/" in path else os.path.isfile(own)
                is_the_inputs = os.path.lexists(os.path.join(world.workdir, path))
                is_anchored = is_own and not (is_at_home or is_the_inputs)
            if is_anchored:
                yield f"{option}={own}" if option else own
            else:
                yield filled(world.relocate(word), values)


def _split(command: str) -> list[str]:
    """Split a command into words. Quotes group, as in Agency, and a backslash is ordinary."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return list(lexer) or [""]
    except ValueError:
        raise InputError("--agent-cmd has a quote that is never closed. Close it.") from None
