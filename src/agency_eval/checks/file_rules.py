"""Checks on the files that a trial left. A rule returns None for a pass, or says what happened."""

import fnmatch
import os
from collections.abc import Iterable, Iterator

from msgspec import UNSET

from agency_eval.checks.check import FileText, MissingData, Subject
from agency_eval.checks.kept import KeptResult, kept_results
from agency_eval.checks.removed_keys import key_restorer, require_no_mark
from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.key_marks import holds_a_mark
from agency_eval.core.messages import listed, one_line
from agency_eval.core.secrets import without_secrets


def file_contains(wanted: FileText, subject: Subject) -> str | None:
    left = subject.left_files()
    kept = kept_results(left).get(json_text.encode(wanted).decode())
    if kept:
        return kept.problem
    stored = left.read(wanted.path)
    if stored and holds_a_mark(text := stored.decode(errors="replace")):
        whole = key_restorer(wanted, subject)(text)
        require_no_mark(whole, wanted.path)
        is_missing = _missing_text(wanted, whole.encode(errors="replace"))
        return is_missing and f"{wanted.path} holds {one_line(text, 200)!r}"
    return _missing_text(wanted, stored)


def settle_file_contains(wanted: FileText, content: bytes | None) -> dict[str, KeptResult]:
    """Return the result to keep with the run, so that no later edit of the project changes it."""
    return {json_text.encode(wanted).decode(): KeptResult(problem=_missing_text(wanted, content))}


def _missing_text(wanted: FileText, content: bytes | None) -> str | None:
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
    found = [f"{path} ({changes[path]})" for path in fitting(pattern, changes)]
    return f"it changed {listed(found, 5)}" if found else None


def fitting(pattern: str, paths: Iterable[str]) -> Iterator[str]:
    """Yield the paths that a `filesUnchanged` pattern stands for."""
    forms = [form for each in _alternatives(pattern) for form in _forms(each)]
    return (path for path in paths if any(fnmatch.fnmatchcase(path, form) for form in forms))


def guards_any(pattern: str, paths: Iterable[str]) -> bool:
    """Say whether a pattern fits one of these paths, or is for new files in a folder among them."""
    forms = []
    for each in _alternatives(pattern):
        folder, name = os.path.split(os.path.normpath(each.lstrip("/") or "."))
        if folder.startswith(os.pardir) or ("*" in name and not folder.strip("*")):
            return True
        forms += _forms(f"/{folder}".removesuffix("/**") if "*" in name else each)
    return any(fnmatch.fnmatchcase(path, form) for path in paths for form in forms) or "*" in forms


def _alternatives(pattern: str) -> list[str]:
    """Expand a pattern's braces, as a shell does."""
    import bracex

    try:
        return bracex.expand(pattern, keep_escapes=True)
    except bracex.ExpansionLimitException:
        raise InputError(
            f"filesUnchanged: {one_line(pattern, 100)} has too many alternatives. Use a * for some."
        ) from None


def _forms(pattern: str) -> list[str]:
    """List the `fnmatch` patterns that one of ours stands for, by the rules in docs/checks.md."""
    path = os.path.normpath(pattern.lstrip("/") or ".")
    if path == ".":
        return ["*"]
    forms = [path, path.replace("**/", "")]
    if "/" not in pattern.rstrip("/"):
        forms.append(f"*/{path}")
    return forms + [f"{folder}/*" for folder in forms]
