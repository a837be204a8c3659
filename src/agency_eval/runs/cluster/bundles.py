"""Folders as bytes, for machines that share no file system."""

import io
import os
import re
import tarfile
from collections.abc import Iterable
from pathlib import Path

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside
from agency_eval.core.folders import all_files
from agency_eval.core.limits import MAX_BUNDLE_BYTES, MEGABYTE
from agency_eval.core.secrets import is_env_file
from agency_eval.worlds.fence import can_fence
from agency_eval.worlds.paths import is_within_any, walk
from agency_eval.worlds.repositories import commit_files
from agency_eval.worlds.version import Version

_KEY_FILE = re.compile(
    r".*\.(pem|key|p12|pfx)|\.(netrc|npmrc|pypirc|ssh|aws)|id_(rsa|ed25519|ecdsa)"
    r"|.*(credential|secret|service.?account|token).*\.(json|ya?ml|toml|txt)",
    re.I,
)


class PackedVersion(msgspec.Struct):
    """A copied version's layers, by their paths from its scratch folder."""

    files: bytes
    links: dict[str, str]
    """Where each link leads."""
    repositories: list[str]
    """The folders that are to be made git repositories again, without their files of keys."""


def pack_version(version: Version) -> PackedVersion:
    """Pack a version for the workers, without its files of keys or any link out of the project."""
    names, links, repositories = [], {}, []
    for layer in (*version.layers, version.todays):
        for path, entry in walk(layer):
            name, parts = entry.path.removeprefix(f"{version.folder}/"), path.split("/")
            if ".git" in parts:
                repositories += [os.path.dirname(name)] if entry.name == ".git" else []
            elif is_key_file(path) or any(map(is_env_file, (*parts, Path(entry).resolve().name))):
                continue
            elif not entry.is_symlink():
                names.append(name)
            else:
                target = os.readlink(entry)
                if not os.path.isabs(target) or is_within_any(target, version.roots):
                    links[name] = target
    return PackedVersion(pack(Path(version.folder), names), links, repositories)


def unpack_version(packed: PackedVersion, version: Version, scratch: str) -> Version:
    """Lay a version out in a worker's scratch folder."""
    unpack(packed.files, Path(scratch))
    for name, target in packed.links.items():
        os.symlink(target, f"{scratch}/{name}")
    for name in packed.repositories:
        commit_files(f"{scratch}/{name}")
    layers = [scratch + layer.removeprefix(version.folder) for layer in version.layers]
    return msgspec.structs.replace(version, folder=scratch, layers=layers, is_fenced=can_fence())


def pack_folder(folder: Path, *, follow_links: bool = True) -> bytes:
    """Pack all of a folder's files that may be sent."""
    names = all_files(folder, follow_links=follow_links)
    return pack(folder, (name for name in names if may_travel(folder, name)))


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
