"""Comparing two records."""

from agency_eval.core.clock import timestamp
from agency_eval.core.errors import UnfinishedError
from agency_eval.core.messages import warn
from agency_eval.judging.answers import Answer
from agency_eval.judging.judge import Judge
from agency_eval.judging.outcomes import by_failure
from agency_eval.judging.samples import band
from agency_eval.judging.sections import Brief
from agency_eval.judging.verdicts import PairDetails, PairSide, PairVerdict
from agency_eval.models.protocol import CallError


async def judge_pair(judge: Judge, a: Answer, b: Answer, goal: str) -> PairVerdict:
    sides = [PairSide(side.path or "", side.response, side.truncated) for side in (a.side, b.side)]
    for side in sides:
        if side.response is None:
            warn(f"{side.path} has no recorded final response; the judge is told so.")
    if a.asked != b.asked:
        warn("the two records have different inputs, so the judge is shown neither.")
    brief = Brief(goal, a.asked if a.asked == b.asked else None)
    async with judge.session:
        try:
            decision = by_failure(a.side, b.side) or await judge.compare(
                brief, a.side.response, b.side.response, judge.orders()
            )
        except CallError as error:
            raise UnfinishedError(
                f"no verdict, as {judge.name} failed: {error}. Try again, or use another --judge."
            ) from None
    return PairVerdict(
        goal=goal,
        inputs=(sides[0], sides[1]),
        winner=decision.winner,
        confidence=band(decision.confidence),
        reasoning=decision.reasoning,
        generated_at=timestamp(),
        details=PairDetails(judge.name, decision.score, decision.samples, judge.session.usage),
    )
