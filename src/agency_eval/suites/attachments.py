"""The files that go with an input's task: finding them for a suite, and keeping them in a run."""

import contextlib
import hashlib
import mimetypes
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside, read_bytes, write_atomic
from agency_eval.core.folders import all_files
from agency_eval.core.limits import MAX_MEDIA_BYTES, MEGABYTE
from agency_eval.core.media import PDF, Media, media_of, type_by_name
from agency_eval.core.secrets import is_env_file, known_secrets, secret_remover
from agency_eval.wire.parts import media_in_part, texts_in

FOLDER = "attachments"
"""Within a run. It holds each attachment once, under its digest."""

Place = Literal["task", "message", "files"]


class Attachment(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True):
    """A file that the judge is shown with the task."""

    name: str
    media_type: str
    digest: str
    place: Place = "task"
    """Whether it comes with the task, has its mark in a message, or is among the input's files."""
    path: str = ""
    """Where it is read from: beside the suite, or in the run that the input was read from."""

    @property
    def mark(self) -> str:
        return Media(self.media_type, self.digest).mark

    def read(self) -> Media:
        """Return the file. It has no `data` if it is gone or has changed."""
        with contextlib.suppress(OSError, ValueError):
            if os.path.isfile(self.path) and os.path.getsize(self.path) <= MAX_MEDIA_BYTES:
                data = Path(self.path).read_bytes()
                if hashlib.sha256(data).hexdigest() == self.digest:
                    return Media(self.media_type, self.digest, data)
        return Media(self.media_type, self.digest)


class AttachmentFinder:
    """Finds the attachments of one suite, and reads each file once."""

    def __init__(self) -> None:
        self._known: dict[Path, Attachment] = {}
        self._media_in: dict[Path, dict[str, bool]] = {}

    def named(self, names: Iterable[str], folder: Path, where: str) -> list[Attachment]:
        """Return those that an input lists as its `attachments`."""
        return [self._attachment(folder / name, "task", where) for name in names]

    def in_messages(self, task: Any, folder: Path, where: str) -> list[Attachment]:
        """Return those that a task's messages name by a path, and put a mark in place of each."""
        found = []
        for message in task if isinstance(task, list) else ():
            parts = message.get("content")
            for index, part in enumerate(parts if isinstance(parts, list) else ()):
                media = media_in_part(part)
                if media and media.data is None and (name := _path_in(part)):
                    found.append(self._attachment(folder / name, "message", where))
                    parts[index] = {"type": "text", "text": found[-1].mark}
        return found

    def among_files(self, files: Path, wording: str, where: str) -> list[Attachment]:
        """Return those of an input's files that the task is about, going by its `wording`.

        A repository's logo is not, and a judge without sight must still be able to judge its code.
        """
        if files not in self._media_in:
            names = (name for name in all_files(files) if not name.startswith("."))
            self._media_in[files] = {name: type_by_name(name) is not None for name in names}
        is_media = self._media_in[files]
        has_only_media = all(is_media.values())
        chosen = (
            files / name
            for name in sorted(filter(is_media.__getitem__, is_media))
            if has_only_media
            or os.path.basename(name) in wording
            or ("/" not in name and type_by_name(name) == PDF)
        )
        inside = (path for path in chosen if is_inside(path, files) and path.is_file())
        return [self._attachment(path, "files", where) for path in inside]

    def _attachment(self, path: Path, place: Place, where: str) -> Attachment:
        if path not in self._known:
            self._known[path] = _described(path, place, where)
        return msgspec.structs.replace(self._known[path], place=place)


def store(attachments: Iterable[Attachment], run: Path) -> None:
    """Copy attachments into a run."""
    for attachment in attachments:
        kept = _kept_path(attachment, run)
        if not kept.exists() and (data := attachment.read().data) is not None:
            kept.parent.mkdir(exist_ok=True)
            write_atomic(kept, data)


def kept_in(attachments: Iterable[Attachment], run: Path) -> list[Attachment]:
    """Return a stored input's attachments, to be read from its run and from nowhere else."""
    return [
        msgspec.structs.replace(each, path=os.path.abspath(_kept_path(each, run)))
        for each in attachments
    ]


def _kept_path(attachment: Attachment, run: Path) -> Path:
    return run / FOLDER / os.path.basename(attachment.digest + Path(attachment.name).suffix.lower())


def _described(path: Path, place: Place, where: str) -> Attachment:
    if not os.path.isfile(path):
        raise InputError(f"{where}: there is no file {path} to attach. Name it from the suite.")
    if path.stat().st_size <= MAX_MEDIA_BYTES:
        stated = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
        data = read_bytes(path)
        if is_env_file(path.resolve().name) or secret_remover(known_secrets())(data) != data:
            raise InputError(f"{where}: {path} holds a key, and is not attached. Remove that.")
        media = media_of(data, stated)
    elif place == "files":  # The agent still gets it, and only the judge goes without.
        media = Media(type_by_name(path.name) or "", "")
    else:
        most = MAX_MEDIA_BYTES // MEGABYTE
        raise InputError(f"{where}: {path} is over {most} MB. Give it in a folder, as `files`.")
    return Attachment(path.name, media.media_type, media.digest, place, os.path.abspath(path))


def _path_in(part: dict[str, Any]) -> str | None:
    """Return the path by which a part names its file, unless it has a URL or an id for that."""
    without_label = {key: value for key, value in part.items() if key not in ("filename", "file")}
    names = (text.removeprefix("file://") for text in texts_in(without_label))
    return next((name for name in names if "://" not in name and type_by_name(name)), None)
