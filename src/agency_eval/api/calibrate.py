"""`agency eval calibrate`."""

import os
from collections.abc import Sequence
from typing import Any, Unpack

import msgspec

from agency_eval.analysis.agreement import measure_agreement
from agency_eval.api.driver import Job, async_twin, command
from agency_eval.api.result_paths import check_result_path
from agency_eval.core.clock import timestamp
from agency_eval.core.columns import named_columns
from agency_eval.core.files import StrPath
from agency_eval.core.messages import Progress
from agency_eval.core.secrets import known_secrets
from agency_eval.core.settings import SuiteAndJudgeOptions, judge_settings
from agency_eval.judges.judge import Judge, Question
from agency_eval.judges.labels import LabelledPair, labelled_pairs, read_labels
from agency_eval.judges.samples import IDENTICAL, Preference, counted_winner
from agency_eval.judges.showing import Shown, look_the_same, showings
from agency_eval.models.budget import Budget
from agency_eval.models.protocol import CallError, Model
from agency_eval.results.kinds import Calibration, CalibrationPair, JudgeCalibration, JudgedLabel


@command
def calibrate(
    labels: StrPath,
    *,
    judge: str | Model | Sequence[str | Model] | None = None,
    out: StrPath | None = None,
    on_progress: Progress | None = None,
    **options: Unpack[SuiteAndJudgeOptions],
) -> Job[Calibration]:
    """Measure one judge, or several, against labelled pairs.

    Args:
        labels: A table of pairs, each with `goal`, `a`, `b` and `label`. Skips are passed over.
        judge: `PROVIDER:MODEL` or a model of your own, or a list of either.
        out: Where to write the result, if anywhere.
        on_progress: Called with the number of pairs judged, and their total.
        options: The judges' other settings, named as their flags are. They share one budget.

    Example:
        calibrate("labels.jsonl", judge="openai:gpt-6-luna").judges[0].agreement
    """
    check_result_path(out, [labels, options.get("judge_instructions")])
    settings = judge_settings(None, options)
    rows = read_labels(labels, named_columns(options))
    pairs = list(labelled_pairs(rows, settings.show))
    models = judge if isinstance(judge, Sequence) and not isinstance(judge, str) else [judge]
    budget = Budget(settings.max_calls, settings.max_cost)
    judges = [Judge(model, settings, explain=False, budget=budget) for model in models or [None]]
    job = _Calibrating(os.fspath(labels), pairs, len(rows) - len(pairs), judges)
    job.out, job.on_progress = out, on_progress
    return job


calibrate_async = async_twin(calibrate)


class _PairToJudge(msgspec.Struct):
    """One labelled pair for one judge, as an item for the driver."""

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

    def verdict(self) -> JudgedLabel | None:
        if not isinstance(answer := self.answer, Preference):
            return None
        threshold = self.judge.settings.confidence_threshold
        winner = counted_winner(answer.winner, answer.confidence, threshold)
        return JudgedLabel(winner, answer.confidence, answer.reasoning)


class _Calibrating(Job[Calibration]):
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
        pair, budget = items[0].pair, self.judges[0].settings.show_budget
        a, b = showings([pair.a, pair.b], budget, self._secrets)
        return CalibrationPair(
            id=pair.id,
            task=pair.assignment.task,
            goal=pair.assignment.goal,
            expected=pair.assignment.expected,
            a=a.response,
            b=b.response,
            log_a=a.log,
            log_b=b.log,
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
