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
from agency_eval.runs.revision import Revision, uncommitted

_LOGS = (".log", ".out", ".err")
# These differ from one shell to the next, and say nothing of the agent.
_SHELL_VARIABLES = ("PWD", "OLDPWD", "SHLVL", "TERM", "COLUMNS", "LINES", "PATH", "TMPDIR")
_MENTION = r"""(?:["'`$]|\$\{|\benv\.)([A-Z][A-Z0-9_]+)\b"""


def version_of(agent: Agent, revision: Revision | None, hidden: list[Path]) -> dict[str, Any]:
    """Return the agent's commit, what it has beyond that, and its folder within the repository."""
    folder = agent.folder or os.curdir
    if revision:
        commit, root, is_clean, changes = revision.commit, revision.root, True, {}
    elif commit := git(folder, "rev-parse", "--verify", "HEAD") or "":
        root = git(folder, "rev-parse", "--show-toplevel") or folder
        is_clean = git(root, "status", "--porcelain") == ""
        changes = {} if is_clean else uncommitted(root, hidden)
    else:
        return {"git": None, "folder": os.path.relpath(folder)}
    return {
        "git": {"commit": commit, "clean": is_clean},
        "uncommitted": changes,
        "folder": os.path.relpath(os.path.realpath(folder), root),
    }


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
            files |= self._versioned(self._project)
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
        if differing := self.changed_variables(provenance):
            return f"a variable that the agent reads has changed ({listed(differing, 5)})"
        return None

    def changed_variables(self, provenance: dict[str, Any]) -> list[str]:
        """List the variables that a run's agent read, and that are now otherwise."""
        stored, values = provenance.get("agent", {}).get("variables", {}), self._values()
        return [name for name, old in stored.items() if old != _short_digest(values.get(name))]

    def _values(self) -> dict[str, str | None]:
        return self._from_files | dict(os.environ)

    def _versioned(self, project: Project) -> set[str]:
        """Pick out the copied files that git tracks, and others unless it ignores or hides them."""
        root = git(self._folder, "rev-parse", "--show-toplevel") or ""

        def listed_by_git(*options: str) -> set[str]:
            names = git(root, "ls-files", "-z", *options) if root else None
            return {os.path.join(root, name) for name in (names or "").split("\0")}

        tracked, untracked = listed_by_git(), listed_by_git("--others", "--exclude-standard")
        here = os.path.realpath(os.curdir)

        def counts(file: str) -> bool:
            if file.endswith(_LOGS) or is_env_file(os.path.basename(file)):
                return False
            is_ignored = root and file.startswith(f"{root}/") and file not in untracked
            is_hidden = re.search(r"(^|/)\.(?!\./)", os.path.relpath(file, here))
            return file in tracked or not (is_ignored or is_hidden)

        return set(filter(counts, project.files))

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
        """Digest each variable that the code names, set or not. A key may be renewed."""
        files = (os.path.join(self._folder, name) for name in names)
        texts = [self._agent.label, *code_texts(files)]
        mentioned = {name for text in texts for name in re.findall(_MENTION, text)}
        values = self._values()
        return {
            name: _short_digest(values.get(name))
            for name in sorted(mentioned.difference(_SHELL_VARIABLES))
            if not (is_secret_name(name) or secrets_among({name: values.get(name)}))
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
