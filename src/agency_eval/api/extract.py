"""`agency eval extract`."""

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, check_writable, write_json
from agency_eval.records.builder import DEFAULT_PREVIEW_CHARS, build_record
from agency_eval.records.record import StatelogEvalRecord


def extract(
    statelog: StrPath,
    *,
    out: StrPath | None = None,
    preview_chars: int = DEFAULT_PREVIEW_CHARS,
    compact: bool = False,
) -> StatelogEvalRecord:
    """Turn a statelog into an eval record.

    Args:
        statelog: The statelog to read.
        out: Where to write the record, if anywhere.
        preview_chars: How much of each tool's arguments and output to keep; 0 keeps all.
        compact: Whether to write the record on one line.

    Example:
        extract("a.statelog.jsonl").final_output.value
    """
    if preview_chars < 0:
        raise InputError("--preview-chars can't be negative. Use 0 to keep whole values.")
    if out is not None:
        check_writable(out, inputs=[statelog])
    record = build_record(statelog, preview_chars)
    if out is not None:
        write_json(out, record, compact=compact)
    return record
