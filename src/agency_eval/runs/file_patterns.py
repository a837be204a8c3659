"""Refusing a `filesUnchanged` pattern that can see no change, as every trial would pass it."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from agency_eval.checks.check import Check
from agency_eval.checks.file_rules import fitting, guards_any
from agency_eval.core.errors import InputError
from agency_eval.core.folders import holds_dependencies, holds_runs
from agency_eval.suites.inputs import Input
from agency_eval.worlds.paths import files_under, is_within


def require_guarded_files(checks: Iterable[tuple[Check, Input]]) -> None:
    """Raise InputError for a pattern that fits the files of none of the inputs that have it."""
    folders: dict[str, set[str]] = {}
    for check, item in checks:
        if isinstance(pattern := check.files_unchanged, str):
            folders.setdefault(pattern, set()).add(str(item.files or os.curdir))
    for pattern, places in folders.items():
        # Without an input's files, as for a run from another machine, nothing can be said.
        if all(os.path.isdir(place) and not guards_any(pattern, _paths(place)) for place in places):
            place = "the project" if places == {os.curdir} else "its inputs' files"
            raise InputError(
                f"filesUnchanged: {pattern} matches nothing in {place}. Correct it, as a path "
                "from the working directory. To forbid a new file, put a * in its name."
            )


def refuse_guarded_links(suite: list[Input], links: list[str]) -> None:
    """Raise InputError for a pattern that fits a linked file, whose changes can't be seen."""
    checks = (check for item in suite if not item.files_digest for check in item.checks)
    patterns = {check.files_unchanged for check in checks if isinstance(check.files_unchanged, str)}
    for link in (link for link in links if patterns and is_within(link, os.getcwd())):
        top = os.path.relpath(link)
        names = [top, *(top + name for name in files_under(link))]
        for pattern in patterns:
            if name := next(fitting(pattern, names), None):
                raise InputError(
                    f"filesUnchanged: {pattern} fits {name}, but --link shares the real one, whose "
                    "changes can't be seen. Narrow the pattern, or drop the link."
                )


def _paths(folder: str) -> Iterator[str]:
    for root, folders, files in os.walk(folder):
        yield from (os.path.relpath(os.path.join(root, name), folder) for name in folders + files)
        folders[:] = [name for name in folders if _is_watched(Path(root, name))]


def _is_watched(folder: Path) -> bool:
    return not (folder.name == ".git" or holds_dependencies(folder) or holds_runs(folder))
