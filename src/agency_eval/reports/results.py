"""The kinds of result: telling them apart, and reading one back."""

from typing import Any

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_json
from agency_eval.judging.calibration import Calibration
from agency_eval.judging.checking import CheckReport
from agency_eval.judging.ranking import Ranking
from agency_eval.judging.scoring import ScoreReport
from agency_eval.judging.verdicts import PairVerdict, SuiteVerdict
from agency_eval.reports.summaries.calibration import calibration_summary
from agency_eval.reports.summaries.check import checks_summary
from agency_eval.reports.summaries.rank import ranking_summary
from agency_eval.reports.summaries.score import scores_summary
from agency_eval.reports.summaries.verdict import pair_summary, suite_summary
from agency_eval.reports.summary import Summary

Result = PairVerdict | SuiteVerdict | CheckReport | ScoreReport | Ranking | Calibration

_KINDS: dict[tuple[str, int], type[Result]] = {
    ("verdictVersion", 1): PairVerdict,
    ("verdictVersion", 2): SuiteVerdict,
    ("checksVersion", 1): CheckReport,
    ("scoresVersion", 1): ScoreReport,
    ("rankingVersion", 1): Ranking,
    ("calibrationVersion", 1): Calibration,
}
_Versions: Any = msgspec.defstruct(
    "_Versions", [(key, Any, None) for key in {key: 0 for key, _ in _KINDS}]
)


def load_result(path: StrPath) -> Result:
    """Read a file that `judge`, `check`, `score`, `rank` or `calibrate` wrote."""
    versions = read_json(path, _Versions, "a result")
    for (key, version), kind in _KINDS.items():
        if getattr(versions, key) == version:
            return read_json(path, kind, "a whole result")
    raise InputError(
        f"{path}: not a result that this version knows. "
        "Name a file that judge, check, score, rank or calibrate wrote."
    )


def summarise(result: Result) -> Summary:
    match result:
        case PairVerdict():
            return pair_summary(result)
        case SuiteVerdict():
            return suite_summary(result)
        case CheckReport():
            return checks_summary(result)
        case ScoreReport():
            return scores_summary(result)
        case Ranking():
            return ranking_summary(result)
        case Calibration():
            return calibration_summary(result)
