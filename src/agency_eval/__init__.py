"""Find out whether the new version of an AI agent is really better.

Each name is imported when it is first used, so `from agency_eval import statelog` stays cheap.
"""

from agency_eval.core.lazy import lazy_names

# Type checkers read the same names from __init__.pyi.
_PUBLIC = {
    "core.errors": ["AgencyEvalError", "AgencyEvalWarning", "InputError", "UnfinishedError"],
    "records.extraction": ["extract"],
    "records.record": ["StatelogEvalRecord", "StatelogEvalValue"],
    "checks.check": ["Check"],
    "runs.importing.importer": ["import_run"],
    "runs.layout": ["RunSummary"],
    "runs.running": ["run", "run_async"],
    "models.estimate": ["estimate"],
    "models.protocol": [
        "CallError",
        "Model",
        "Reply",
        "Request",
        "StopError",
        "TransientError",
        "Usage",
    ],
    "models.scripted": ["ScriptedChoiceModel", "ScriptedModel"],
    "judging.calibration": ["Calibration", "calibrate", "calibrate_async"],
    "judging.checking": ["CheckReport", "check"],
    "judging.comparing": ["judge", "judge_async"],
    "judging.ranking": ["Ranking", "rank", "rank_async"],
    "judging.scoring": ["ScoreReport", "score", "score_async"],
    "judging.verdicts": ["PairVerdict", "SuiteVerdict"],
    "reports.reporting": ["report"],
    "reports.results": ["load_result"],
}

__all__ = [name for names in _PUBLIC.values() for name in names]
__getattr__ = lazy_names(__name__, _PUBLIC)
