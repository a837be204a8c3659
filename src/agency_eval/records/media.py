"""The changed files of a trial that a diff can't show."""

import contextlib
import hashlib
from pathlib import Path

from agency_eval.core.files import is_inside
from agency_eval.core.limits import MAX_MEDIA_BYTES
from agency_eval.core.media import HEAD_BYTES, Media, media_of, type_by_name, type_of
from agency_eval.records.record import FileChange


def changed_media(file: FileChange, workdir: str | None) -> Media | None:
    """Return a changed file if it is an image, a PDF, a sound or a video.

    It has no `data` if the run did not keep it.
    """
    named_type = type_by_name(file.path)
    if file.change == "deleted" or (file.diff is not None and not named_type):
        return None
    if path := _kept(file, workdir):
        with contextlib.suppress(OSError), path.open("rb") as kept:
            if not (media_type := type_of(kept.read(HEAD_BYTES))):
                return None
            if path.stat().st_size <= MAX_MEDIA_BYTES:
                return media_of(path.read_bytes())
            named_type = media_type
    return Media(named_type, file.digest or "") if named_type and file.diff is None else None


def content_digest(file: FileChange, workdir: str | None) -> str | None:
    """Return the digest of a changed file that has no diff, if that is known."""
    if file.diff is not None or file.change == "deleted":
        return None
    if file.digest is None and (path := _kept(file, workdir)):  # An earlier release stored none.
        with contextlib.suppress(OSError), path.open("rb") as kept:
            return hashlib.file_digest(kept, "sha256").hexdigest()
    return file.digest


def _kept(file: FileChange, workdir: str | None) -> Path | None:
    """Find the run's copy. A run may come from anywhere, so no path may lead out of it."""
    if workdir is None or "\0" in file.path:
        return None
    path = Path(workdir, file.path)
    return path if is_inside(path, workdir) and path.is_file() else None
