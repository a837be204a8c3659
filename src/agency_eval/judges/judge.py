"""A judge: planning the calls of a question, and then sending or estimating them."""

import asyncio
import contextlib
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from agency_eval.core import json_text
from agency_eval.core.errors import UnfinishedError
from agency_eval.core.files import read_text
from agency_eval.core.media import ByMark, with_marks
from agency_eval.core.secrets import known_secrets, without_anything_like_a_key
from agency_eval.core.settings import Settings
from agency_eval.judges import prompts
from agency_eval.judges.exhibits import Exhibits, Unseen, require_visible_difference
from agency_eval.judges.prompts import Assignment, Showing
from agency_eval.judges.replies import Grade, Parsed, ScaleWatch, Vote, read_reply
from agency_eval.judges.samples import (
    Order,
    Preference,
    Sample,
    as_shown,
    combine_odds,
    combine_votes,
    in_users_letters,
    sample_of,
)
from agency_eval.judges.showing import Shown, showings
from agency_eval.models.budget import Budget
from agency_eval.models.protocol import CallError, Model, Request
from agency_eval.models.selection import select_model
from agency_eval.models.session import Call, Session
from agency_eval.models.sight import CannotSee

# A wrong scale stops a job after this many replies, and is looked for again at its end.
_REPLIES_TO_SHOW_A_SCALE = 60


class Score(msgspec.Struct):
    """The judge's rating of one response, from 0 to 100."""

    score: float
    reasoning: str


Answer = TypeVar("Answer", Preference, Score)


class Explanation(NamedTuple):
    """The further request for a reason, and how its reply becomes the reasoning."""

    request: Request
    worded: Callable[[str], str]


class Question(msgspec.Struct, Generic[Answer]):
    """The calls that one answer needs, planned but not sent."""

    judge: "Judge"
    calls: list[Call[Any]]
    combine: Callable[[list[Any]], Answer]
    """Makes the answer from each call's reply or CallError."""
    explanation: Callable[[Answer | None], Explanation] | None = None
    """For replies that hold no reason."""
    is_settled_by: Callable[[Any], bool] | None = None
    """Says whether the first call's reply makes the others needless."""
    unseen: Unseen | None = None
    """Set if the judge can't see all that the answer would rest on. There are then no calls."""


