"""Find out whether the new version of an AI agent is really better."""

from agency_eval.core.lazy import lazy_names

_PUBLIC = {
    "core.errors": ["AgencyEvalError", "AgencyEvalWarning", "InputError", "UnfinishedError"],
    "records.extraction": ["extract"],
    "records.record": ["StatelogEvalRecord", "StatelogEvalValue"],
}

__all__ = [name for names in _PUBLIC.values() for name in names]
__getattr__ = lazy_names(__name__, _PUBLIC)
