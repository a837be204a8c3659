"""The images and documents of the HTML page, each of which it holds once."""

import io
from collections.abc import Iterator

import msgspec

from agency_eval.core import json_text
from agency_eval.core.media import SVG, ByMark, Media, marks_in, with_marks
from agency_eval.reports.entries import Detail, SideView
from agency_eval.reports.key_removal import KeyRemover

MOST_BYTES = 15_000_000
"""Of the page, as base64. The first inputs of the list are served first."""
_LARGEST_UNCHANGED = 200_000
_LONGEST_SIDE = 1400
_DRAWN_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class PageFiles:
    """Takes the files out of each input's detail, and leaves their marks."""

    def __init__(self, remove_keys: KeyRemover) -> None:
        self._remove_keys = remove_keys
        self._seen: set[str] = set()
        self._elements: list[bytes] = []
        self.size = 0
        self.left_out = 0
        """How many had no room."""

    def marked(self, detail: Detail) -> object:
        """Return a detail as plain values, with a mark for each file."""
        found: ByMark = {}
        sides = (side for trial in detail.trials for side in trial.sides)
        holders: list[Detail | SideView] = [detail, *sides]
        for holder in holders:
            found |= holder.media
            holder.media = {}
        # A label's row must stay as it is, or the label would no longer match its pair.
        rest = json_text.encode(msgspec.structs.replace(detail, offer=None)).decode()
        text = with_marks(rest, found)
        for mark in marks_in(text) if found else ():
            if mark not in self._seen and mark in found and found[mark].data is not None:
                self._add(found[mark])
        return json_text.decode(text) | ({"offer": detail.offer} if detail.offer else {})

    def elements(self) -> Iterator[bytes]:
        return iter(self._elements)

    def _add(self, media: Media) -> None:
        self._seen.add(media.mark)
        if self.size < MOST_BYTES:
            element = _element(media.mark, self._for_the_page(media))
            if self.size + len(element) <= MOST_BYTES:
                self._elements.append(element)
                self.size += len(element)
                return
        self.left_out += 1

    def _for_the_page(self, media: Media) -> Media:
        data = media.data or b""
        if media.kind == "file" or media.media_type == SVG:
            text = self._remove_keys(data.decode(errors="surrogateescape"))
            return Media(media.media_type, media.digest, text.encode(errors="surrogateescape"))
        is_ready = media.media_type in _DRAWN_TYPES and len(data) <= _LARGEST_UNCHANGED
        return _preview(media) if media.kind == "image" and not is_ready else media


def _element(mark: str, media: Media) -> bytes:
    """Write a file as inert text. Its stated type is a user's text, and so is never copied."""
    drawn_type = media.media_type if media.media_type in (*_DRAWN_TYPES, SVG) else ""
    name = "file.bin" if media.kind == "file" else media.plain_name
    attributes = f'data-mark="{mark}" data-drawn="{drawn_type}" data-name="{name}"'
    return f'<script type="text/plain" {attributes}>{media.base64}</script>\n'.encode()


def _preview(media: Media) -> Media:
    """Return a smaller image that a browser can draw, or the file itself if it can't be read."""
    from PIL import Image, ImageOps

    saved = io.BytesIO()
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(media.data or b"")))
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        image.convert("RGBA").save(saved, "WEBP", quality=80, method=2)
    except Exception:  # Pillow has no one type for a file that it can't read.
        return media
    return Media("image/webp", media.digest, saved.getvalue())
