"""The parts of a message that are files, as each API writes them."""

from collections.abc import Iterator
from typing import Any

from agency_eval.core import json_text
from agency_eval.core.media import ByMark, Media, type_by_name, with_marks

_TYPES = {
    **dict.fromkeys(("image", "image_url", "input_image"), "image/*"),
    **dict.fromkeys(("audio", "audio_url", "input_audio"), "audio/*"),
    **dict.fromkeys(("video", "video_url", "input_video"), "video/*"),
    **dict.fromkeys(("file", "input_file", "document"), "application/octet-stream"),
    **dict.fromkeys(
        ("inlineData", "inline_data", "fileData", "file_data"), "application/octet-stream"
    ),
}


def media_in_part(part: Any) -> Media | None:
    """Return the file that a part is, or None if it is another kind of part.

    One that gives only an address, a name or an id has no `data`. Nothing is ever fetched.
    """
    if not isinstance(part, dict):
        return None
    kinds = [part["type"]] if "type" in part else [key for key in part if part[key] is not None]
    stated = next((_TYPES[kind] for kind in map(str, kinds) if kind in _TYPES), None)
    if stated is None or _is_plain_text(part):
        return None
    found: ByMark = {}
    with_marks(json_text.value_text(part), found, is_prose=False)
    if found:
        return next(iter(found.values()))
    named = next(filter(None, map(type_by_name, texts_in(part))), None)
    return Media(named or stated, "")


def files_in(content: Any) -> list[Media]:
    """List the files that a message's content holds whole."""
    found = map(media_in_part, content if isinstance(content, list) else ())
    return [media for media in found if media and media.data is not None]


def texts_in(value: Any) -> Iterator[str]:
    """Yield the texts of a part, but for its type. One of them says where its file is."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key, member in value.items():
            if key != "type":
                yield from texts_in(member)


def chat_part(media: Media, name: str) -> dict[str, Any]:
    """Write a file as a part of a message of OpenAI's chat."""
    if media.kind == "image":
        return {"type": "image_url", "image_url": {"url": media.data_url}}
    if media.kind == "audio":
        audio_format = "mp3" if media.media_type == "audio/mpeg" else name.rpartition(".")[2]
        return {
            "type": "input_audio",
            "input_audio": {"data": media.base64, "format": audio_format},
        }
    return {"type": "file", "file": {"filename": name, "file_data": media.data_url}}


def _is_plain_text(part: dict[str, Any]) -> bool:
    """Say whether a part is Anthropic's document of text."""
    source = part.get("source")
    return isinstance(source, dict) and source.get("type") in ("text", "content")
