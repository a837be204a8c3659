"""How long to wait after an outage, and when to give up."""

import random

from agency_eval.runs.trial import Trial

WAITS = (1, 2, 6, 20)
"""The seconds before each further start of a trial."""
_LOST_TRIALS_TO_STOP = 10


class OutageWaits:
    """Follows the outages of one version."""

    def __init__(self) -> None:
        self._lost_in_a_row = 0

    @property
    def is_service_down(self) -> bool:
        """Whether so many trials were given up, with none finished between, that more is no use."""
        return self._lost_in_a_row >= _LOST_TRIALS_TO_STOP

    def wait_after(self, trial: Trial, starts: int) -> float | None:
        """Return the seconds to wait before a trial starts again, or None if it is not to."""
        if trial.status != "missing":
            self._lost_in_a_row = 0
            return None
        if not trial.outages:
            return None
        # An outage that has outlasted every wait of one trial is not waited out by each.
        waits = WAITS[:1] if self._lost_in_a_row else WAITS
        if starts > len(waits):
            self._lost_in_a_row += 1
            return None
        return waits[starts - 1] * random.SystemRandom().uniform(1, 1.25)
