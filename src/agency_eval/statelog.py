"""Record what an agent was asked, did and answered, and read it back.

with statelog.trace("a.statelog.jsonl"):
    statelog.eval_value(question)
    statelog.eval_output(ask_a_model(question))

statelog.final_eval_output("a.statelog.jsonl").value
"""

import os
from collections.abc import Sequence

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside
from agency_eval.records.record import StatelogEvalRecord, StatelogEvalValue
from agency_eval.traces.recording import (
    emit,
    error,
    eval_output,
    eval_value,
    interrupt,
    llm_call,
    thread,
    trace,
)
from agency_eval.traces.retrieval import retrieval
from agency_eval.traces.scope import open_ambient_trace
from agency_eval.traces.tools import tool

__all__ = [
    "StatelogEvalRecord",
    "StatelogEvalValue",
    "emit",
    "error",
    "eval_output",
    "eval_outputs",
    "eval_record",
    "eval_value",
    "eval_values",
    "final_eval_output",
    "interrupt",
    "llm_call",
    "retrieval",
    "thread",
    "tool",
    "trace",
]


def eval_record(
    statelog_path: StrPath, allowed_paths: Sequence[StrPath] = ()
) -> StatelogEvalRecord:
    """Return the record that `agency eval extract` makes of a statelog.

    Args:
        statelog_path: The statelog to read.
        allowed_paths: If any are given, the file must resolve to one or to a place under one.

    Example:
        statelog.eval_record("a.statelog.jsonl").metrics["toolCounts"]
    """
    # Imported here, since an agent that only records should not wait for them.
    from pathlib import Path

    from agency_eval.records.builder import build_record

    if isinstance(allowed_paths, str | os.PathLike):
        allowed_paths = [allowed_paths]
    if allowed_paths:
        folders = [folder for folder in allowed_paths if os.fspath(folder).strip()]
        if not folders:
            raise InputError("allowed_paths holds only blank entries. Name a folder, or omit it.")
        if not any(is_inside(statelog_path, folder) for folder in folders):
            raise InputError(
                f"{statelog_path}: not under any of allowed_paths "
                f"({', '.join(map(str, folders))}). Add its folder if it is safe to read."
            )
    # Not `abspath`: it drops "link/.." unresolved, and so could name a file that was not checked.
    return build_record(Path(statelog_path).absolute())


def eval_values(
    statelog_path: StrPath, allowed_paths: Sequence[StrPath] = ()
) -> list[StatelogEvalValue]:
    """Return the values that a statelog records as the agent's input."""
    return eval_record(statelog_path, allowed_paths).eval_values


def eval_outputs(
    statelog_path: StrPath, allowed_paths: Sequence[StrPath] = ()
) -> list[StatelogEvalValue]:
    """Return the values that a statelog records as the agent's output."""
    return eval_record(statelog_path, allowed_paths).eval_outputs


def final_eval_output(
    statelog_path: StrPath, allowed_paths: Sequence[StrPath] = ()
) -> StatelogEvalValue | None:
    """Return the output that a judge sees: the last one, or None when the trace has none."""
    return eval_record(statelog_path, allowed_paths).final_output


open_ambient_trace()
