"""Which files make up an agent or an input, and whether they have changed."""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside
from agency_eval.core.limits import MAX_AGENT_FILES, MEGABYTE
from agency_eval.core.messages import warn

_GENERATED_FOLDERS = ("__pycache__", "node_modules")
# What tools leave behind by themselves, and so is no part of an input.
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store", "Thumbs.db")
REPORT_MARK = "<!-- Made by agency-eval -->"
_OUR_RESULT = re.compile(
    REPORT_MARK.encode() + rb'|"(record|verdict|checks|scores|ranking|calibration)Version": ?\d'
)
# Model weights and the like are told apart by size and time, which needs no reading.
_LARGEST_HASHED = 64 * MEGABYTE


def agent_files(folder: Path, runs_dir: Path) -> list[str]:
    """All under `folder` but dotfiles, what git ignores, environments, runs and their results."""
    ignored = _ignored_by_git(folder)
    files: list[str] = []
    for root, folders, names in os.walk(folder):
        here = Path(root)
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".")
            and name not in _GENERATED_FOLDERS
            and here / name not in ignored
            and here / name != runs_dir
            and not _is_environment_or_run(here / name)
        ]
        files += [
            (here / name).relative_to(folder).as_posix()
            for name in names
            if not name.startswith(".")
            and here / name not in ignored
            and os.path.isfile(here / name)
            and os.access(here / name, os.R_OK)
            and not _is_our_result(here / name)
        ]
        if len(files) > MAX_AGENT_FILES:  # Such as a home folder, which is not all the agent's.
            warn(
                f"{folder} holds over {MAX_AGENT_FILES:,} files, so those in its subfolders are "
                "not watched by --resume or sent to a cluster. Give the agent a folder of its own."
            )
            return sorted(name for name in files if "/" not in name)
    return sorted(files)


def file_digest(path: Path) -> str:
    status = path.stat()
    if status.st_size > _LARGEST_HASHED:
        return hashlib.sha256(f"{status.st_size} {status.st_mtime_ns}".encode()).hexdigest()
    return _content_digest(path)


def folder_digest(folder: Path) -> str:
    total = hashlib.sha256()
    try:
        for name in sorted(all_files(folder)):
            total.update(os.fsencode(name) + b"\0" + _content_digest(folder / name).encode())
    except OSError as error:
        raise InputError(
            f"{error.filename}: {error.strerror}. Make it readable or remove it."
        ) from None
    return total.hexdigest()


def all_files(folder: Path, *, follow_links: bool = True) -> Iterator[str]:
    for root, folders, names in os.walk(folder, followlinks=follow_links):
        skipped = not_copyable(root, folders + names)
        folders[:] = [name for name in folders if name not in skipped]
        yield from (
            Path(root, name).relative_to(folder).as_posix() for name in names if name not in skipped
        )


def not_copyable(folder: str, names: list[str]) -> set[str]:
    """Pick out caches, broken links, pipes, and links back to a folder that holds them."""

    def is_copyable(path: Path) -> bool:
        if path.is_symlink() and path.is_dir():
            return not any(is_inside(outer, path) for outer in path.parents)
        return path.is_file() or path.is_dir()

    return {name for name in names if name in _CACHES or not is_copyable(Path(folder, name))}


def _is_our_result(path: Path) -> bool:
    if path.suffix not in (".json", ".html", ".md", ".xml"):
        return path.name.endswith(".statelog.jsonl")
    with path.open("rb") as file:
        return _OUR_RESULT.search(file.read(100)) is not None


def _content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_environment_or_run(folder: Path) -> bool:
    def has(name: str) -> bool:
        return os.path.exists(folder / name)

    return (
        has("pyvenv.cfg")
        or has("conda-meta")
        or (has("config.json") and has("inputs") and _is_run(folder))
    )


def _is_run(folder: Path) -> bool:
    with (folder / "config.json").open("rb") as file:
        return b'"runId"' in file.read(64)


def _ignored_by_git(folder: Path) -> set[Path]:
    command = [
        "git",
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ]
    try:
        listing = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):  # No git, or not a repository.
        return set()
    return {folder / os.fsdecode(name) for name in listing.split(b"\0") if name}
