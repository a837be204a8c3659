"""What a trial changed in its world, as a run stores it."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from agency_eval.core.secrets import copy_if_it_holds_secrets, is_env_file, removable_secrets
from agency_eval.records.record import Change, FileChange
from agency_eval.worlds.checkpoint import Checkpoint
from agency_eval.worlds.paths import copy_file

_LARGEST_DIFFED = 200_000
_MOST_DIFF_CHARACTERS = 2_000_000


def describe_changes(start: Checkpoint, name_of: Callable[[str], str]) -> list[FileChange]:
    """Describe what has changed since a checkpoint. `name_of` names a path for the user."""
    found, room = [], _MOST_DIFF_CHARACTERS
    for path in start.changed():
        old, new = start.earlier(path), start.current(path)
        change: Change = "modified"  # As is a folder of dependencies, which is neither file.
        if old is None and new is not None:
            change = "added"
        elif old is not None and new is None:
            change = "deleted"
        diff = _diff(old, new) if (old or new) and room > 0 else None
        room -= len(diff or "")
        digest = _digest(new) if new and diff is None else None
        found.append(FileChange(name_of(path), change, diff, digest))
    return found


def keep_files(
    folder: str, names: Iterable[str], target: Path, without_secrets: Callable[[bytes], bytes]
) -> None:
    """Copy files of a working folder into the run, without any key or file of keys."""
    secrets = removable_secrets()

    def cleaned(path: str) -> str:
        return os.fsdecode(without_secrets(os.fsencode(path)))

    for name in names:
        source, kept = f"{folder}/{name}", target / cleaned(name)
        if any(map(is_env_file, name.split("/"))):
            continue
        kept.parent.mkdir(parents=True, exist_ok=True)
        if os.path.islink(source):
            os.symlink(cleaned(os.readlink(source)), kept)
        elif os.path.isfile(source):
            if not os.access(source, os.R_OK):
                os.chmod(source, os.stat(source).st_mode | 0o600)
            if not copy_if_it_holds_secrets(source, kept, secrets):
                copy_file(source, str(kept))


def _diff(old: str | None, new: str | None) -> str | None:
    """Return a unified diff without its header, or None if the file is not one to show."""
    import difflib

    before, after = _lines(old), _lines(new)
    if before is None or after is None:
        return None
    return "\n".join(list(difflib.unified_diff(before, after, lineterm=""))[2:])


def _digest(path: str) -> str | None:
    """Digest a file that has no diff, so that two trials can be told apart by it."""
    if is_env_file(os.path.basename(path)) or os.path.islink(path) or not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        if os.path.isfile(log := f"{path}-wal"):  # SQLite's latest rows may be only there.
            digest.update(Path(log).read_bytes())
        return digest.hexdigest()
    except OSError:
        return None


def _lines(path: str | None) -> list[str] | None:
    if path is None:
        return []
    if is_env_file(os.path.basename(path)) or os.path.islink(path):
        return None
    try:
        text = (
            Path(path).read_bytes().decode() if os.path.getsize(path) <= _LARGEST_DIFFED else "\0"
        )
    except (OSError, UnicodeDecodeError):
        return None
    if "\0" in text:
        return None
    return text.removesuffix("\n").split("\n") if text else []
