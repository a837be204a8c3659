"""The job of `calibrate`."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from agency_eval.analysis.agreement import measure_agreement
from agency_eval.core.clock import timestamp
from agency_eval.core.json_text import structure_in
from agency_eval.core.secrets import known_secrets
from agency_eval.core.settings import Show
from agency_eval.engine.stored_job import StoredJob
from agency_eval.imports.from_chat import from_chat
from agency_eval.judges.exhibits import Unseen
from agency_eval.judges.judge import Judge, Question
from agency_eval.judges.labels import LabelledPair, LabelRow
from agency_eval.judges.samples import IDENTICAL, Preference, counted_winner
from agency_eval.judges.showing import (
    Shown,
    entries_shown,
    look_the_same,
    showings,
    shown_of,
    shown_with_log,
)
from agency_eval.models.protocol import CallError
from agency_eval.results.kinds import Calibration, CalibrationPair, JudgeCalibration, JudgedLabel
from agency_eval.wire.messages import are_messages


def labelled_pairs(rows: list[LabelRow], show: Show) -> Iterator[LabelledPair]:
    """Make ready what a judge is to see of each row that is no skip."""
    for number, row in enumerate(rows, 1):
        if row.label:
            a, b = (_shown(row, side, show) for side in (0, 1))
            yield LabelledPair(row.id or str(number), row.assignment, a, b, row.label)


def _shown(row: LabelRow, side: int, show: Show) -> Shown:
    """Read one side: a response with its log, or a list of chat messages as a transcript."""
    response = row.responses[side]
    if any(row.logs) and show != "answer":
        return shown_with_log(response, row.logs[side])
    # In a row of label mode's, a response that looks like messages is still only a response.
    if row.position is None and are_messages(messages := structure_in(response)):
        return shown_of(from_chat(row.place, messages, {}).transcript(), show)
    return Shown(response)


class _PairToJudge(msgspec.Struct):
    """One labelled pair for one judge, as an item for the scheduler."""

    judge: Judge
    pair: LabelledPair
    turn: int
    answer: Preference | CallError | None = None

    @property
    def needs_judge(self) -> bool:
        return not look_the_same(self.pair.a, self.pair.b)

    @property
    def shown(self) -> Sequence[Shown]:
        return self.pair.a, self.pair.b

    def questions(self) -> list[Question[Preference]]:
        judge, pair = self.judge, self.pair
        return [judge.preference(pair.assignment, pair.a, pair.b, judge.orders(self.turn))]

    def count(self, answers: list[Any]) -> None:
        self.answer = answers[0] if answers else Preference("tie", 100, 0, IDENTICAL)
        if isinstance(answers and answers[0], Unseen):
            self.answer = CallError(f"not seen: {answers[0].why}")

    def verdict(self) -> JudgedLabel | None:
        if not isinstance(answer := self.answer, Preference):
            return None
        threshold = self.judge.settings.confidence_threshold
        winner = counted_winner(answer.winner, answer.confidence, threshold)
        return JudgedLabel(winner, answer.confidence, answer.reasoning)


class Calibrating(StoredJob[Calibration]):
    def __init__(
        self, source: str, pairs: list[LabelledPair], skipped: int, judges: list[Judge]
    ) -> None:
        self._source, self._skipped, self.judges = source, skipped, judges
        self._secrets = frozenset(known_secrets())
        self._by_judge = [
            [_PairToJudge(judge, pair, turn) for turn, pair in enumerate(pairs)] for judge in judges
        ]
        self.batches = [[item] for items in self._by_judge for item in items]

    def conclude(self) -> Calibration:
        return Calibration(
            generated_at=timestamp(),
            source=self._source,
            pairs=len(self._by_judge[0]),
            alpha=self.judges[0].settings.alpha,
            judges=list(map(_calibration, self.judges, self._by_judge)),
            skipped=self._skipped,
            per_pair=list(map(self._stored, zip(*self._by_judge, strict=True))),
        )

    def _stored(self, items: Sequence[_PairToJudge]) -> CalibrationPair:
        """Gather one pair as it was shown, with each judge's verdict."""
        pair = items[0].pair
        show_budget = self.judges[0].settings.show_budget
        a, b = showings([pair.a, pair.b], show_budget, self._secrets)
        entries_a, entries_b = entries_shown([pair.a, pair.b], show_budget, self._secrets)
        return CalibrationPair(
            id=pair.id,
            task=pair.assignment.task,
            goal=pair.assignment.goal,
            expected=pair.assignment.expected,
            a=a.response,
            b=b.response,
            log_a=a.log,
            log_b=b.log,
            entries_a=entries_a,
            entries_b=entries_b,
            label=pair.label,
            verdicts=[item.verdict() for item in items],
        )


def _calibration(judge: Judge, items: list[_PairToJudge]) -> JudgeCalibration:
    judged = [(item.pair, item.answer) for item in items if isinstance(item.answer, Preference)]
    agreement = measure_agreement(judged, judge.settings.confidence_threshold, judge.settings.alpha)
    return JudgeCalibration(
        **msgspec.structs.asdict(agreement),
        judge=judge.name,
        usage=judge.session.usage,
        stopped=judge.session.stopped,
        failed={i.pair.id: str(i.answer) for i in items if isinstance(i.answer, CallError)},
    )
