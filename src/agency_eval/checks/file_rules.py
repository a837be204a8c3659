"""Checks on the files that a trial left. A rule returns None for a pass, or says what happened."""

import fnmatch
import os
import re
from collections.abc import Iterable

from msgspec import UNSET

from agency_eval.checks.check import FileText, LeftFiles, MissingData, Subject
from agency_eval.checks.commands import Outcome, keep_outcomes, kept_outcomes
from agency_eval.core import json_text
from agency_eval.core.messages import listed, one_line
from agency_eval.core.secrets import without_secrets


def file_contains(wanted: FileText, subject: Subject) -> str | None:
    left = subject.left_files()
    kept = kept_outcomes(left).get(json_text.encode(wanted).decode())
    return kept.problem if kept else _lack(wanted, left.read(wanted.path))


def settle_file_contains(wanted: FileText, left: LeftFiles) -> None:
    """Keep the check's result with the run, so that no later edit of the project changes it."""
    key, outcomes = json_text.encode(wanted).decode(), kept_outcomes(left)
    if key not in outcomes:
        keep_outcomes(left, outcomes | {key: Outcome(None, _lack(wanted, left.read(wanted.path)))})


def _lack(wanted: FileText, content: bytes | None) -> str | None:
    if content is None:
        return f"there is no {wanted.path}"
    text = content.decode(errors="replace").replace("\r\n", "\n")
    if wanted.text.replace("\r\n", "\n") in text:
        return None
    return f"{wanted.path} holds {one_line(without_secrets(text[:20_000]), 200)!r}"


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


def guards_any(pattern: str, paths: Iterable[str]) -> bool:
    """Say whether a pattern fits one of these paths, or is for new files in a folder among them."""
    forms = []
    for each in _without_braces(pattern):
        folder, name = os.path.split(os.path.normpath(each.lstrip("/") or "."))
        if folder.startswith(os.pardir) or ("*" in name and not folder.strip("*")):
            return True
        forms += _forms(f"/{folder}".removesuffix("/**") if "*" in name else each)
    return any(fnmatch.fnmatchcase(path, form) for path in paths for form in forms) or "*" in forms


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
