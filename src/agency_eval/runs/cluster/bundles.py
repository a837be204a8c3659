"""Folders as bytes, for machines that share no file system."""

import io
import re
import tarfile
from collections.abc import Iterable
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside
from agency_eval.core.limits import MAX_BUNDLE_BYTES, MEGABYTE

_ENV_FILE = re.compile(r"\.env(rc|[._-].*)?|.*\.env")


def may_travel(folder: Path, name: str) -> bool:
    """Never a file of keys, nor a link to one or to anywhere outside `folder`."""
    path = folder / name
    is_env_file = any(
        _ENV_FILE.fullmatch(part) for part in (*Path(name).parts, path.resolve().name)
    )
    return is_inside(path, folder) and not is_env_file


def pack(folder: Path, names: Iterable[str]) -> bytes:
    buffer, total = io.BytesIO(), 0
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for name in names:
            total += (folder / name).stat().st_size
            if total > MAX_BUNDLE_BYTES:
                raise InputError(
                    f"{folder}: over {MAX_BUNDLE_BYTES // MEGABYTE} MB would have to travel. "
                    "Have git ignore large files, and put them on the workers."
                )
            archive.add(folder / name, name, recursive=False)
    return buffer.getvalue()


def unpack(bundle: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(bundle)) as archive:
        archive.extractall(folder, filter="data")
