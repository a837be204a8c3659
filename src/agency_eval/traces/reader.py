"""Streaming a statelog back, one event at a time."""

from collections.abc import Iterator

import msgspec

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_lines
from agency_eval.traces.events import RAW_FIELDS, Event
from agency_eval.traces.usage import put_in_our_form

_decoder = msgspec.json.Decoder(Event)


def read_events(path: StrPath, warnings: list[str]) -> Iterator[tuple[int, Event]]:
    """Yield each event with its line number. A torn last line is noted in `warnings`."""
    trace_id = None
    for number, line in read_lines(path):
        try:
            event = _decoder.decode(line)
        except (ValueError, RecursionError):
            try:
                event = _decode_leniently(line)
            except ValueError as error:
                if line.endswith(b"\n") or trace_id is None:
                    raise bad_line(path, number, error) from None
                warnings.append(f"line {number}, the last, was cut short and is skipped.")
                break
        if trace_id is None:
            trace_id = event.trace_id
        elif event.trace_id != trace_id:
            raise InputError(
                f"{path}, line {number}: multiple trace ids ({trace_id}, {event.trace_id}). "
                "Keep one trace a file."
            )
        if event.data.type == "promptCompletion":
            put_in_our_form(event.data)
        yield number, event
    if trace_id is None:
        raise InputError(f"{path}: no events. Record a trace with statelog.trace(PATH) first.")


def bad_line(path: StrPath, number: int, error: ValueError) -> InputError:
    # The parser counts lines within the one that it was given, which would only confuse.
    cause = getattr(error, "msg", str(error)).removesuffix(" at")
    return InputError(
        f"{path}, line {number}: not a statelog event: {cause}. Fix or remove that line."
    )


def _decode_leniently(line: bytes) -> Event:
    event = json_text.decode(line)
    json_text.check_nesting(event)
    data = event.get("data") if isinstance(event, dict) else None
    if isinstance(data, dict):
        for name in data.keys() & RAW_FIELDS:
            data[name] = msgspec.Raw(json_text.encode(data[name]))
    return msgspec.convert(event, Event)
