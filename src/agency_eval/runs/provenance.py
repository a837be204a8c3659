"""Which version of the agent a run holds: its commit, its files and its variables."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from agency_eval.agents.protocol import Agent
from agency_eval.core.files import StrPath
from agency_eval.core.folders import agent_files, file_digest, git
from agency_eval.core.messages import listed
from agency_eval.core.secrets import is_env_file, is_secret_name, remember_secrets, secrets_among
from agency_eval.runs.project import CODE_SUFFIXES, Project, code_texts

_LOGS = (".log", ".out", ".err")
# These differ from one shell to the next, and say nothing of the agent.
_SHELL_VARIABLES = ("PWD", "OLDPWD", "SHLVL", "TERM", "COLUMNS", "LINES", "PATH", "TMPDIR")
_MENTION = r"""(?:["'`$]|\$\{|\benv\.)([A-Z][A-Z0-9_]+)\b"""


def git_state(folder: StrPath) -> dict[str, Any] | None:
    """Return a folder's commit and whether its tree is clean, or None outside a repository."""
    commit = git(folder, "rev-parse", "--verify", "HEAD")
    if commit is None:
        return None
    return {"commit": commit, "clean": git(folder, "status", "--porcelain") == ""}


class Watch:
    """The files and the variables that must stay as they are for a run to be resumed."""

    def __init__(
        self, agent: Agent, project: Project | None, hidden: list[Path], *, is_fixed: bool
    ) -> None:
        """The files of an agent that `is_fixed` come from a commit, and so can't change."""
        self._agent, self._project, self._is_fixed = agent, project, is_fixed
        self._hidden = {os.path.realpath(path) for path in hidden}
        self._folder = agent.folder or ""
        nearby = [Path(folder, ".env") for folder in (os.curdir, agent.folder) if folder]
        copied = (
            (file for file in project.files if is_env_file(os.path.basename(file)))
            if project
            else ()
        )
        self._from_files: dict[str, str | None] = {}
        for file in filter(os.path.isfile, [*copied, *nearby]):
            variables = _read_env_file(file)
            remember_secrets(secrets_among(variables))
            self._from_files |= variables

    def describe(self, sources: Iterable[str]) -> dict[str, Any]:
        """Return the digests to store. `sources` are files that the agent is known to load."""
        if not self._folder:
            return {"closure": []}
        files = {*self._files_in(self._folder), *map(os.path.realpath, sources)}
        if self._project:
            files |= self._project.files.keys() & self._files_in(os.curdir)
        names = sorted(os.path.relpath(file, os.path.realpath(self._folder)) for file in files)
        closure = [{"file": name, "sha256": self._digest(name)} for name in names]
        return {"closure": [] if self._is_fixed else closure, "variables": self._variables(names)}

    def change_since(self, provenance: dict[str, Any]) -> str | None:
        """Say what has changed since a run stored its description, if anything has."""
        if not self._folder or self._is_fixed:
            return None
        stored = provenance.get("agent", {})
        before = {entry["file"]: entry["sha256"] for entry in stored.get("closure", [])}
        changed = [name for name, old in before.items() if old and old != self._digest(name)]
        root = os.path.realpath(self._folder)
        changed += [
            name
            for file in self._files_in(self._folder)
            if (name := os.path.relpath(file, root)) not in before
            and os.path.getsize(file)
            and not _is_our_output(file)
        ]
        if changed:
            return f"the agent's files have changed ({listed(sorted(changed), 5)})"
        now = self._variables(before)
        if differing := {name for name, _ in stored.get("variables", now).items() ^ now.items()}:
            return f"a variable that the agent reads has changed ({listed(sorted(differing), 5)})"
        return None

    def changed_variables(self, provenance: dict[str, Any]) -> list[str]:
        """List the variables that were set for a run's agent, and are now otherwise."""
        stored, values = provenance.get("agent", {}).get("variables", {}), self._values()
        return [name for name, old in stored.items() if old != _short_digest(values.get(name))]

    def _values(self) -> dict[str, str | None]:
        return self._from_files | dict(os.environ)

    def _files_in(self, folder: str) -> set[str]:
        root = Path(folder).resolve()
        files = (str(root / name) for name in agent_files(root))
        return {file for file in files if file not in self._hidden and not file.endswith(_LOGS)}

    def _digest(self, name: str) -> str | None:
        """Return a file's digest, or None if it is gone or may be where our output goes."""
        path = Path(os.path.realpath(self._folder), name)
        with contextlib.suppress(OSError):
            # What is empty as a run starts may be where its output is sent, as by `| tee`.
            if name.endswith(CODE_SUFFIXES) or (path.stat().st_size and not _is_our_output(path)):
                return file_digest(path)
        return None

    def _variables(self, names: Iterable[str]) -> dict[str, str]:
        """Digest each variable that is set and that the code names. A key may be renewed."""
        files = (os.path.join(self._folder, name) for name in names)
        texts = [self._agent.label, *code_texts(files)]
        mentioned = {name for text in texts for name in re.findall(_MENTION, text)}
        values = self._values()
        return {
            name: _short_digest(value)
            for name in sorted(mentioned.difference(_SHELL_VARIABLES))
            if (value := values.get(name)) is not None
            and not (is_secret_name(name) or secrets_among({name: value}))
        }


def _short_digest(value: str | None) -> str:
    return "" if value is None else hashlib.sha256(os.fsencode(value)).hexdigest()[:16]


def _is_our_output(file: StrPath) -> bool:
    with contextlib.suppress(OSError):
        return any(os.path.samestat(os.stat(file), os.fstat(stream)) for stream in (1, 2))
    return False


def _read_env_file(path: StrPath) -> dict[str, str | None]:
    import io
    import logging

    import dotenv

    logging.getLogger("dotenv.main").setLevel(logging.ERROR)  # It warns of each line of shell.
    try:
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return {}
    return dict(dotenv.dotenv_values(stream=io.StringIO(text)))
