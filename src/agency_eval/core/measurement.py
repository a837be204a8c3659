"""A measurement: one measure's value for one trial, or the reason that there is none."""

from agency_eval.core.json_text import Stored


class Missing(Stored, gc=False):
    """Why a measurement has no value."""

    reason: str


Measurement = float | Missing
