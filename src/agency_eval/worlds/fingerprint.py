"""What a version is, by content: each file and variable that its trials are given."""

import contextlib
import fnmatch
import os
import time
from collections.abc import Iterable

import msgspec

from agency_eval.core.folders import CODE_SUFFIXES
from agency_eval.core.messages import listed
from agency_eval.core.secrets import is_env_file
from agency_eval.worlds.paths import is_within, is_within_any
from agency_eval.worlds.project import LOG_SUFFIXES
from agency_eval.worlds.revision import built_code
from agency_eval.worlds.source import Source
from agency_eval.worlds.variables import digest_variables, read_env_files

UNWATCHED = "AGENCY_EVAL_UNWATCHED"
"""The variable that lists the files and variables whose changes the user vouches for."""
_OF_OTHER_TOOLS = ("/.idea/", "/.vscode/", "/.hypothesis/", "/htmlcov/", "/.coverage", ".egg-info/")
_TEMPORARY = (*LOG_SUFFIXES, ".swp", "~", ".pid", "-shm")
_OUTPUT = "output"


class Fingerprint(msgspec.Struct):
    """A run stores this, so that `--resume` and `--reuse` never mix two versions."""

    files: dict[str, str] = {}
    """Each file's mode and content, by its path from the top of the project."""
    variables: dict[str, str] = {}
    hidden: list[str] = []
    """What its trials could not see, which another suite's trials may."""

    def differing_files(self, other: "Fingerprint") -> list[str]:
        """List the files that differ, but for those that either run hid or may have printed to."""
        hidden = {*other.hidden, *self.hidden}
        return [
            name
            for name in _differing(other.files, self.files)
            if not is_within_any(name, hidden)
            and _OUTPUT not in (other.files.get(name), self.files.get(name))
        ]

    def differing_variables(self, other: "Fingerprint") -> list[str]:
        return _differing(other.variables, self.variables)

    def change_since(self, earlier: "Fingerprint") -> str | None:
        """Say what differs from an earlier fingerprint, if anything does."""
        if files := self.differing_files(earlier):
            return f"the agent's files have changed ({listed(files, 5)})"
        if names := self.differing_variables(earlier):
            return f"variables have changed ({listed(names, 5)})"
        return None


def take_fingerprint(
    source: Source, agent_files: Iterable[str], *, has_setup: bool, has_own_data: bool
) -> Fingerprint:
    """Describe a version.

    Args:
        source: Its files.
        agent_files: The paths that are laid into inputs' files, which may lie within the suite.
        has_setup: Whether it builds its own code, so that today's build doesn't matter.
        has_own_data: False if trials work in the real files, and so change the ignored ones.
    """
    project = source.project
    ids = source.ids()
    if has_own_data:
        left_out = set(source.links)
        for root in project.checkouts if has_setup else ():
            left_out |= built_code(project, root, ())
        ids = {p: id for p, id in project.shared_ids.items() if _may_matter(p)} | ids
        if any(is_within_any(path, project.roots) for path in left_out):
            ids = {p: id for p, id in ids.items() if not is_within_any(p, left_out)}
    ids |= dict.fromkeys(_outputs(source), _OUTPUT)
    for path in agent_files:
        ids |= source.ids_under(path)
    variables = digest_variables(dict(os.environ))
    top = next(f"{root}/" for root in project.roots if is_within(os.getcwd(), root))
    variables["the current folder"] = os.path.relpath(os.getcwd(), top)
    env_files = filter(_is_env_file, project.files_of_keys)
    for path, values in read_env_files(env_files).items():
        if path in project.shared:
            name = path.removeprefix(top)
            variables |= {f"{key} in {name}": id for key, id in digest_variables(values).items()}
    files = {path.removeprefix(top): id for path, id in ids.items()}
    hidden = sorted(path.removeprefix(top) for path in project.hidden if path.startswith(top))
    return Fingerprint(files, variables, hidden)


def _may_matter(path: str) -> bool:
    is_others = any(mark in path for mark in _OF_OTHER_TOOLS)
    return not (is_others or path.endswith(_TEMPORARY) or _is_env_file(path))


def _is_env_file(path: str) -> bool:
    return ".env" in path and is_env_file(os.path.basename(path))


def _outputs(source: Source) -> list[str]:
    """List the files to which this command's own output may be going, as by `>` or `| tee`."""
    project, inodes, devices = source.project, set(), set()
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            inodes.add(os.fstat(descriptor).st_ino)
            devices.add(os.fstat(descriptor).st_dev)
    a_minute_ago = time.time() - 60
    return [
        path
        for files in (project.own, project.shared)
        for path, status in files.items()
        if (status.st_size == 0 or (status.st_ino in inodes and status.st_dev in devices))
        and status.st_mtime > a_minute_ago
        and not (path.endswith(CODE_SUFFIXES) or project.is_tracked(path))
    ]


def _differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    vouched = [name.strip().rstrip("/") for name in os.environ.get(UNWATCHED, "").split(",")]
    patterns = [
        form for name in filter(None, vouched) for form in (name, f"{name}/*", f"{name} in *")
    ]
    names = sorted({name for name, _ in one.items() ^ other.items()})
    return [name for name in names if not any(fnmatch.fnmatchcase(name, p) for p in patterns)]
