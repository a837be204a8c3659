"""Undoing the compression of a body, for our own copy of it."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

from agency_eval.core.limits import MAX_CALL_BYTES, MEGABYTE


class Decoder:
    """Decodes one body, part by part. Once it fails, `problem` says why and it returns nothing."""

    def __init__(self, encoding: str) -> None:
        self.problem: str | None = None
        self._size = 0
        self._decode = _decompressor(encoding.strip().lower())
        if self._decode is None:
            self.problem = "its compression is of an unknown kind"

    def decode(self, part: bytes | bytearray) -> bytes:
        if self.problem or self._decode is None:
            return b""
        try:
            decoded = self._decode(part, MAX_CALL_BYTES + 1 - self._size)
        except Exception:  # Each library has an error of its own.
            self.problem = "its compression is broken"
            return b""
        self._size += len(decoded)
        if self._size > MAX_CALL_BYTES:
            self.problem = f"it is over {MAX_CALL_BYTES // MEGABYTE} MB"
            return b""
        return decoded


def _decompressor(encoding: str) -> Callable[[Any, int], bytes] | None:
    """Return a function that takes a part, and the most bytes to make of it."""
    if encoding in ("", "identity"):
        return lambda part, _: part
    if encoding in ("gzip", "x-gzip", "deflate"):
        return zlib.decompressobj(32 + zlib.MAX_WBITS).decompress  # It takes either header.
    if encoding == "br":
        import brotli

        state: Any = brotli.Decompressor()
        return lambda part, most: bytes(state.process(part, output_buffer_limit=most))
    if encoding == "zstd":
        return _ZstdFrames().decompress
    return None


class _ZstdFrames:
    """A stream may be many frames, and the library's object reads only one."""

    def __init__(self) -> None:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        self._new = zstd.ZstdDecompressor
        self._frame = self._new()

    def decompress(self, part: bytes, most: int) -> bytes:
        decoded = b""
        while part and len(decoded) < most:
            decoded += self._frame.decompress(part, most - len(decoded))
            part = self._frame.unused_data
            if self._frame.eof:
                self._frame = self._new()
        return decoded
