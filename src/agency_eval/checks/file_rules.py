"""Checks on the files that a trial left. A rule returns None for a pass, or says what happened."""

import fnmatch
import os
import re

from msgspec import UNSET

from agency_eval.checks.check import FileText, MissingData, Subject
from agency_eval.core.messages import listed, one_line


def file_contains(wanted: FileText, subject: Subject) -> str | None:
    content = subject.left_files().read(wanted.path)
    if content is None:
        return f"there is no {wanted.path}"
    text = content.decode(errors="replace").replace("\r\n", "\n")
    if wanted.text.replace("\r\n", "\n") in text:
        return None
    return f"{wanted.path} holds {one_line(text[:1000], 200)!r}"


def files_unchanged(pattern: str, subject: Subject) -> str | None:
    changes = subject.transcript.record.changed_files
    if changes is UNSET:
        raise MissingData("the files that it changed were not recorded")
    patterns = [form for each in _without_braces(pattern) for form in _forms(each)]
    found = [
        f"{path} ({change})"
        for path, change in changes.items()
        if any(fnmatch.fnmatchcase(path, each) for each in patterns)
    ]
    return f"it changed {listed(found, 5)}" if found else None


def _without_braces(pattern: str) -> list[str]:
    if not (found := re.fullmatch(r"([^{]*)\{([^}]*)\}(.*)", pattern)):
        return [pattern]
    return [x for part in found[2].split(",") for x in _without_braces(found[1] + part + found[3])]


def _forms(pattern: str) -> list[str]:
    """List what a pattern stands for: as in .gitignore, one without a slash holds at any depth."""
    is_anywhere = "/" not in pattern.rstrip("/")
    pattern = os.path.normpath(pattern.lstrip("/") or ".")
    starts = [pattern, pattern.replace("**/", ""), *[f"*/{pattern}"] * is_anywhere]
    return ["*"] if pattern == "." else [form for x in starts for form in (x, f"{x}/*")]
