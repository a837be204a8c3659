"""Kinds of file and folder, the files that make up an input, and removing folders."""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside
from agency_eval.core.limits import MEGABYTE

DEPENDENCY_FOLDERS = ("node_modules", "site-packages", ".tox", ".nox", ".pixi", ".terraform")
DEPENDENCY_MARKS = ("pyvenv.cfg", "conda-meta")
CODE_SUFFIXES = (
    *(".py", ".pyc", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx", ".tsbuildinfo", ".wasm"),
    *(".sh", ".rb", ".go", ".rs", ".php", ".agency", ".jar", ".class", ".dll", ".so", ".dylib"),
    *(".node", ".o", ".a"),
)
RESULT_SUFFIXES = (".json", ".html", ".md", ".xml", ".csv", ".statelog.jsonl")
# What tools leave behind by themselves, and so is no part of an input.
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store", "Thumbs.db")
SCRATCH_PREFIX = "agency-eval-trials-"
RUNS_GITIGNORE = b"# Made by agency-eval, as runs are large and may hold private text.\n*\n"
REPORT_MARK = "<!-- Made by agency-eval -->"
_OUR_RESULT = re.compile(
    REPORT_MARK.encode()
    + rb'|"(record|verdict|checks|scores|ranking|calibration|overview)Version": ?\d'
    + rb'|^\xef\xbb\xbf"(inputId","(trial|judge)|run","rating|pathA","pathB)",'
)
# Model weights and the like are told apart by size and time, which needs no reading.
_LARGEST_HASHED = 64 * MEGABYTE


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
    """Pick out caches, runs, broken links, pipes, and links back to a folder that holds them."""

    def is_copyable(path: Path) -> bool:
        if path.is_symlink() and path.is_dir():
            return not any(is_inside(outer, path) for outer in path.parents)
        # A `.git` file leads to a repository elsewhere, which the agent could then commit to.
        return (path.is_file() and path.name != ".git") or (path.is_dir() and not holds_runs(path))

    return {name for name in names if name in CACHES or not is_copyable(Path(folder, name))}


def is_our_result(path: Path) -> bool:
    """Say whether a file is a log, a result or a report that this tool wrote."""
    if path.name.endswith(".statelog.jsonl"):
        return True
    return path.suffix in RESULT_SUFFIXES and _OUR_RESULT.search(_start_of(path)) is not None


def holds_dependencies(folder: Path) -> bool:
    """Say whether a folder is a virtual environment or the like."""
    marks = (os.path.join(folder, name) for name in DEPENDENCY_MARKS)
    return folder.name in DEPENDENCY_FOLDERS or any(map(os.path.exists, marks))


def holds_runs(folder: Path) -> bool:
    """Say whether a folder is a run, or one that this tool made to keep runs in."""
    if os.path.isdir(folder / "inputs") and b'"runId"' in _start_of(folder / "config.json"):
        return True
    return _start_of(folder / ".gitignore") == RUNS_GITIGNORE


def remove_tree(path: StrPath) -> None:
    """Remove a file or a folder if it is there, even one that an agent made read-only."""
    if os.path.islink(path) or not os.path.isdir(path):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.exists(path):
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove_tree(os.path.join(path, name))
        os.rmdir(path)


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(100)
    except OSError:
        return b""


def _content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
