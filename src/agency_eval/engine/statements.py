"""`meets` checks, whose results come from the judge."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from agency_eval.checks.check import CheckResult
from agency_eval.judges.assignments import assignment_of
from agency_eval.judges.exhibits import Unseen
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.showing import Shown
from agency_eval.models.protocol import CallError
from agency_eval.runs.trial import Trial
from agency_eval.suites.inputs import Input

if TYPE_CHECKING:
    from agency_eval.judges.judge import Judge, Question, Score


class Statement(msgspec.Struct):
    """One `meets` check on one trial, as an item for the scheduler. It fills in its `result`."""

    text: str
    result: CheckResult
    assignment: Assignment
    shown: Sequence[Shown]
    judge: "Judge | None" = None
    needs_judge: bool = True

    def questions(self) -> "list[Question[Score]]":
        assert self.judge
        return [self.judge.truth(self.assignment, self.shown[0], self.text)]

    def count(self, answers: list[Any]) -> None:
        if isinstance(found := answers[0], CallError):
            self.result.detail = f"the judge failed: {found}"
        elif isinstance(found, Unseen):
            self.result.detail = f"not seen: {found.why}"
        elif found.score > 50:
            self.result.status, self.result.detail = "passed", ""
        else:
            self.result.status, self.result.detail = "failed", found.reasoning


def statements_of(item: Input, trials: Iterable[Trial]) -> list[Statement]:
    """List the checks of an input's measured trials that await the judge."""
    return [
        Statement(check.meets, result, assignment_of(item, "", trial.task), [trial.shown])
        for trial in trials
        if trial.shown
        for check, result in zip(item.checks, trial.checks, strict=True)
        if check.meets and result.status == "unjudged"
    ]


def batches_for(judge: "Judge", statements: Sequence[Statement]) -> list[list[Statement]]:
    """Give each statement its judge, and a batch of its own."""
    for statement in statements:
        statement.judge = judge
    return [[statement] for statement in statements]
