"""A job: one command's work, as the scheduler sees it."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import msgspec

from agency_eval.analysis.measurements import MeasuredInput
from agency_eval.core.files import StrPath
from agency_eval.engine.policies import Policy, Step
from agency_eval.judges.showing import Shown
from agency_eval.models.protocol import Usage
from agency_eval.runs.trial import Trial

if TYPE_CHECKING:
    from agency_eval.engine.versions import Versions
    from agency_eval.judges.judge import Judge, Question

R = TypeVar("R", bound=msgspec.Struct, covariant=True)


class Item(Protocol):
    """Something for a judge to measure, such as one pair of trials."""

    @property
    def needs_judge(self) -> bool:
        """False if its result is known without a call, as for a crash."""

    @property
    def shown(self) -> Sequence[Shown]:
        """The trials that the judge is to see."""

    def questions(self) -> "Sequence[Question[Any]]":
        """Plan its calls. Whatever that loads is dropped once they are answered."""

    def count(self, answers: list[Any]) -> None:
        """Take each question's answer, or the CallError in its place, into the result."""


Batch = Sequence[Item]
"""Items that are counted together or not at all."""


class Job(ABC, Generic[R]):
    """One command's work. Making it checks all that can be checked, and spends nothing."""

    out: StrPath | None = None
    bar: Callable[..., None] | None = None
    """The command line's progress, which takes what is done, the total and a label."""
    judges: "Sequence[Judge]" = ()
    versions: "Versions | None" = None
    """What it runs. None if it only reads stored trials."""
    advice = " Run the command again to go on."

    is_judge_needed = False
    has_answers = False
    """Set by the scheduler, once the judge has given one."""
    stopped: str | None = None
    """Why no more trials are started, if that is so."""

    @abstractmethod
    def policies(self) -> Iterable[Policy]:
        """Return what chooses its steps. Each policy is followed to its end before the next."""

    async def measure(self, step: Step) -> Sequence[Batch]:
        """Measure a step's trials, which have ended, and return what the judge is to be asked."""
        return ()

    def finish(self, step: Step, is_answered: bool) -> Sequence[MeasuredInput]:
        """Take in a step that has ended, and return what its policy needs to know."""
        return ()

    def see_start(self) -> None:
        """Learn that a trial has started."""

    def see_end(self, trial: Trial) -> None:
        """Learn that a trial has ended, finished or not."""

    @abstractmethod
    def conclude(self) -> R:
        """Make the result from what has been counted."""

    @abstractmethod
    async def estimate(self) -> Usage:
        """Add up what the job would spend, with the judges' sessions open, and send nothing."""

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Hold whatever the job needs while its steps are taken."""
        yield

    @property
    def judged_nothing(self) -> bool:
        """Whether the judge was needed, and gave no answer."""
        return self.is_judge_needed and not self.has_answers

    @property
    def has_result(self) -> bool:
        """Whether an interrupted job has anything worth saving."""
        return not self.judged_nothing

    def may_write(self, path: StrPath) -> bool:
        """Say whether the result may go to `path`. A job that judged nothing replaces nothing."""
        return not (self.judged_nothing and os.path.isfile(path))


def needs_judge(batch: Batch) -> bool:
    return any(item.needs_judge for item in batch)
