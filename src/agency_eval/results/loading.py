"""Telling the kinds of result apart, reading one back, and finding what it was made from."""

import os
from typing import Any

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_json
from agency_eval.results.kinds import Calibration, CheckReport, Ranking, ScoreReport
from agency_eval.results.old_verdicts import OldSuiteVerdict, converted
from agency_eval.results.overview import RunOverview
from agency_eval.results.verdicts import PairVerdict, SuiteVerdict
from agency_eval.runs import layout

Result = (
    PairVerdict | SuiteVerdict | CheckReport | ScoreReport | Ranking | Calibration | RunOverview
)

_KINDS: dict[tuple[str, int], type[Result]] = {
    ("verdictVersion", 1): PairVerdict,
    ("verdictVersion", 2): SuiteVerdict,
    ("checksVersion", 1): CheckReport,
    ("scoresVersion", 1): ScoreReport,
    ("rankingVersion", 1): Ranking,
    ("calibrationVersion", 1): Calibration,
    ("overviewVersion", 1): RunOverview,
}
_HEAD_KEYS = {"experiment", *(key for key, _ in _KINDS)}
_Head: Any = msgspec.defstruct("_Head", [(key, Any, None) for key in sorted(_HEAD_KEYS)])
"""The keys that say which form a result has."""


def load_result(path: StrPath) -> Result:
    """Read a result that `judge`, `compare`, `check` or another command wrote.

    Args:
        path: The JSON file, from any release.

    Example:
        load_result("old.vs.new.verdict.json").decision.outcome
    """
    head = read_json(path, _Head, "a result")
    for (key, version), kind in _KINDS.items():
        if getattr(head, key) == version:
            if kind is SuiteVerdict and not head.experiment:
                return converted(read_json(path, OldSuiteVerdict, "a whole result"))
            return read_json(path, kind, "a whole result")
    raise InputError(
        f"{path}: not a result that this version knows. "
        "Name a file that judge, check, score, rank or calibrate wrote."
    )


def find_source(path: str, near: str) -> str | None:
    """Find a run or a record that a result names, or return None if it is gone.

    A result's paths are relative to where its command ran. That is often `near`, its own folder.
    """
    name = os.path.basename(os.path.normpath(path))
    moved = (os.path.join(near, *parts) for parts in ([name], [layout.RUNS, name]))
    return next(filter(os.path.exists, [os.path.join(near, path), path, *moved]), None)
