"""What a judge is shown of a transcript."""

import hashlib
import os
from collections.abc import Callable

import msgspec

from agency_eval.core.json_text import value_text
from agency_eval.records.transcript import Transcript
from agency_eval.records.values import max_value_bytes

_SHARED_CONTEXT = 1000


class Shown(msgspec.Struct):
    """A handle on what the judge would be shown of one trial, which holds only the response."""

    response: str | None
    fingerprint: str | None
    """Equal for trials that would look the same. None if the record lacks a part of the output."""
    load: Callable[[], Transcript | None] | None = None
    """Reads the transcript again, if the judge may need more than `response`."""


def shown_of(transcript: Transcript, load: Callable[[], Transcript | None] | None) -> Shown:
    """Note what would be shown of a transcript. Without `load`, the transcript is kept."""
    if not transcript.is_truncated:
        return Shown(transcript.response, "")
    whole = _whole_response(transcript)
    fingerprint = None if whole is None else hashlib.sha256(whole.encode()).hexdigest()
    return Shown(transcript.response, fingerprint, load or (lambda: transcript))


def look_the_same(a: Shown, b: Shown) -> bool | None:
    """Say whether two trials tie without a call, or None if what may differ was not kept."""
    if a.response != b.response:
        return False
    return None if None in (a.fingerprint, b.fingerprint) else a.fingerprint == b.fingerprint


def pair_texts(a: Shown, b: Shown) -> tuple[str | None, str | None]:
    """Return the two responses to compare. Two that were truncated start where they differ."""
    first, second = (_whole_response(side.load()) if side.load else None for side in (a, b))
    if first is None or second is None:
        return a.response, b.response
    limit = max_value_bytes()
    shared = os.path.commonprefix([first, second])  # noqa: RUF071
    skipped = len(shared) - _SHARED_CONTEXT
    if skipped < limit // 2:
        return a.response, b.response
    opening = f"[The first {skipped:,} characters are left out, being the same in both.]…"
    return _excerpt(opening, first[skipped:], limit), _excerpt(opening, second[skipped:], limit)


def _whole_response(transcript: Transcript | None) -> str | None:
    output = transcript.output if transcript else None
    return None if output is None or output.truncated else value_text(output.value)


def _excerpt(opening: str, text: str, limit: int) -> str:
    ending = f"…[{len(text) - limit:,} more characters are left out.]" if len(text) > limit else ""
    return opening + text[:limit] + ending
