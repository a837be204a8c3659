"""Reading a stored record of any version."""

from msgspec import UNSET, UnsetType

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_json, read_lines
from agency_eval.records.record import StatelogEvalRecord, StatelogEvalValue, empty_metrics

_UNTIMED_IN_0_1 = "the source gave no times, so every duration is 0."


class _AnyVersion(StatelogEvalRecord, kw_only=True):
    eval_outputs: list[StatelogEvalValue] | None = None  # type: ignore[assignment]
    eval_inputs: list[StatelogEvalValue] = []
    final_response: str | UnsetType | None = UNSET


def load_record(path: StrPath) -> StatelogEvalRecord:
    """Read an `.eval.json` file."""
    stored = read_json(path, _AnyVersion, "an eval record")
    if stored.eval_outputs is None:
        if (response := stored.final_response) is UNSET:
            raise InputError(
                f"{path}: not an eval record: it has no evalOutputs. "
                "Make one with `agency eval extract`."
            )
        stored.eval_outputs = [] if response is None else [StatelogEvalValue(response)]
    stored.eval_values = stored.eval_values or stored.eval_inputs
    if _UNTIMED_IN_0_1 in stored.warnings:
        stored.timed = False
    stored.metrics = empty_metrics() | stored.metrics
    try:
        json_text.check_nesting([entry.value for entry in stored.eval_values + stored.eval_outputs])
    except ValueError as error:
        raise InputError(f"{path}: a value is {error}. Flatten it.") from None
    names = StatelogEvalRecord.__struct_fields__
    return StatelogEvalRecord(**{name: getattr(stored, name) for name in names})


def is_statelog(path: StrPath) -> bool:
    """Tell a statelog from a record by its first line, as only a log's has the key `trace_id`."""
    if str(path).endswith(".eval.json"):
        return False
    _, first = next(read_lines(path), (0, b""))
    return b'"trace_id"' in first and b'"traceId"' not in first[: first.index(b'"trace_id"')]
