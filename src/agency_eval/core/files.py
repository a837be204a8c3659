"""Reading users' files with clear errors, and writing results whole or not at all."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO, TypeVar

import msgspec

from agency_eval.core import json_text
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.core.limits import MAX_FILE_BYTES, MAX_LINE_BYTES, MEGABYTE

T = TypeVar("T")
StrPath = str | os.PathLike[str]
UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def _open(path: StrPath, buffering: int = -1) -> BinaryIO:
    try:
        return open(path, "rb", buffering=buffering)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def read_bytes(path: StrPath, limit: int = MAX_FILE_BYTES) -> bytes:
    with _open(path, buffering=0) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise InputError(f"{path}: larger than {limit // MEGABYTE} MB. Split the file.")
        return file.read()


def read_text(path: StrPath, limit: int = MAX_FILE_BYTES) -> str:
    data = read_bytes(path, limit)
    try:
        return data.decode("utf-16" if data.startswith(UTF_16_MARKS) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.") from None


def read_start(path: StrPath) -> bytes:
    """Return a file's first bytes, by which to tell what it is."""
    with _open(path) as file:
        return file.read(1000)


def read_json(path: StrPath, kind: type[T], what: str) -> T:
    """Parse a file as `kind`. `what` names it for the error, as in "an eval record"."""
    try:
        return json_text.decode_as(read_bytes(path), kind)
    except ValueError as error:
        raise InputError(f"{path}: not {what}: {error}. Check that it is the right file.") from None


def read_lines(path: StrPath) -> Iterator[tuple[int, bytes]]:
    """Stream the numbered lines that are not blank. Only LF ends one, as in JSON Lines."""
    with _open(path, buffering=MEGABYTE) as file:
        number = 0
        while line := file.readline(MAX_LINE_BYTES + 1):
            number += 1
            if len(line) > MAX_LINE_BYTES:
                raise InputError(
                    f"{path}, line {number}: longer than {MAX_LINE_BYTES // MEGABYTE} MB. "
                    "Check that the file has one JSON object a line."
                )
            if not line.isspace():
                yield number, line


def is_inside(path: StrPath, folder: StrPath) -> bool:
    """Whether `path` is `folder` or lies under it, once symlinks and `..` are resolved."""
    inner, outer = (os.path.normcase(os.path.join(os.path.realpath(p), "")) for p in (path, folder))
    return inner.startswith(outer)


def check_writable(path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse an output path that can't be written or would replace one of the job's inputs."""
    if os.path.isdir(path):
        raise InputError(f"{path}: is a directory. Name a file to write.")
    if os.path.exists(path):
        if any(os.path.exists(source) and os.path.samefile(path, source) for source in inputs):
            raise InputError(f"{path}: is also an input. Choose another output path.")
        if not os.path.isfile(path):
            return
    try:
        with _scratch_beside(os.path.realpath(path)) as scratch:
            open(scratch, "xb").close()
    except OSError as error:
        raise InputError(
            f"{path}: can't be written: {error.strerror}. Choose another output path."
        ) from None


def write_atomic(path: StrPath, data: bytes | Iterable[bytes]) -> None:
    """Replace `path` with `data`. A reader sees the old file or the new one, never a part."""
    parts = [data] if isinstance(data, bytes) else data
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe, such as /dev/null, must be written to and not replaced.
            with open(path, "wb") as file:
                file.writelines(parts)
            return
        target = os.path.realpath(path) if os.path.islink(path) else os.fspath(path)
        with _scratch_beside(target) as scratch:
            with open(scratch, "xb") as file:
                file.writelines(parts)
            os.replace(scratch, target)
    except OSError as error:
        raise UnfinishedError(
            f"{path}: can't be written: {error.strerror}. Fix that and run the command again."
        ) from None


def write_json(path: StrPath, value: msgspec.Struct, *, compact: bool = False) -> None:
    write_atomic(path, json_text.encode(value) if compact else json_text.indented_parts(value))


@contextlib.contextmanager
def _scratch_beside(target: str) -> Iterator[str]:
    scratch = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.tmp")
    try:
        yield scratch
    finally:
        with contextlib.suppress(OSError):
            os.unlink(scratch)
