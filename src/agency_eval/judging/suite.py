"""Comparing two runs."""

from collections import Counter

import msgspec

from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import Progress
from agency_eval.judging import outcomes as judging
from agency_eval.judging.cases import Case, regressions
from agency_eval.judging.diagnostics import diagnose, totals
from agency_eval.judging.gates import apply_gate
from agency_eval.judging.jobs import run_job
from agency_eval.judging.judge import Judge
from agency_eval.judging.outcomes import Outcome
from agency_eval.judging.verdicts import (
    Evidence,
    FailIf,
    InputVerdict,
    NotCounted,
    Policy,
    SuiteVerdict,
)
from agency_eval.runs.reading import Run
from agency_eval.stats.significance import Method, conclude, inputs_to_settle


class SuiteOptions(msgspec.Struct, frozen=True):
    stop_early: bool = False
    seed: int = 0
    fail_if: FailIf | None = None
    allow_regressions: int = 0


def require_comparable(cases: list[Case], names: str) -> None:
    if all(case.problem for case in cases):
        reasons = Counter(case.problem.reason for case in cases if case.problem)
        why = ", ".join(f"{reason}: {count}" for reason, count in reasons.items())
        raise InputError(
            f"{names} have no input that can be compared ({why}). "
            "Run both on one suite, or pass --inputs SUITE to give them its goals."
        )


class Comparison:
    def __init__(
        self, judge: Judge, runs: tuple[Run, Run], cases: list[Case], options: SuiteOptions
    ) -> None:
        self._judge = judge
        self._runs = runs
        self._cases = cases
        self._options = options
        self._outcomes: dict[str, Outcome] = {}
        self._is_decided = False

    async def run(self, out: StrPath | None, on_progress: Progress | None) -> SuiteVerdict:
        judge, usable = self._judge, [case for case in self._cases if case.problem is None]

        async def work() -> None:
            if self._options.stop_early:
                self._is_decided = await judging.judge_until_decided(
                    judge, usable, self._outcomes, on_progress, self._options.seed
                )
            else:
                await judging.judge_all(judge, usable, self._outcomes, on_progress)

        return await run_job([judge.session], work, self._verdict, out)

    def _outcome(self, case: Case) -> InputVerdict | NotCounted:
        outcome = case.problem or self._outcomes.get(case.input_id)
        return outcome or NotCounted(case.input_id, "not reached")

    def _is_unseen(self, outcome: InputVerdict | NotCounted) -> bool:
        return isinstance(outcome, NotCounted) and not (
            self._is_decided and outcome.reason == "not reached"
        )

    def _verdict(self) -> SuiteVerdict:
        settings = self._judge.settings
        outcomes = [self._outcome(case) for case in self._cases]
        judged = [outcome for outcome in outcomes if isinstance(outcome, InputVerdict)]
        wins = Counter(verdict.counted_as(settings.confidence_threshold) for verdict in judged)
        lead = wins["A"] - wins["B"]
        both = [c for c in self._cases if "missing" not in (c.a.side.status, c.b.side.status)]
        samples = 2 if self._options.stop_early else settings.samples
        verdict = SuiteVerdict(
            generated_at=timestamp(),
            policy=Policy(
                samples,
                settings.confidence_threshold,
                settings.margin_threshold,
                settings.position_bias,
            ),
            wins_a=wins["A"],
            wins_b=wins["B"],
            ties=wins["tie"],
            winner=None,
            judge=self._judge.name,
            usage=self._judge.session.usage,
            complete=not any(map(self._is_unseen, outcomes)),
            stopped=None if self._is_decided else self._judge.session.stopped,
            regressions=[found for case in self._cases for found in regressions(case)],
            diagnostics=diagnose(judged, settings.confidence_threshold),
            not_counted=[outcome for outcome in outcomes if isinstance(outcome, NotCounted)],
            runs=(
                totals(self._runs[0], [c.a for c in both]),
                totals(self._runs[1], [c.b for c in both]),
            ),
            per_input=judged,
        )
        # Identical responses and crashes alone make no winner, if the judge was needed too.
        if (
            any(item.samples for item in judged)
            or not any(case.needs_judge and not case.problem for case in self._cases)
            or self._is_decided
        ):
            verdict.winner = (
                "tie" if abs(lead) <= settings.margin_threshold else "A" if lead > 0 else "B"
            )
        if settings.position_bias == "swap":
            self._conclude(verdict)
        return verdict

    def _conclude(self, verdict: SuiteVerdict) -> None:
        alpha, threshold = self._judge.settings.alpha, self._judge.settings.confidence_threshold
        method: Method = "sequential test" if self._options.stop_early else "sign test"
        leans, worst_leans = [], []
        for group in judging.by_observation(self._cases):
            outcomes = [self._outcome(case) for case in group]
            lean = judging.lean(outcomes, threshold)
            worst_leans.append(lean + sum(map(self._is_unseen, outcomes)))
            if verdict.winner and any(isinstance(outcome, InputVerdict) for outcome in outcomes):
                leans.append(lean)
        wins = _wins(leans)
        verdict.conclusion = conclude(*wins, alpha, method)
        needed = None if verdict.conclusion.better else inputs_to_settle(*wins, len(leans), alpha)
        verdict.evidence = Evidence(alpha, len(leans), *wins, needed)
        if self._options.fail_if:
            at_worst = conclude(*_wins(worst_leans), alpha, method)
            verdict.gate = apply_gate(
                verdict, at_worst, self._options.fail_if, self._options.allow_regressions
            )


def _wins(leans: list[int]) -> tuple[int, int]:
    return sum(lean > 0 for lean in leans), sum(lean < 0 for lean in leans)
