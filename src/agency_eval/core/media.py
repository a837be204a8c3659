"""Images, documents, sound and video: finding them in a text, and the marks that stand for them.

Every API writes such a file as base64, in a data URL or beside its type. So one search of the text
finds it in any of their forms. A mark such as `[image 3f9a1c2b4d5e]` then takes its place.
"""

import base64
import binascii
import hashlib
import re
from typing import Literal

import msgspec

Kind = Literal["image", "pdf", "audio", "video", "file"]

SVG = "image/svg+xml"
PDF = "application/pdf"
HEAD_BYTES = 261
"""How much of a file's start tells its type."""

_NOT_HELD = "not held"
MARK = re.compile(rf"\[(image|pdf|audio|video|file) ([0-9a-f]{{12}}|{_NOT_HELD})\]")

_DIGITS = r"[A-Za-z0-9+/_-]"
# Tools break base64 into lines of 64 or 76 characters, and JSON writes the break as an escape.
_LINES = rf"(?:(?:{_DIGITS}{{76}}|{_DIGITS}{{64}})(?:\r?\n|(?:\\+r)?\\+n))*+"
_BASE64 = re.compile(
    r"(?:data:(?P<type>[\w.+-]{1,40}/[\w.+-]{1,100})(?:;[\w.=+-]{1,100}){0,4};base64,"
    rf"(?={_DIGITS})|(?:(?<=\\[nrt])|(?<![A-Za-z0-9+/_\\-]))(?={_DIGITS}{{48}}))"
    rf"(?P<digits>{_LINES}{_DIGITS}*+={{0,2}})(?P<cut>…|\.\.\.)?"
)
_LINE_BREAK = re.compile(r"\s|\\+[rn]")
# Other types have so short a signature that an id or a hash may begin with it by chance.
_SURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "audio/x-wav", PDF)
_LONGER_THAN_AN_ID = 1000
_SHORTEST_FILE = 48


class Media(msgspec.Struct, frozen=True, tag="media"):
    """A file that is no plain text, such as an image."""

    media_type: str
    digest: str
    """The SHA-256 of its bytes. Empty if they were never known."""
    data: bytes | None = None
    """None if only a part of it, or only its name, was kept."""

    @property
    def kind(self) -> Kind:
        if self.media_type == PDF:
            return "pdf"
        kinds: dict[str, Kind] = {"image": "image", "audio": "audio", "video": "video"}
        return kinds.get(self.media_type.partition("/")[0], "file")

    @property
    def mark(self) -> str:
        """What stands for it in a text."""
        return f"[{self.kind} {self.digest[:12] or _NOT_HELD}]"

    @property
    def plain_name(self) -> str:
        """A name for it where it has none, such as "image.png"."""
        import mimetypes

        stem = "document" if self.kind == "pdf" else self.kind
        return stem + (mimetypes.guess_extension(self.media_type) or "")

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data or b"").decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


ByMark = dict[str, Media]


def type_of(data: bytes) -> str | None:
    """Return the media type of an image, a PDF, a sound or a video, by its first bytes."""
    found = _any_type_of(data)
    return found if found == PDF or found.startswith(("image/", "audio/", "video/")) else None


def _any_type_of(data: bytes) -> str:
    import filetype

    return str(filetype.guess_mime(data[:HEAD_BYTES]) or "")


def type_by_name(name: str) -> str | None:
    """Return the same by a file's name, for one whose bytes are not at hand."""
    import filetype

    suffix = name.rpartition(".")[2].lower().replace("jpeg", "jpg")
    found = filetype.get_type(ext=suffix)
    media_type: str = found.mime if found else ""
    return None if Media(media_type, "").kind == "file" else media_type


def media_of(data: bytes, stated_type: str = "application/octet-stream") -> Media:
    """Describe a file. Its own bytes are believed before the type that was stated for it."""
    return Media(type_of(data) or stated_type.lower(), hashlib.sha256(data).hexdigest(), data)


def with_marks(text: str, found: ByMark, *, is_prose: bool = True) -> str:
    """Replace each file that a text holds as base64 by its mark, and add it to `found`.

    In prose, a data URL that is very short or that trails off is only an example of one.
    """

    def mark(match: re.Match[str]) -> str:
        if (is_prose and _is_an_example(match)) or (media := _media_in(match)) is None:
            return match[0]
        found[media.mark] = media
        return media.mark + (match["cut"] or "")

    return _BASE64.sub(mark, text)


def marks_in(*texts: str | None) -> list[str]:
    """List the distinct marks in some texts, in order."""
    return list(dict.fromkeys(mark[0] for text in texts for mark in MARK.finditer(text or "")))


def names_unknown_file(text: str | None) -> bool:
    """Say whether a text has the mark of a file of which not even the digest is known."""
    return any(mark[2] == _NOT_HELD for mark in MARK.finditer(text or ""))


def _is_an_example(match: re.Match[str]) -> bool:
    return len(match["digits"]) < (_LONGER_THAN_AN_ID if match["cut"] == "..." else _SHORTEST_FILE)


def _media_in(match: re.Match[str]) -> Media | None:
    digits = match["digits"]
    media_type = match["type"]
    if not media_type:
        head = _LINE_BREAK.sub("", digits[: 2 * HEAD_BYTES])
        media_type = _any_type_of(_decoded(head[: len(head) // 4 * 4]) or b"")
        if not media_type or (len(digits) < _LONGER_THAN_AN_ID and media_type not in _SURE_TYPES):
            return None
    data = None if match["cut"] else _decoded(_LINE_BREAK.sub("", digits))
    return Media(media_type, "") if data is None else media_of(data, media_type)


def _decoded(digits: str) -> bytes | None:
    try:
        return base64.b64decode(digits + "==", altchars=b"-_")
    except binascii.Error:
        return None
