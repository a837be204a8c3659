"""The outcome of each case, for all of them or only until the answer is known."""

import asyncio
import random
from collections import deque
from collections.abc import Iterable, Sequence

from msgspec import UNSET

from agency_eval.core.clock import timestamp
from agency_eval.core.messages import Progress, first_line
from agency_eval.core.sync import cancel_all, finish_all
from agency_eval.judging.cases import Case
from agency_eval.judging.judge import Judge
from agency_eval.judging.samples import SIGN, Decision, Order
from agency_eval.judging.verdicts import InputVerdict, NotCounted, Side
from agency_eval.models.protocol import CallError, StopError
from agency_eval.stats import sequential

Outcome = InputVerdict | NotCounted | None
"""None when the job stopped before the case was judged."""

_SPECULATIVE_INPUTS = 8


async def judge_case(judge: Judge, case: Case, orders: Sequence[Order]) -> Outcome:
    a, b = case.a.side, case.b.side
    try:
        decision = by_failure(a, b) or await judge.compare(
            case.brief, a.response, b.response, orders
        )
    except CallError as error:
        return NotCounted(case.input_id, "judge failed", str(error))
    except StopError:
        return None
    return InputVerdict(
        input_id=case.input_id,
        task=case.brief.task,
        goal=case.brief.goal,
        expected=UNSET if case.brief.expected is None else case.brief.expected,
        inputs=(a, b),
        winner=decision.winner,
        confidence=decision.confidence,
        reasoning=decision.reasoning,
        unjudgeable=True if "failed" in (a.status, b.status) else UNSET,
        samples=decision.samples,
        generated_at=timestamp(),
    )


def by_failure(a: Side, b: Side) -> Decision | None:
    """An agent that failed loses, and two failures tie."""
    causes = [
        f"{letter} failed: {first_line(side.error_message)}"
        for letter, side in zip("AB", (a, b), strict=True)
        if side.status == "failed"
    ]
    if len(causes) != 1:
        return Decision("tie", 100, 0, "; ".join(causes)) if causes else None
    return (
        Decision("B", 100, -100, causes[0])
        if a.status == "failed"
        else Decision("A", 100, 100, causes[0])
    )


def with_orders(judge: Judge, cases: Iterable[Case]) -> list[tuple[Case, list[Order]]]:
    """Only a case that the judge sees takes a turn, so that single samples stay balanced."""
    planned, turn = [], 0
    for case in cases:
        planned.append((case, judge.orders(turn)))
        turn += case.needs_judge
    return planned


def by_observation(cases: Iterable[Case]) -> list[list[Case]]:
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.observation, []).append(case)
    return list(groups.values())


def lean(outcomes: Iterable[Outcome], confidence_threshold: int) -> int:
    """Above zero if A won more of one observation's inputs, and below if B did."""
    verdicts = (outcome for outcome in outcomes if isinstance(outcome, InputVerdict))
    return sum(SIGN[verdict.counted_as(confidence_threshold)] for verdict in verdicts)


async def judge_all(
    judge: Judge, cases: list[Case], outcomes: dict[str, Outcome], on_progress: Progress | None
) -> None:
    """Fills `outcomes` as it goes, so that an interrupted job keeps what it has."""

    async def work(planned: tuple[Case, list[Order]]) -> None:
        case, orders = planned
        # Counting every later crash, but none of the inputs around them, would bias the result.
        if case.needs_judge or not judge.session.stopped:
            outcomes[case.input_id] = await judge_case(judge, case, orders)

    await judge.each(with_orders(judge, cases), work, on_progress)


async def judge_until_decided(
    judge: Judge,
    cases: list[Case],
    outcomes: dict[str, Outcome],
    on_progress: Progress | None,
    seed: int,
) -> bool:
    """Whether the sequential test decided. Results enter it in the shuffled order only.

    The order in which they arrive may depend on who wins, which would bias the test.
    """
    # Sorted first, so that the order doesn't depend on which run is A.
    groups = by_observation(sorted(cases, key=lambda case: case.input_id))
    random.Random(seed).shuffle(groups)
    waiting = deque(groups)
    under_way: deque[tuple[list[Case], asyncio.Task[list[Outcome]]]] = deque()
    alpha, orders = judge.settings.alpha, judge.orders(samples=2)
    wins_a, wins_b, has_gap = 0, 0, False

    def has_room() -> bool:
        if not under_way or len(under_way) >= judge.session.concurrency:
            return not under_way
        is_surely_needed = not sequential.could_decide_within(len(under_way), wins_a, wins_b, alpha)
        return len(under_way) < _SPECULATIVE_INPUTS or is_surely_needed

    async def judge_group(group: list[Case]) -> list[Outcome]:
        if judge.session.gives_probabilities:  # In turn, so that prompts share their prefix.
            return [await judge_case(judge, case, orders) for case in group]
        return await finish_all(judge_case(judge, case, orders) for case in group)

    try:
        while waiting or under_way:
            while waiting and has_room():
                group = waiting.popleft()
                under_way.append((group, asyncio.create_task(judge_group(group))))
            group, task = under_way[0]
            results = await task
            under_way.popleft()
            has_gap = has_gap or None in results
            if has_gap:
                if judge.session.stopped:
                    break
                continue  # A dry run, which counts every call from here on.
            outcomes.update(zip((case.input_id for case in group), results, strict=True))
            lead = lean(results, judge.settings.confidence_threshold)
            wins_a, wins_b = wins_a + (lead > 0), wins_b + (lead < 0)
            judge.tell(on_progress, len(outcomes), len(cases))
            if sequential.p_value(wins_a, wins_b) < alpha:
                break
        await judge.session.wind_down()
        return sequential.p_value(wins_a, wins_b) < alpha
    finally:
        await cancel_all([task for _, task in under_way])
