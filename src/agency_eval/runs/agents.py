"""The two kinds of agent, from the flags that name them."""

import os
import re
import shutil
from pathlib import Path

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.python_files import import_root, split_reference

TASK_MARK = "{task}"


class PythonAgent(msgspec.Struct, frozen=True, tag="python"):
    folder: str
    """Holds the agent's files."""
    start_folder: str
    """The working directory while it is imported."""
    target: str
    """A `.py` file relative to `folder`, or a module's name."""
    function: str
    import_once: bool = True


class CommandAgent(msgspec.Struct, frozen=True, tag="command"):
    folder: str
    start_folder: str
    """What relative paths in the command mean."""
    words: tuple[str, ...]
    script: int
    """Which word is the agent itself, for which an input's file never stands in."""


Agent = PythonAgent | CommandAgent


def python_agent(reference: str, *, import_once: bool) -> PythonAgent:
    target, function = split_reference(reference)
    path, here = Path(target).expanduser(), os.getcwd()
    if path.is_dir() and (path / "main.py").is_file():
        path /= "main.py"
    if path.suffix == ".agency" or (path / "main.agency").is_file():
        raise InputError(
            f"{target}: the Agency language is not supported here. Run it through the TypeScript "
            f"tool with --agent-cmd, as docs/running.md shows."
        )
    if path.is_file() and path.suffix == ".py":
        path = Path(os.path.abspath(path))
        root = import_root(path)
        relative = str(path.relative_to(root))
        return PythonAgent(str(root), here, relative, function or "main", import_once)
    if path.is_file():
        raise InputError(f"{target}: not a Python file. Run other languages with --agent-cmd.")
    if path.suffix == ".py" or not all(part.isidentifier() for part in target.split(".")):
        raise InputError(
            f"{target}: no such file. Write --agent FILE[:FUNCTION] or MODULE:FUNCTION."
        )
    return PythonAgent(here, here, target, function or "main", import_once)


def command_agent(command: str) -> CommandAgent:
    words = _split(command)
    if not any(TASK_MARK in word for word in words[1:]) or TASK_MARK in words[0]:
        raise InputError(
            f'--agent-cmd needs {TASK_MARK} in an argument, as in "python agent.py {TASK_MARK}".'
        )
    here = Path.cwd()
    # The agent is its script, or else the program itself if that is the user's own.
    is_own_program = "/" in words[0] and not os.path.isabs(words[0])
    script = next((n for n, word in enumerate(words) if n and os.path.isfile(word)), 0)
    folder = Path(os.path.abspath(words[script])).parent if script or is_own_program else here
    return CommandAgent(str(folder), str(here), tuple(words), script)


def check_program(agent: CommandAgent) -> None:
    program = agent.words[0]
    if not shutil.which(os.path.join(agent.start_folder, program) if "/" in program else program):
        raise InputError(
            f"--agent-cmd: {program!r} is not a program that can be run. Check its name and PATH."
        )


def command_line(agent: CommandAgent, task: str, workdir: str) -> list[str]:
    """The command for one input. It runs in `workdir`, so the agent's own paths become absolute."""

    def anchored(index: int, word: str) -> str:
        option, path = word.split("=", 1) if re.match(r"--?[\w-]+=", word) else ("", word)
        own = os.path.join(agent.start_folder, path)
        is_own = os.path.exists(own) if "/" in path else index > 0 and os.path.isfile(own)
        is_the_inputs = index not in (0, agent.script) and os.path.lexists(
            os.path.join(workdir, path)
        )
        if not is_own or is_the_inputs:
            return word
        return f"{option}={own}" if option else own

    return [
        word.replace(TASK_MARK, task) if TASK_MARK in word else anchored(index, word)
        for index, word in enumerate(agent.words)
    ]


def _split(command: str) -> list[str]:
    """Quotes group, as in Agency. A backslash is an ordinary character."""
    import shlex

    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return list(lexer) or [""]
    except ValueError:
        raise InputError("--agent-cmd has a quote that is never closed. Close it.") from None