class Judge:
    """A model that prefers and rates. Making one loads nothing; ask it with its session open."""

    def __init__(
        self,
        model: str | Model | None,
        settings: Settings,
        *,
        explain: bool = True,
        budget: Budget | None = None,
    ) -> None:
        """Without `explain`, a model that gives probabilities writes no reason for its answers."""
        path = settings.judge_instructions
        self.settings = settings
        self._instructions = read_text(path).strip() if path else None
        self._explain, self._secrets = explain, frozenset(known_secrets())
        if model is None or isinstance(model, str):
            model = select_model(model or settings.judge, settings.judge_options)
        self.name = model.name
        self.session = Session(model, settings, budget)
        self._scale = ScaleWatch()
        # A question's calls share a prompt's start, which a model can reuse if they stay together.
        is_in_turns = self.session.abilities.choose or self.session.concurrency == 1
        turns = asyncio.Semaphore(self.session.concurrency)
        self._turn = turns if is_in_turns else contextlib.nullcontext()

    def orders(self, turn: int = 0, samples: int | None = None) -> list[Order]:
        """List the order of each sample. A single one alternates by `turn`, from pair to pair."""
        count = samples or self.settings.samples
        if self.settings.position_bias == "none":
            return ["AB"] * count
        return ["BA" if index % 2 else "AB" for index in (range(count) if count > 1 else [turn])]

    def preference(
        self, assignment: Assignment, a: Shown, b: Shown, orders: Sequence[Order]
    ) -> Question[Preference]:
        """Plan the question of which of two responses is better."""
        one, other = showings([a, b], self.settings.show_budget, self._secrets)
        question = self._preference(assignment, one, other, orders)
        return self._with_files(question, assignment, one, other)

    def _preference(
        self, assignment: Assignment, one: Showing, other: Showing, orders: Sequence[Order]
    ) -> Question[Preference]:
        assignment = self._without_keys(assignment)
        sides: dict[Order, tuple[Showing, Showing]] = {"BA": (other, one), "AB": (one, other)}
        shown = {
            order: prompts.PairPrompt(self._instructions, assignment, *sides[order])
            for order in sides
            if order in orders
        }
        if self.session.abilities.choose:
            return self._preference_by_odds(shown)
        requests = {order: prompt.for_vote() for order, prompt in shown.items()}
        # Numbered within each order, so that swapping the runs still hits the cache.
        calls = [
            _reply_call(requests[order], Vote, orders[:index].count(order))
            for index, order in enumerate(orders)
        ]
        return Question(self, calls, lambda votes: _from_votes(votes, orders))

    def _with_files(
        self, question: Question[Answer], assignment: Assignment, *sides: Showing
    ) -> Question[Answer]:
        """Add to a question the files that its texts have marks for, or else mark it as unseen."""
        media = assignment.load_media() | sides[0].media
        texts = _marked_texts(assignment, media)
        texts += [text for side in sides for text in (side.response, side.log)]
        try:
            if len(sides) == 2:
                require_visible_difference(*sides)
            files = Exhibits(texts, media, self.session.abilities, self._secrets)
        except CannotSee as problem:
            return Question(self, [], question.combine, unseen=Unseen(str(problem)))
        for call in question.calls:
            call.request = files.added_to(call.request)
        if explain := question.explanation:

            def explanation(answer: Answer | None) -> Explanation:
                request, worded = explain(answer)
                return Explanation(files.added_to(request), worded)

            question.explanation = explanation
        return question

    def _without_keys(self, assignment: Assignment) -> Assignment:
        """Give a key the mark that it has in a response, so that the two still match."""
        goal, task, expected = (
            text and without_anything_like_a_key(text, self._secrets)
            for text in (assignment.goal, *_marked_texts(assignment, {}))
        )
        return Assignment(goal or "", task, expected)

    def _preference_by_odds(self, shown: dict[Order, prompts.PairPrompt]) -> Question[Preference]:
        sure = self.session.abilities.sure_log_odds
        # The texts decide which order is first, so that swapping A and B changes nothing.
        asked = list(shown) if sure is None else sorted(shown, key=lambda order: shown[order].lot)

        def explanation(answer: Preference | None) -> Explanation:
            order = asked[len(answer.samples) - 1 if answer else -1]  # The one that was read last.
            winner = answer.winner if answer else "tie"
            verdict = (
                "Neither response is clearly better"
                if winner == "tie"
                else f"Response {winner} is better"
            )
            return Explanation(
                shown[order].for_reason(as_shown(winner, order)),
                lambda text: f"{verdict} because {in_users_letters(text, order)}",
            )

        return Question(
            self,
            [_choice_call(shown[order].for_choice(), prompts.SIDE_CHOICES) for order in asked],
            lambda replies: _from_odds(_all_arrived(replies), asked),
            explanation,
            None if sure is None else lambda reply: reply[" B"] - reply[" A"] > sure,
        )

    def score(
        self, assignment: Assignment, shown: Shown, criterion: str | None, samples: int = 1
    ) -> Question[Score]:
        """Plan the question of how well a response meets a criterion, or else its goal."""
        (showing,) = showings([shown], self.settings.show_budget, self._secrets)
        question = self._score(assignment, showing, criterion, samples)
        return self._with_files(question, assignment, showing)

    def _score(
        self, assignment: Assignment, showing: Showing, criterion: str | None, samples: int
    ) -> Question[Score]:
        assignment = self._without_keys(assignment)
        prompt = prompts.RatingPrompt(self._instructions, assignment, showing, criterion)
        if not self.session.abilities.choose:
            request = prompt.for_score()
            calls = [_reply_call(request, Grade, number) for number in range(samples)]
            return Question(self, calls, lambda grades: _from_grades(_all_arrived(grades)))
        return Question(
            self,
            [_choice_call(prompt.for_choice(), prompts.GRADE_CHOICES)],
            lambda replies: _expected_grade(_all_arrived(replies)[0]),
            lambda answer: _after_its_opening(prompt.for_reason(answer.score if answer else 50)),
        )

    def truth(self, assignment: Assignment, shown: Shown, statement: str) -> Question[Score]:
        """Plan the question of whether a statement holds, which it does above a score of 50."""
        (showing,) = showings([shown], self.settings.show_budget, self._secrets, names_absence=True)
        return self._with_files(self._truth(assignment, showing, statement), assignment, showing)

    def _truth(self, assignment: Assignment, showing: Showing, statement: str) -> Question[Score]:
        assignment = self._without_keys(assignment)
        statement = without_anything_like_a_key(statement, self._secrets)
        prompt = prompts.StatementPrompt(self._instructions, assignment, showing, statement)
        if not self.session.abilities.choose:
            call = _reply_call(prompt.for_score(), Grade, 0)
            return Question(self, [call], lambda grades: _from_grades(_all_arrived(grades)))
        choice = _choice_call(prompt.for_choice(), prompts.TRUTH_CHOICES)
        return Question(self, [choice], lambda replies: _chance_of_yes(_all_arrived(replies)[0]))

    async def ask(self, question: Question[Answer]) -> Answer | Unseen:
        """Send a question's calls. Raises CallError if it fails, and StopError if the job must."""
        if question.unseen:
            return question.unseen
        async with self._turn:
            first = question.calls[:1] if question.is_settled_by else question.calls
            replies = await self._send(first)
            if _needs_more(question, replies):
                replies += await self._send(question.calls[1:])
            answer = question.combine(replies)
            if self._explain and question.explanation:
                request, worded = question.explanation(answer)
                reason = worded(await self.session.send(Call(request, str)))
                answer.reasoning = f"{answer.reasoning} {reason}".strip()
        return answer

    def estimate(self, question: Question[Answer]) -> None:
        """Add the most that a question would spend to the session's usage, and send nothing."""
        first = question.calls[:1] if question.is_settled_by else question.calls
        replies = list(map(self.session.estimate, first))
        if _needs_more(question, replies):
            replies += map(self.session.estimate, question.calls[1:])
        if self._explain and question.explanation:
            answer = None if None in replies else question.combine(replies)
            self.session.estimate(Call(question.explanation(answer).request, str))

    async def _send(self, calls: list[Call[Any]]) -> list[Any]:
        """Return each call's reply or CallError."""
        # Every call runs to its end even if another fails, since it may already be paid for.
        replies = await asyncio.gather(*map(self.session.send, calls), return_exceptions=True)
        for reply in replies:
            if isinstance(reply, BaseException) and not isinstance(reply, CallError):
                raise reply
            self._scale.see(reply)
        self.check_scale(_REPLIES_TO_SHOW_A_SCALE)
        return replies

    def check_scale(self, fewest_replies: int = 1) -> None:
        """Raise UnfinishedError if the replies so far are not on the scale that was asked for."""
        if problem := self._scale.problem(fewest_replies):
            raise UnfinishedError(
                f"{self.name} can't be relied on: {problem}. Tell it to answer from 0 to 100 in "
                "--judge-instructions, or use another --judge."
            )


