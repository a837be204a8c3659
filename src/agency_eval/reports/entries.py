"""What the HTML page is told of each input. The scripts in `page/` read these fields."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from agency_eval.checks.check import CheckResult
from agency_eval.core.media import ByMark
from agency_eval.judges.log import LogEntry
from agency_eval.judges.samples import Sample, Winner
from agency_eval.records.record import FileChange
from agency_eval.results.kinds import CriterionScore

REMARK_WIDTH = 160
Tone = Literal["good", "bad", "caution", "plain", "noted", "A", "B"]


class _Sent(msgspec.Struct, rename="camel", omit_defaults=True):
    """Base of the types that are sent to the page, which leave out what is empty."""


class Badge(msgspec.Struct):
    """A word or two on how something went."""

    text: str
    tone: Tone = "plain"


class StepView(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A turn, a tool call or a model call. It is sent as a list, since there are many."""

    kind: Literal["turn", "call", "model"]
    name: str
    """The role, the tool or the model."""
    text: str
    """What was said, the arguments, or the count of tokens."""
    result: str = ""
    problem: str = ""
    start_ms: int = 0
    took_ms: int = 0


class SideView(_Sent):
    """One trial of one agent."""

    response: str | None
    error: str | None = None
    notes: list[str] = []
    checks: list[CheckResult] = []
    amounts: dict[str, str] = {}
    steps: list[StepView] | None = None
    """None if the transcript is gone."""
    files: list[FileChange] = []
    log: str | None = None
    """What a judge was shown of the steps and files, where only that text is left."""
    file_marks: dict[str, str] = {}
    """The mark of each changed file that is an image or the like, by its path."""
    media: ByMark = {}
    """The files behind its marks. `PageFiles` takes them out."""


class Opinion(_Sent):
    """What a judge made of a trial or a pair, or why it made nothing."""

    badge: Badge
    reason: str
    by: str = ""
    note: str = ""
    samples: list[Sample] = []
    criteria: list[CriterionScore] = []


class TrialView(_Sent):
    """One trial, or trial n of A with trial n of B."""

    number: int
    badge: Badge
    sides: list[SideView]
    opinions: list[Opinion] = []
    note: str = ""


class Offer(msgspec.Struct):
    """The pair of an input that label mode shows."""

    row: dict[str, str | int | None]
    """The start of its row in the file of labels."""
    responses: list[str | None]
    logs: list[list[LogEntry]]
    """These two are as the judge was shown them."""
    note: str = ""


class Detail(_Sent):
    """What the page unpacks when an input is opened or searched."""

    trials: list[TrialView]
    task: str | None = None
    goal: str | None = None
    expected: str | None = None
    regressions: list[str] = []
    first_trial: int | None = None
    """The trial to show first, as it tells the most."""
    offer: Offer | None = None
    media: ByMark = {}
    """The files behind the marks in its task. `PageFiles` takes them out."""


class Row(_Sent):
    """An input's line in the list."""

    id: str
    badge: Badge
    remark: str
    filters: list[str]
    tags: list[str] = []
    tally: str = ""


class Listing(msgspec.Struct, kw_only=True):
    """The inputs of a result, with the worst news first."""

    rows: list[Row] = []
    details: Iterable[Detail] = ()
    """In the order of `rows`. Each is made when it is asked for, so one transcript is in memory."""
    filters: Sequence[str] = ()
    """Every filter that a row may have, in the order to offer them."""
    sides: Sequence[str] = ("A", "B")
    offers: list[tuple[int, str, bool]] = []
    """Label mode's order: a row's place, its pair's digest, and whether B is on the left."""
    offerable: int = 0
    """How many inputs could be offered, of which `offers` is a random sample."""
    notes: list[str] = []


def winner_badge(winner: Winner) -> Badge:
    return Badge("Tie") if winner == "tie" else Badge(f"{winner} won", winner)


def passed_badge(passed: bool | None, has_checks: bool = True) -> Badge:
    if passed is None:
        return Badge("Unknown")
    if not passed:
        return Badge("Failed", "bad")
    return Badge("Passed", "good") if has_checks else Badge("Finished")
