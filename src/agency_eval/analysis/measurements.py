"""Measurements: all that concluding needs to know of two runs.

A measurement belongs to an input, a trial and a measure, and is a number or the reason that there
is none. They are nested in that order, here and in a stored verdict.
"""

import itertools
from typing import Literal

from agency_eval.checks.check import CheckResult
from agency_eval.core.json_text import Stored
from agency_eval.core.measurement import Measurement as Measurement
from agency_eval.core.measurement import Missing as Missing

PREFERENCE = "preference"
PASSED = "passed"
FINISHED = "finished"
"""What `passed` is called where no input has a check."""
SHARES = (PREFERENCE, PASSED, FINISHED)
FailIf = Literal["worse", "not-better", "not-as-good"]


class MeasuredTrial(Stored, omit_defaults=True):
    """One trial's measurements. A trial is `missing` if it is lost or was never finished."""

    trial: int
    status: Literal["ok", "failed", "missing"]
    error: str | None = None
    checks: list[CheckResult] = []
    values: dict[str, Measurement] = {}
    """Each metric, and each amount that it used, by name."""
    failure: Literal["crash", "timeout", "no response"] | None = None
    outages: tuple[int | None, ...] = ()
    """The HTTP status, if any, of each outage that it met."""

    def passed(self, *, is_baseline: bool = False) -> bool | None:
        """Say whether it finished and passed every check, or None if that is unknown."""
        if self.status != "ok":
            return None if self.status == "missing" else False
        passes = self.check_passes(is_baseline=is_baseline)
        if False in passes:
            return False
        return None if None in passes else True

    def check_passes(self, *, is_baseline: bool) -> list[bool | None]:
        """Say of each check whether it passed, or None if that is unknown.

        A check that could not be made counts as failed, except on the baseline: there it would
        make a failure of the candidate look like no change.
        """
        undecided = ("unjudged", "unknown") if is_baseline else ("unjudged",)
        return [
            None if result.status in undecided else result.status == "passed"
            for result in self.checks
        ]


class MeasuredPair(Stored, kw_only=True, omit_defaults=True):
    """One pair of trials, as much of it as labels need."""

    trial: int
    task: str
    content: str
    """These two are digests: of the task, and of the goal with both responses."""
    preference: Measurement
    """As in `MeasuredInput.preferences`. One that needs no opinion is known even if not reached."""
    needs_opinion: bool = True
    """False if it is decided without a judge, as when a side crashed or both are the same."""
    has_one_response: bool = False
    """Whether both sides gave the same final response."""
    labels: list[float] = []
    """Each label that it was given, on the scale of `preference`."""
    is_skipped: bool = False


class MeasuredInput(Stored, kw_only=True, omit_defaults=True):
    """One input's trials on both sides."""

    input_id: str
    observation: str
    """The same for duplicates of an input, which are not independent evidence."""
    tags: list[str] = []
    is_new: bool = False
    """Whether only B was given this task, so that there is nothing to compare it with."""
    is_after_stop: bool = False
    """Whether it was run after an early stop, for its critical check, and so is in no finding."""
    a: list[MeasuredTrial]
    b: list[MeasuredTrial]
    extra: list[tuple[MeasuredTrial, MeasuredTrial]] = []
    """The follow-ups. They were run because of the earlier results, and so are in no finding."""
    preferences: list[Measurement] = []
    """For each pair of trials: 1 if B won, -1 if A did, and 0 for a tie."""
    pairs: list[MeasuredPair] = []

    def next_trial(self) -> int:
        """Return the number of the first follow-up that both sides have yet to finish."""
        finished = {a.trial for a, b in self.extra if "missing" not in (a.status, b.status)}
        return next(n for n in itertools.count(len(self.b) + 1) if n not in finished)

    def all_trials(self) -> tuple[list[MeasuredTrial], list[MeasuredTrial]]:
        """Return A's and B's trials that are not missing, the follow-ups too."""
        a = self.a + [pair[0] for pair in self.extra]
        b = self.b + [pair[1] for pair in self.extra]
        return [t for t in a if t.status != "missing"], [t for t in b if t.status != "missing"]


class Rules(Stored, kw_only=True):
    """What the user asked of the decision and the gate."""

    alpha: float = 0.05
    max_increase: dict[str, float] = {}
    allow_regressions: int | None = None
    fail_if: FailIf | None = None
    tolerance: float | None = None
    stop_early: bool = False


class Experiment(Stored, kw_only=True):
    """How the measurements came about, which says what may be concluded from them."""

    metrics: dict[str, Literal["higher", "lower"]] = {}
    """Which way is better, for each of the user's metrics."""
    command_checks: list[str] = []
    """The checks that run a command, which may not work on this machine."""
    not_compared: dict[str, str] = {}
    """Why a measure can't be compared between these runs."""
    follows_up: bool = False
    """Whether suspects were tried again, as `compare` does."""
    looks: Literal["once", "until stopped", "until the end"] = "once"
    """How the preferences were watched. `--stop-early` looks at them after every input."""
    watches_passed: bool = False
    """Whether passing was watched in the same way, as when the agents were stopped too."""
    inputs_not_run: int = 0
    inputs_not_judged: int = 0
    """These two count what an early stop skipped."""
    labels: Literal["drawn", "unverified"] | None = None
    """Set if the preference is the people's. "drawn" is a random order of which no row is lost."""
    has_local_judge: bool = False
    """Whether the preferences are those of a small model on this machine."""
    did_the_same: bool = False
    """Whether both sides did exactly the same in every pair of trials."""
    differences: list[str] = []
    """What differs between the versions, as far as their runs say."""