def _marked_texts(assignment: Assignment, media: ByMark) -> list[str | None]:
    """Return the task and the expected answer, with a mark for any file that they still hold."""
    return [text and with_marks(text, media) for text in (assignment.task, assignment.expected)]


def _needs_more(question: Question[Any], replies: list[Any]) -> bool:
    """Say whether calls were held back that are needed after all. An unknown reply is None."""
    if question.is_settled_by is None or isinstance(replies[0], CallError):
        return False
    return replies[0] is None or not question.is_settled_by(replies[0])


def _after_its_opening(request: Request) -> Explanation:
    return Explanation(request, lambda text: f"{request.opening} {text}")


def _reply_call(request: Request, kind: type[Parsed], sample: int) -> Call[Parsed]:
    return Call(request, lambda text: read_reply(text, kind, request.user), sample)


def _choice_call(request: Request, choices: tuple[str, ...]) -> Call[dict[str, float]]:
    def parse(text: str) -> dict[str, float]:
        log_probabilities = json_text.decode_as(text, dict[str, float])
        if log_probabilities.keys() != set(choices):
            raise ValueError(f"it must give the log-probability of each of {choices}")
        return log_probabilities

    return Call(request, parse, choices=choices)


def _all_arrived(replies: list[Any]) -> list[Any]:
    for reply in replies:
        if isinstance(reply, CallError):
            raise reply
    return replies


def _from_votes(votes: list[Vote | CallError], orders: Sequence[Order]) -> Preference:
    return combine_votes(
        [
            Sample(None, 0, "", order, error=str(vote))
            if isinstance(vote, CallError)
            else sample_of(vote, order)
            for vote, order in zip(votes, orders, strict=True)
        ]
    )


def _from_odds(replies: list[dict[str, float]], orders: Sequence[Order]) -> Preference:
    return combine_odds(
        {
            order: reply[f" {order[0]}"] - reply[f" {order[1]}"]
            for order, reply in zip(orders, replies, strict=False)
        }
    )


def _from_grades(grades: list[Grade]) -> Score:
    mean = statistics.fmean(grade.score for grade in grades)
    nearest = min(grades, key=lambda grade: abs(grade.score - mean))
    return Score(round(mean, 6), nearest.explanation)


def _expected_grade(log_probabilities: dict[str, float]) -> Score:
    highest = max(log_probabilities.values())
    weights = [math.exp(log_probabilities[grade] - highest) for grade in prompts.GRADE_CHOICES]
    expected = statistics.fmean(range(len(weights)), weights)
    return Score(round(100 * expected / (len(weights) - 1), 2), "")


def _chance_of_yes(log_probabilities: dict[str, float]) -> Score:
    percent = 50 + 50 * math.tanh((log_probabilities["Yes"] - log_probabilities["No"]) / 2)
    return Score(percent, f"The judge gives it a chance of {percent:.0f}%.")
