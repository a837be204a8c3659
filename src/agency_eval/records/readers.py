"""The functions with which an agent reads an earlier trace."""

import os
from collections.abc import Sequence
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, is_inside
from agency_eval.records.builder import build_record
from agency_eval.records.record import StatelogEvalRecord, StatelogEvalValue
from agency_eval.records.response import final_output


def eval_record(
    statelog_path: StrPath, allowed_paths: Sequence[StrPath] = ()
) -> StatelogEvalRecord:
    """The record that `agency eval extract` makes of a statelog.

    If `allowed_paths` is given, the file must resolve to one of them or to a place under one.
    """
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
    """The values that a statelog records as the agent's input."""
    return eval_record(statelog_path, allowed_paths).eval_values


def eval_outputs(
    statelog_path: StrPath, allowed_paths: Sequence[StrPath] = ()
) -> list[StatelogEvalValue]:
    """The values that a statelog records as the agent's output."""
    return eval_record(statelog_path, allowed_paths).eval_outputs


def final_eval_output(
    statelog_path: StrPath, allowed_paths: Sequence[StrPath] = ()
) -> StatelogEvalValue | None:
    """The output that a judge sees: the last one, or None when the trace has none."""
    return final_output(eval_record(statelog_path, allowed_paths))
