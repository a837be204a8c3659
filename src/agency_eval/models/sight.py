"""What a model can see besides text, and making images and PDFs fit that."""

import functools
import io
import logging
import math
import warnings
from collections.abc import Collection, Sequence

import msgspec

from agency_eval.core.limits import MEGABYTE
from agency_eval.core.media import SVG, Media

# Every provider takes an image within these two, however many there are in the request.
_LONGEST_SIDE = 2000
_MOST_IMAGE_BYTES = 3_500_000
_SENT_AS_THEY_ARE = ("PNG", "JPEG", "WEBP")
_ORIENTATION_TAG = 0x0112
_PIXELS_A_TOKEN = 750
SEEING_JUDGES = "--judge openai, anthropic or gemini"


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """The most that one request may hold, and what that costs. docs/media.md has the sources."""

    files: int = 100
    pages: int = 100
    encoded_bytes: int = 19 * MEGABYTE
    """As base64. This leaves a megabyte of the request for its text."""
    tokens_a_page: int = 4600
    tokens_an_image: int | None = None
    """None if that goes by its area."""


class Exhibit(msgspec.Struct, frozen=True):
    """An image or a PDF as a model is sent it."""

    mark: str
    """What stands for it in the request's text."""
    media: Media
    tokens: int = 0
    """An estimate."""
    pages: int = 0

    @property
    def caption(self) -> str:
        return f"This is {self.mark}:"


class CannotSee(Exception):
    """The model can't be shown a part. The message says why, and what to do."""


def exhibits(media: Sequence[Media], sees: Collection[str], limits: Limits) -> tuple[Exhibit, ...]:
    """Make files ready for one request to a model that `sees` these kinds. Raises CannotSee."""
    for each in media:
        _require_visible(each, sees)
    if len(media) > limits.files:
        raise CannotSee(_too_much(f"{len(media):,} files", f"{limits.files:,}"))
    ready = tuple(_exhibit(each, limits) for each in media)
    if (pages := sum(each.pages for each in ready)) > limits.pages:
        raise CannotSee(_too_much(f"{pages:,} pages", f"{limits.pages:,}"))
    size = sum(len(each.media.data or b"") for each in ready) * 4 / 3
    if size > limits.encoded_bytes:
        most = limits.encoded_bytes // MEGABYTE
        raise CannotSee(_too_much(f"{math.ceil(size / MEGABYTE):,} MB of files", f"{most} MB"))
    return ready


def _require_visible(media: Media, sees: Collection[str]) -> None:
    if media.kind in ("audio", "video"):
        raise CannotSee(f"no judge is shown {media.kind}. Use checks or people's labels")
    if media.data is None:
        raise CannotSee("a file is named, but its content is not in the run. Attach the file")
    if media.kind == "file" or media.media_type == SVG:
        raise CannotSee(f"no judge is shown a file of the type {media.media_type}. Use checks")
    if media.kind not in sees:
        kinds = "images" if media.kind == "image" else "PDFs"
        raise CannotSee(f"this judge can't see {kinds}. Use {SEEING_JUDGES}")


def _too_much(amount: str, most: str) -> str:
    return f"there are {amount}, and this judge takes {most}. Use another, or --show answer"


@functools.lru_cache(maxsize=8)  # Each of an input's questions shows the same task.
def _exhibit(media: Media, limits: Limits) -> Exhibit:
    data = media.data or b""
    try:
        if media.kind == "pdf":
            pages = _count_pages(data)
            return Exhibit(media.mark, media, pages * limits.tokens_a_page, pages)
        fitted, pixels = _fitted_image(media)
    except CannotSee:
        raise
    except Exception as error:  # Neither library has one type for a file that it can't read.
        problem = f"{media.mark} can't be opened ({type(error).__name__}). Look at it in the run"
        raise CannotSee(problem) from None
    tokens = limits.tokens_an_image or math.ceil(pixels / _PIXELS_A_TOKEN)
    return Exhibit(media.mark, fitted, tokens)


def _count_pages(data: bytes) -> int:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It logs each fault that it mends.
    return len(pypdf.PdfReader(io.BytesIO(data)).pages)


def _fitted_image(media: Media) -> tuple[Media, int]:
    """Return an image in a format and a size that every provider takes, with its pixels."""
    from PIL import Image, ImageOps

    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        opened = Image.open(io.BytesIO(media.data or b""))
    if opened.format != "MPO" and getattr(opened, "is_animated", False):  # MPO is a phone's JPEG.
        raise CannotSee("no judge is shown an image of several frames. Use people's labels")
    opened.load()
    is_small = max(opened.size) <= _LONGEST_SIDE and len(media.data or b"") <= _MOST_IMAGE_BYTES
    is_upright = opened.getexif().get(_ORIENTATION_TAG, 1) == 1
    if is_small and is_upright and opened.format in _SENT_AS_THEY_ARE:
        sent = Media(Image.MIME[opened.format], media.digest, media.data)
        return sent, math.prod(opened.size)
    image = ImageOps.exif_transpose(opened).convert("RGBA")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    saved, media_type = io.BytesIO(), "image/png"
    image.save(saved, "PNG", compress_level=3)
    if saved.tell() > _MOST_IMAGE_BYTES:
        saved, media_type = io.BytesIO(), "image/jpeg"
        on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        on_white.convert("RGB").save(saved, "JPEG", quality=80)
    return Media(media_type, media.digest, saved.getvalue()), math.prod(image.size)
