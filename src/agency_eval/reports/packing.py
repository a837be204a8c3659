"""The HTML page's data: an index that is read at once, and compressed packs of details."""

import base64
import zlib
from collections.abc import Iterable, Iterator

import msgspec

from agency_eval.core import json_text
from agency_eval.reports.key_removal import KeyRemover

MOST_BYTES = 24_500_000
"""Mail services refuse attachments over 25 MB."""
ALWAYS_WHOLE = 100
"""How many of the first inputs keep their tool results whole, however large the page."""
_PACK_BYTES = 500_000
_RESULT_CAPS = (60, 0)
_CUT = "[cut to keep this report small]"


class Pack(msgspec.Struct):
    """The details of `count` inputs, from the list's row `first`, as compressed lines of JSON."""

    first: int
    count: int
    data: bytes
    is_cut: bool = False

    def element(self) -> bytes:
        opening = f'<script type="text/plain" data-first="{self.first}">'.encode()
        return opening + base64.b64encode(self.data) + b"</script>\n"


def packs_of(details: Iterable[object], remove_keys: KeyRemover) -> Iterator[Pack]:
    """Compress the details a few at a time, so that opening one input unpacks little."""
    lines: list[bytes] = []
    first = size = 0
    for detail in details:
        lines.append(remove_keys.json(detail))
        size += len(lines[-1])
        if size >= _PACK_BYTES or first + len(lines) == ALWAYS_WHOLE:
            yield Pack(first, len(lines), zlib.compress(b"\n".join(lines)))
            lines, first, size = [], first + len(lines), 0
    if lines:
        yield Pack(first, len(lines), zlib.compress(b"\n".join(lines)))


def fit(packs: list[Pack], other_bytes: int) -> None:
    """Cut tool results, from the end of the list up, until the page is small enough."""
    room = (MOST_BYTES - other_bytes) * 3 // 4  # Base64 writes three bytes as four.
    excess = sum(len(pack.data) for pack in packs) - room
    for cap in _RESULT_CAPS:
        for pack in reversed(packs):
            if excess <= 0 or pack.first < ALWAYS_WHOLE:
                break
            excess -= len(pack.data)
            _cut_results(pack, cap)
            excess += len(pack.data)


def _cut_results(pack: Pack, cap: int) -> None:
    details = list(map(json_text.decode, zlib.decompress(pack.data).split(b"\n")))
    sides = (side for detail in details for trial in detail["trials"] for side in trial["sides"])
    for step in (step for side in sides for step in side.get("steps", ())):
        for result in step[3:4]:  # The fourth field of a StepView, if it has one.
            if len(result) > cap + len(_CUT):
                step[3], pack.is_cut = result[:cap] + _CUT, True
    pack.data = zlib.compress(b"\n".join(map(json_text.encode, details)))
