"""Folders as bytes, for machines that share no file system."""

import io
import re
import tarfile
from collections.abc import Iterable
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside
from agency_eval.core.limits import MAX_BUNDLE_BYTES, MEGABYTE
from agency_eval.core.secrets import is_env_file

_KEY_FILE = re.compile(
    r".*\.(pem|key|p12|pfx)|\.(netrc|npmrc|pypirc|ssh|aws)|id_(rsa|ed25519|ecdsa)"
    r"|.*(credential|secret|service.?account|token).*\.(json|ya?ml|toml|txt)",
    re.I,
)


def may_travel(folder: Path, name: str) -> bool:
    """Say whether a file may be sent: no .env file may, nor a link to one or out of `folder`."""
    path = folder / name
    return is_inside(path, folder) and not any(
        map(is_env_file, (*Path(name).parts, path.resolve().name))
    )


def is_key_file(path: str) -> bool:
    """Say whether a file's name, or a folder's above it, says that it holds a key."""
    parts = Path(path).parts
    return any(_KEY_FILE.fullmatch(part) for part in parts) and "tokenizer" not in parts[-1]


def pack(folder: Path, names: Iterable[str]) -> bytes:
    """Put files and empty folders, named from `folder`, into one archive."""
    buffer, total = io.BytesIO(), 0
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for name in names:
            total += (folder / name).stat().st_size
            if total > MAX_BUNDLE_BYTES:
                raise InputError(
                    f"over {MAX_BUNDLE_BYTES // MEGABYTE} MB would have to travel, as of "
                    f"{folder / name}. Put large files on the workers, and name them with --link."
                )
            archive.add(folder / name, name, recursive=False)
    return buffer.getvalue()


def unpack(bundle: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(bundle)) as archive:
        archive.extractall(folder, filter="data")
