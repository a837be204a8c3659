"""Replies already paid for, shared by all of one user's jobs."""

import contextlib
import os
import sqlite3
import time
from pathlib import Path

import msgspec

from agency_eval.core.digests import json_digest
from agency_eval.core.errors import InputError
from agency_eval.core.messages import warn


def cache_path() -> Path:
    folder = os.environ.get("AGENCY_EVAL_CACHE_DIR")
    if not folder:
        import platformdirs

        folder = platformdirs.user_cache_dir("agency-eval", appauthor=False)
    return Path(folder, "replies.sqlite3")


def cache_key(*parts: object) -> bytes:
    return json_digest(parts)


class Cache:
    """The store of replies. Any fault costs one warning, and the job goes on with what works."""

    def __init__(self) -> None:
        self._path = cache_path()
        self._warned = False
        self._writable = True
        self._database: sqlite3.Connection | None = None
        try:
            self._database = _connect(self._path)
        except (sqlite3.Error, OSError) as error:
            self._warn(error)

    def get(self, key: bytes) -> str | None:
        if self._database is None:
            return None
        try:
            row = self._database.execute(
                "SELECT reply FROM replies WHERE key = ?", (key,)
            ).fetchone()
        except sqlite3.Error as error:
            self._warn(error)
            return None
        return row[0] if row and isinstance(row[0], str) else None

    def put(self, key: bytes, reply: str) -> None:
        if self._database is None or not self._writable:
            return
        try:
            self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", (key, reply))
        except sqlite3.Error as error:
            self._writable = False
            self._warn(error)

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _warn(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            warn(
                f"the cache at {self._path} can't be used ({error}), so replies are not kept. "
                "Run `agency eval cache clear`, or set AGENCY_EVAL_CACHE_DIR."
            )


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    database = sqlite3.connect(path, timeout=30, isolation_level=None)
    try:
        # SQLite doesn't wait for the lock that this needs, so jobs that start together must.
        for _ in range(20):
            with contextlib.suppress(sqlite3.OperationalError):
                database.execute("PRAGMA journal_mode = WAL")
                break
            time.sleep(0.02)
        # Each reply survives a killed process. Only a power cut can lose the last few.
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute(
            "CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, reply TEXT) WITHOUT ROWID"
        )
    except sqlite3.Error:
        database.close()
        raise
    return database


class CacheInfo(msgspec.Struct):
    path: Path
    replies: int
    size_bytes: int


def cache_info() -> CacheInfo:
    path = cache_path()
    if not path.exists():
        return CacheInfo(path, 0, 0)
    try:
        with contextlib.closing(_connect(path)) as database:
            (count,) = database.execute("SELECT count(*) FROM replies").fetchone()
    except sqlite3.Error as error:
        raise InputError(f"{path}: {error}. Run `agency eval cache clear`.") from None
    return CacheInfo(path, count, path.stat().st_size)


def clear_cache() -> Path:
    path = cache_path()
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    return path
