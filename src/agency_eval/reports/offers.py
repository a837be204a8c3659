"""The pairs that label mode offers: one for each input, in a random order.

Digests of the content stand in for chance. They owe nothing to the judge's verdict, and are the
same in each report of the same trials, so labelling goes on where it stopped.
"""

from collections.abc import Sequence

import msgspec

from agency_eval.analysis.gaps import MOST_UNSEEN
from agency_eval.core.digests import json_digest
from agency_eval.core.messages import counted
from agency_eval.core.secrets import known_secrets
from agency_eval.core.settings import Settings
from agency_eval.judges.labels import pair_digest, text_digest
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.showing import Shown, entries_shown, showings, shown_of
from agency_eval.reports.compared import Compared, ComparedTrial
from agency_eval.reports.entries import Offer
from agency_eval.results.verdicts import SuiteVerdict

MOST_OFFERED = 500
"""More than anyone labels. Each adds what the judge saw to the page."""
_RESPONSES_ONLY = "The runs are gone, so any earlier turns and changed files are not shown."
_NO_LABEL_MODE = (
    "There is no label mode, as what the judge is shown of {} is not in the verdict, nor in runs "
    "that can be found. Put the runs back, or judge them again."
)


class Offered(msgspec.Struct):
    """One pair of the sample."""

    input_id: str
    offer: Offer
    digest: str
    is_swapped: bool


class Draw(msgspec.Struct):
    """The `first` pairs of a random order of `size` inputs."""

    first: list[Offered] = []
    size: int = 0
    notes: list[str] = []


class _Pick(msgspec.Struct):
    """The pair of trials that stands for an input."""

    place: str
    item: Compared
    number: int
    can_be_shown: bool


def draw_pairs(verdict: SuiteVerdict, inputs: Sequence[Compared]) -> Draw:
    """Put in a random order each input that has a pair on which an opinion is needed."""
    drawn = [found for item in inputs if (found := _pick_pair(verdict, item))]
    order = sorted((each for each in drawn if each.can_be_shown), key=lambda each: each.place)
    if (lost := len(drawn) - len(order)) > MOST_UNSEEN * len(drawn):
        return Draw(notes=[_NO_LABEL_MODE.format(counted(lost, "input"))])
    secrets = frozenset(known_secrets())
    return Draw([_offered(verdict, each, secrets) for each in order[:MOST_OFFERED]], len(order))


def _pick_pair(verdict: SuiteVerdict, item: Compared) -> _Pick | None:
    numbers = _numbers_needing_an_opinion(item)
    if not numbers:
        return None
    number = min(numbers, key=lambda number: _digest("trial", item.id, number))
    pair = item.pair(number)
    place = _digest("order", item.id, [trial.side.response for trial in pair])
    return _Pick(place, item, number, _can_be_shown(verdict, item, number, pair))


def _numbers_needing_an_opinion(item: Compared) -> list[int]:
    """List the trials in which both sides finished, and differ in what a judge is shown."""
    if item.measured and item.measured.pairs:
        return [pair.trial for pair in item.measured.pairs if pair.needs_opinion]
    # An older verdict doesn't say, but its judge was asked about just these.
    return [number for number, verdict in item.judged.items() if verdict.samples]


def _can_be_shown(
    verdict: SuiteVerdict, item: Compared, number: int, pair: list[ComparedTrial]
) -> bool:
    a, b = (trial.side.response for trial in pair)
    if _lacks_transcript(verdict, pair) and (a == b or any(map(_called_tools, pair))):
        return False
    if number in item.judged:
        return True
    # The verdict has only digests of it, and its goal may have come from a suite that is not here.
    assignment = _assignment(item, pair)
    digests = text_digest(assignment.task), pair_digest(assignment.goal, a, b)
    return any(
        (p.task, p.content) == digests for p in (item.measured.pairs if item.measured else ())
    )


def _assignment(item: Compared, pair: list[ComparedTrial]) -> Assignment:
    a, b = (trial.transcript.task if trial.transcript else None for trial in pair)
    return item.assignment(a if a == b else None)


def _offered(verdict: SuiteVerdict, drawn: _Pick, secrets: frozenset[str]) -> Offered:
    a, b = pair = drawn.item.pair(drawn.number)
    assignment = _assignment(drawn.item, pair)
    show_budget = verdict.show_budget or Settings().show_budget
    sides = [_shown(verdict, trial) for trial in pair]
    shown = showings(sides, show_budget, secrets)
    row: dict[str, str | int | None] = {
        "id": drawn.item.id,
        "trial": drawn.number,
        "task": assignment.task,
        "goal": assignment.goal,
        "expected": assignment.expected,
        "a": a.side.response,
        "b": b.side.response,
    }
    row |= {f"log{x}": s.log for x, s in zip("AB", shown, strict=True) if s.log is not None}
    note = _RESPONSES_ONLY if _lacks_transcript(verdict, pair) else ""
    responses = [showing.response for showing in shown]
    offer = Offer(row, responses, entries_shown(sides, show_budget, secrets), note)
    digest = _digest("label", row)
    return Offered(drawn.item.id, offer, digest, int(digest, 16) % 2 == 1)


def _shown(verdict: SuiteVerdict, trial: ComparedTrial) -> Shown:
    if trial.transcript:
        return shown_of(trial.transcript, verdict.show or "answer")
    return Shown(trial.side.response)


def _lacks_transcript(verdict: SuiteVerdict, pair: list[ComparedTrial]) -> bool:
    return verdict.show in ("auto", "context") and not all(trial.transcript for trial in pair)


def _called_tools(trial: ComparedTrial) -> bool:
    count = trial.measured and trial.measured.values.get("toolCalls")
    return isinstance(count, int | float) and count > 0


def _digest(*content: object) -> str:
    return json_digest(content).hex()[:24]
