"""Which files make up an agent or an input, and whether they have changed."""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside
from agency_eval.core.limits import MAX_AGENT_FILES, MEGABYTE
from agency_eval.core.messages import one_line, warn

_DEPENDENCY_FOLDERS = ("node_modules", "site-packages", ".tox", ".nox", ".pixi")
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


def agent_files(folder: Path) -> list[str]:
    """All under `folder` but dotfiles, what git ignores, environments, runs and their results."""
    ignored = _ignored_by_git(folder)
    files: list[str] = []
    for root, folders, names in os.walk(folder):
        here = Path(root)
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".")
            and name not in CACHES
            and here / name not in ignored
            and not (holds_dependencies(here / name) or holds_runs(here / name))
        ]
        files += [
            (here / name).relative_to(folder).as_posix()
            for name in names
            if not name.startswith(".")
            and here / name not in ignored
            and os.path.isfile(here / name)
            and os.access(here / name, os.R_OK)
            and not is_our_result(here / name)
        ]
        if len(files) > MAX_AGENT_FILES:  # Such as a home folder, which is not all the agent's.
            warn(
                f"{folder} holds over {MAX_AGENT_FILES:,} files, so those in its subfolders are "
                "not watched by --resume. Give the agent a folder of its own."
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
    """Pick out caches, runs, broken links, pipes, and links back to a folder that holds them."""

    def is_copyable(path: Path) -> bool:
        if path.is_symlink() and path.is_dir():
            return not any(is_inside(outer, path) for outer in path.parents)
        # A `.git` file leads to a repository elsewhere, which the agent could then commit to.
        return (path.is_file() and path.name != ".git") or (path.is_dir() and not holds_runs(path))

    return {name for name in names if name in CACHES or not is_copyable(Path(folder, name))}


def is_our_result(path: Path) -> bool:
    """Say whether a file is a log, a result or a report that this tool wrote."""
    if path.suffix not in (".json", ".html", ".md", ".xml", ".csv"):
        return path.name.endswith(".statelog.jsonl")
    return _OUR_RESULT.search(_start_of(path)) is not None


def holds_dependencies(folder: Path) -> bool:
    """Say whether a folder is a virtual environment or the like."""
    marks = (os.path.join(folder, name) for name in ("pyvenv.cfg", "conda-meta"))
    return folder.name in _DEPENDENCY_FOLDERS or any(map(os.path.exists, marks))


def holds_runs(folder: Path) -> bool:
    """Say whether a folder is a run, or one that this tool made to keep runs in."""
    if os.path.isdir(folder / "inputs") and b'"runId"' in _start_of(folder / "config.json"):
        return True
    return _start_of(folder / ".gitignore") == RUNS_GITIGNORE


def git(folder: StrPath, *arguments: str) -> str | None:
    """Return what git prints, or None if it fails, as it does outside a repository."""
    try:
        return run_git(folder, *arguments).rstrip("\n")
    except (OSError, InputError):
        return None


def run_git(
    folder: StrPath, *arguments: str, variables: dict[str, str] | None = None, given: str = ""
) -> str:
    """Return what git prints, without running any hook. Raises InputError if it fails."""
    import subprocess

    settings = ("core.splitIndex=false", "core.hooksPath=/dev/null", "core.fsmonitor=false")
    done = subprocess.run(
        ["git", "--no-optional-locks", *(f for s in settings for f in ("-c", s)), *arguments],
        cwd=folder,
        env=os.environ | (variables or {}),
        input=os.fsencode(given),
        capture_output=True,
    )
    if done.returncode:
        said = one_line(done.stderr.decode(errors="replace"), 300)
        raise InputError(f"{folder}: git can't read the repository: {said}. Fix that first.")
    return os.fsdecode(done.stdout)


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


def lay_over(source: Path, target: Path, *, follow_links: bool) -> None:
    """Copy files into `target`, in place of any file or link in their way, and through no link."""
    kept = (path for path in source.rglob("*") if path.is_symlink() or path.is_file())
    for name in all_files(source) if follow_links else (p.relative_to(source) for p in kept):
        path = target
        for part in Path(name).parts[:-1]:
            if (path := path / part).is_symlink() or not path.is_dir():
                remove_tree(path)
                path.mkdir()
        remove_tree(target / name)
        shutil.copy2(source / name, target / name, follow_symlinks=follow_links)


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(100)
    except OSError:
        return b""


def _content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _ignored_by_git(folder: Path) -> set[Path]:
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {folder / name for name in (git(folder, "ls-files", *options) or "").split("\0") if name}
