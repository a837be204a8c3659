"""`meets` checks, whose results come from the judge."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from agency_eval.checks.check import CheckResult
from agency_eval.judges.prompts import Assignment
from agency_eval.judges.showing import Shown
from agency_eval.models.protocol import CallError

if TYPE_CHECKING:
    from agency_eval.judges.judge import Judge, Question, Score


class Statement(msgspec.Struct):
    """One `meets` check on one trial, as an item for the driver. It fills in its `result`."""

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
        elif found.score > 50:
            self.result.status, self.result.detail = "passed", ""
        else:
            self.result.status, self.result.detail = "failed", found.reasoning


def batches_for(judge: "Judge", statements: Sequence[Statement]) -> list[list[Statement]]:
    """Give each statement its judge, and a batch of its own."""
    for statement in statements:
        statement.judge = judge
    return [[statement] for statement in statements]
