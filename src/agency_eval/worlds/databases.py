"""SQLite's write-ahead log, which holds a database's latest commits in a second file."""

import contextlib
import os
import shutil
import tempfile

LOG, SIDE_FILES = "-wal", ("-wal", "-shm")
_START, _HEADER_BYTES = b"SQLite format 3\0", 100


def keeps_write_ahead_log(path: str | None) -> bool:
    """Say whether a file is a SQLite database in WAL mode."""
    if path is None or not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError), open(path, "rb") as file:
        header = file.read(20)
        return header.startswith(_START) and header[18:] == b"\2\2"
    return False


def hold_the_same(one: tuple[str, str | None], other: tuple[str, str | None], folder: str) -> bool:
    """Say whether two databases, each with its log if it has one, have the same commits."""
    import sqlite3

    with tempfile.TemporaryDirectory(dir=folder) as copies:
        try:
            return _settled(*one, f"{copies}/one") == _settled(*other, f"{copies}/other")
        except (sqlite3.Error, OSError):
            return False


def _settled(database: str, log: str | None, copy: str) -> bytes:
    """Digest a database's pages, once its log has been written into a copy of it."""
    import hashlib
    import sqlite3

    shutil.copyfile(database, copy)
    if log:
        shutil.copyfile(log, copy + LOG)
    with contextlib.closing(sqlite3.connect(copy)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with open(copy, "rb") as file:
        user_version = file.read(_HEADER_BYTES)[60:64]  # The rest of the header only counts writes.
        return user_version + hashlib.file_digest(file, "sha256").digest()
