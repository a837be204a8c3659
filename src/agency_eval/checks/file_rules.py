"""Checks on the files that a trial left. A rule returns None for a pass, or says what happened."""

import fnmatch
import os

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
    pattern = os.path.normpath(pattern)
    patterns = (pattern, pattern.replace("**/", ""), f"{pattern}/*")
    found = [
        f"{path} ({change})"
        for path, change in changes.items()
        if any(fnmatch.fnmatchcase(path, each) for each in patterns)
    ]
    return f"it changed {listed(found, 5)}" if found else None
