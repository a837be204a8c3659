"""A measurement: one measure's value for one trial, or the reason that there is none."""

from agency_eval.core.json_text import Stored


class Missing(Stored, gc=False, omit_defaults=True):
    """Why a measurement has no value."""

    reason: str
    is_lasting: bool = False
    """Whether trying again can't help, so that the decision itself must give the reason."""


Measurement = float | Missing
