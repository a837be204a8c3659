"""Finding the answer and any error in a reply whose protocol is the server's own."""

import itertools
import re
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.columns import value_at
from agency_eval.core.messages import listed
from agency_eval.records.fields import member, text
from agency_eval.traces.values import joined_chunks
from agency_eval.wire.calls import Fault, fault_in, fault_of
from agency_eval.wire.streams import DONE, StreamEvent

_KIND_FIELDS = ("type", "event", "kind", "event_type", "eventType", "channel", "role")
_UNNAMED = "message"
"""What the standard calls a server-sent event that has no name."""
_NOT_THE_ANSWER = re.compile(r"think|thought|reason|tool|function|status|progress|ping", re.I)
_A_FAILURE = re.compile(r"(error|failed|failure|exception)$", re.I)
_A_TOOLS = re.compile(r"tool|function", re.I)


class Selection(msgspec.Struct, frozen=True):
    """What the user said of where the answer is."""

    path: str | None = None
    kinds: tuple[str, ...] = ()
    """The events that hold it. With none, they are found."""
    join: Literal["add", "replace"] | None = None
    end: str | None = None
    """The event without which a stream is not whole."""

    @property
    def picks_the_answer(self) -> bool:
        return bool(self.path or self.kinds)

    @property
    def dotted_path(self) -> str:
        """The path as a.0.b, though it was written as $.a[0].b."""
        return ".".join(re.findall(r"[^.\[\]]+", (self.path or "").removeprefix("$")))


class UnclearAnswer(ValueError):
    """The events can be read in more than one way. The message says which flag settles it."""


def kinds_of(event: StreamEvent) -> list[str]:
    """Return what an event is called, in its data and in its `event:` line."""
    names = [text(member(event.data, field)) for field in _KIND_FIELDS]
    names += [DONE if event.data == DONE else None, event.name]
    return [name for name in names if name] or [_UNNAMED]


def fault_among(events: list[StreamEvent]) -> Fault | None:
    """Return the first error that ends the turn. A tool's own error does not."""
    for event in events:
        kinds = kinds_of(event)
        if any(map(_A_TOOLS.search, kinds)):
            continue
        if fault := fault_in(event):
            return fault
        reason = member(event.data, "finish_reason") or member(event.data, "finishReason")
        if reason == "error" or any(map(_A_FAILURE.search, kinds)):
            return fault_of(event.data)
    return None


def is_whole(events: list[StreamEvent], end: str | None) -> bool:
    """Say whether a stream has its last event, or without one named, that its last is not torn."""
    if end is not None:
        return any(_is_of_kind(event, end) for event in events)
    has_objects = any(isinstance(event.data, dict) for event in events)
    return not (has_objects and (text(events[-1].data) or "").startswith('{"'))


def selected_answer(events: list[StreamEvent], selection: Selection) -> Any:
    """Return the answer in a stream, or UNSET if no event has any. Raises UnclearAnswer."""
    pieces = _pieces(events, selection)
    if selection.kinds:
        return _joined([piece for _, piece in pieces], selection.join)
    by_kind: dict[str, list[Any]] = {}
    for kinds, piece in pieces:
        if piece != "":
            by_kind.setdefault(kinds[0], []).append(piece)
    if len(by_kind) < 2 or selection.join:
        return _joined([piece for _, piece in pieces], selection.join)
    first, *others = (_joined(each, None) for each in by_kind.values())
    if any(str(other).strip() != str(first).strip() for other in others):
        raise UnclearAnswer(
            f"several kinds of event hold text: {listed(list(by_kind))}\n"
            "Name those that hold the answer with --agent-event."
        )
    return others[-1]  # The parts were streamed, and then the whole.


def leads_to(answer: Any, events: list[StreamEvent], selection: Selection) -> bool:
    """Say whether a lone path only points at the pieces of an answer that is already known."""
    if selection.kinds or selection.join or not (answer and isinstance(answer, str)):
        return False
    return answer in "".join(text(piece) or "" for _, piece in _pieces(events, selection))


def _pieces(events: list[StreamEvent], selection: Selection) -> list[tuple[list[str], Any]]:
    """List the value at the path in each event that may hold the answer, with its kinds."""
    pieces = []
    for event in events:
        piece = _piece(event, selection)
        is_given = piece is not UNSET and piece is not None and event.data != DONE
        if is_given and _may_hold_the_answer(event, selection):
            pieces.append((kinds_of(event), piece))
    return pieces


def _is_of_kind(event: StreamEvent, kind: str) -> bool:
    """Say whether an event has this name, or for FIELD=VALUE that value."""
    field, has_field, wanted = kind.partition("=")
    if not has_field:
        return kind in kinds_of(event)
    found = value_at(event.data, field)
    return found is not UNSET and json_text.as_text(found) == wanted


def _piece(event: StreamEvent, selection: Selection) -> Any:
    if selection.dotted_path:
        return value_at(event.data, selection.dotted_path)
    return event.data if selection.path or isinstance(event.data, str) else UNSET


def _may_hold_the_answer(event: StreamEvent, selection: Selection) -> bool:
    if selection.kinds:
        return any(_is_of_kind(event, kind) for kind in selection.kinds)
    kinds = kinds_of(event)
    is_the_end = not selection.path and {selection.end, "end", "done"} & set(kinds)
    return not (is_the_end or any(map(_NOT_THE_ANSWER.search, kinds)))


def _joined(pieces: list[Any], join: str | None) -> Any:
    given = [piece for piece in pieces if piece != ""]
    if given and (join == "replace" or (join is None and _repeats(given))):
        return given[-1]
    return joined_chunks(pieces) if pieces else UNSET


def _repeats(pieces: list[Any]) -> bool:
    """Say whether the last piece holds all the others, as their sum or as the latest so far."""
    if len(pieces) < 2 or not all(isinstance(piece, str) for piece in pieces):
        return False
    *earlier, last = pieces
    is_sum = "".join(earlier).strip() == last.strip() != ""
    grows = all(after.startswith(before) for before, after in itertools.pairwise(pieces))
    if not (is_sum or grows):
        return False
    # The number 11 may well come as "1" and "1".
    if len(set(earlier)) == 1 and len(last) < 4 and not any(map(str.isalpha, last)):
        raise UnclearAnswer(
            f"the events {listed([repr(piece) for piece in pieces])} may add up or repeat\n"
            "Say which with --agent-join add or --agent-join replace."
        )
    return True
