"""The job of `judge` on two records."""

from agency_eval.core.errors import UnfinishedError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import warn
from agency_eval.engine.measuring import measure_trial
from agency_eval.engine.pairing import TrialPair
from agency_eval.engine.stored_job import StoredJob
from agency_eval.judges.assignments import marked_assignment
from agency_eval.judges.judge import Judge
from agency_eval.judges.samples import band
from agency_eval.results.verdicts import (
    NotCounted,
    PairDetails,
    PairSide,
    PairVerdict,
)
from agency_eval.runs.reading import trial_in_file
from agency_eval.suites.inputs import Input


class PairComparison(StoredJob[PairVerdict]):
    """Compares two records."""

    def __init__(self, path_a: StrPath, path_b: StrPath, goal: str, judge: Judge) -> None:
        item = Input(id="pair", goal=goal)
        trials = [trial_in_file(path) for path in (path_a, path_b)]
        a, b = (
            measure_trial(trial, item, is_trusted=True, show=judge.settings.show)
            for trial in trials
        )
        has_crash = any(trial.status == "failed" for trial in trials)
        for trial in (a, b):
            if trial.response is None and not has_crash:
                # Nothing says that a lone record owed a response, so the judge weighs that.
                warn(f"{trial.path} has no recorded final response; the judge is told so.")
                trial.status = "ok"
        if a.task != b.task:
            warn("the two records have different inputs, so the judge is shown neither.")
        self._pair = TrialPair(
            item.id, marked_assignment(goal, a.task if a.task == b.task else None), a, b
        )
        self._pair.judge, self._pair.orders = judge, judge.orders()
        self.judges, self.batches = [judge], [[self._pair]]

    def conclude(self) -> PairVerdict:
        judge, pair, verdict = self.judges[0], self._pair, self._pair.verdict
        if isinstance(verdict, NotCounted):
            if verdict.reason == "not reached":
                raise UnfinishedError(judge.session.stopped)
            if verdict.reason == "not seen":
                raise UnfinishedError(f"no verdict, as {verdict.detail}.")
            if verdict.reason != "judge failed":
                raise UnfinishedError(f"no verdict, as {verdict.detail}. Judge the statelogs.")
            raise UnfinishedError(
                f"no verdict, as {judge.name} failed: {verdict.detail}. "
                "Try again, or use another --judge."
            )
        a, b = (PairSide(s.path or "", s.response, s.truncated) for s in verdict.inputs)
        return PairVerdict(
            goal=verdict.goal,
            inputs=(a, b),
            winner=verdict.winner,
            confidence=band(verdict.confidence),
            reasoning=verdict.reasoning,
            generated_at=verdict.generated_at,
            details=PairDetails(judge.name, pair.score, verdict.samples, judge.session.usage),
        )
