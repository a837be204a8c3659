"""`agency eval calibrate`."""

import os
from collections.abc import Sequence
from typing import Literal, Unpack, get_args

import msgspec

from agency_eval.core.clock import timestamp
from agency_eval.core.files import StrPath
from agency_eval.core.messages import Progress
from agency_eval.core.settings import load_settings
from agency_eval.core.sync import blocking
from agency_eval.judging.jobs import check_result_path, run_job
from agency_eval.judging.judge import Judge, JudgeOptions
from agency_eval.judging.labels import LabelledPair, load_labels
from agency_eval.judging.samples import SIGN, Band, Decision, Winner, band, orders_disagree
from agency_eval.judging.verdicts import Stored
from agency_eval.models.budget import Budget
from agency_eval.models.protocol import CallError, Model, StopError, Usage
from agency_eval.stats.significance import exact_interval
from agency_eval.stats.summaries import cohens_kappa, share


class BandAgreement(Stored):
    confidence: Band
    pairs: int
    agreement: float | None


class Miss(Stored):
    id: str
    label: Winner
    winner: Winner
    confidence: float
    reasoning: str


class JudgeCalibration(Stored, kw_only=True):
    judge: str
    usage: Usage
    stopped: str | None
    pairs: int
    """Those that it judged."""
    failed: dict[str, str]
    agreement: float | None
    interval: tuple[float, float]
    agreement_ties_half: float | None
    """Half a point where only one of the judge and the label is a tie."""
    kappa: float | None
    first_shown_rate: float | None
    order_disagreement: float | None
    longer_rate: float | None
    labels_longer_rate: float | None
    by_confidence: list[BandAgreement]
    wrong: list[Miss]


class Calibration(Stored, kw_only=True):
    calibration_version: Literal[1] = 1
    generated_at: str
    source: str
    pairs: int
    alpha: float
    judges: list[JudgeCalibration]


class _Trial(msgspec.Struct):
    judge: Judge
    pairs: list[LabelledPair]
    decisions: dict[int, Decision] = {}
    failed: dict[str, str] = {}

    async def judge_pair(self, index: int) -> None:
        pair = self.pairs[index]
        try:
            self.decisions[index] = await self.judge.compare(
                pair.brief, pair.a, pair.b, self.judge.orders(index)
            )
        except CallError as error:
            self.failed[pair.id] = str(error)
        except StopError:
            pass


async def calibrate_async(
    labels: StrPath,
    *,
    judge: str | Model | Sequence[str | Model] | None = None,
    out: StrPath | None = None,
    on_progress: Progress | None = None,
    **options: Unpack[JudgeOptions],
) -> Calibration:
    """Measure one judge, or several, against labelled pairs."""
    check_result_path(out, [labels, options.get("judge_instructions")])
    pairs, settings = load_labels(labels), load_settings(options)
    models = judge if isinstance(judge, Sequence) and not isinstance(judge, str) else [judge]
    budget = Budget(settings.max_calls, settings.max_cost)
    trials = [
        _Trial(Judge(model, options, explain=False, budget=budget), pairs)
        for model in models or [None]
    ]

    async def work() -> None:
        for trial in trials:
            await trial.judge.each(range(len(pairs)), trial.judge_pair, on_progress)

    def result() -> Calibration:
        return Calibration(
            generated_at=timestamp(),
            source=os.fspath(labels),
            pairs=len(pairs),
            alpha=settings.alpha,
            judges=[_measure(trial, settings.alpha) for trial in trials],
        )

    return await run_job([trial.judge.session for trial in trials], work, result, out)


calibrate = blocking(calibrate_async)


def _measure(trial: _Trial, alpha: float) -> JudgeCalibration:
    judged = [(trial.pairs[index], decision) for index, decision in sorted(trial.decisions.items())]
    agreed = sum(pair.label == decision.winner for pair, decision in judged)
    credit = sum(1 - abs(SIGN[pair.label] - SIGN[decision.winner]) / 2 for pair, decision in judged)
    splits = [split for _, d in judged if (split := orders_disagree(d.samples)) is not None]
    wrong = [
        Miss(p.id, p.label, d.winner, d.confidence, d.reasoning)
        for p, d in judged
        if p.label != d.winner
    ]
    bands = {
        name: [pair.label == d.winner for pair, d in judged if band(d.confidence) == name]
        for name in get_args(Band)
    }
    return JudgeCalibration(
        judge=trial.judge.name,
        usage=trial.judge.session.usage,
        stopped=trial.judge.session.stopped,
        pairs=len(judged),
        failed=trial.failed,
        agreement=share(agreed, len(judged)),
        interval=exact_interval(agreed, len(judged), alpha),
        agreement_ties_half=share(credit, len(judged)),
        kappa=cohens_kappa([(pair.label, decision.winner) for pair, decision in judged]),
        first_shown_rate=_first_shown_rate([decision for _, decision in judged]),
        order_disagreement=share(sum(splits), len(splits)),
        longer_rate=_longer_rate([(pair, decision.winner) for pair, decision in judged]),
        labels_longer_rate=_longer_rate([(pair, pair.label) for pair, _ in judged]),
        by_confidence=[
            BandAgreement(name, len(hits), share(sum(hits), len(hits)))
            for name, hits in bands.items()
        ],
        wrong=sorted(wrong, key=lambda miss: (miss.winner == "tie", -miss.confidence)),
    )


def _first_shown_rate(decisions: list[Decision]) -> float | None:
    """The orders weigh the same, or a lead for A would look like a liking for the first place."""
    votes = [s for decision in decisions for s in decision.samples if s.winner in ("A", "B")]
    by_order = [[s.winner == order[0] for s in votes if s.order == order] for order in ("AB", "BA")]
    return sum(sum(firsts) / len(firsts) for firsts in by_order) / 2 if all(by_order) else None


def _longer_rate(choices: list[tuple[LabelledPair, Winner]]) -> float | None:
    leads = [SIGN[winner] * (len(pair.a or "") - len(pair.b or "")) for pair, winner in choices]
    return share(sum(lead > 0 for lead in leads), sum(lead != 0 for lead in leads))
