"""`agency eval rank`."""

import itertools
import os
from collections import Counter
from typing import Literal, Unpack

import msgspec

from agency_eval.core.clock import timestamp
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.messages import Progress
from agency_eval.core.sync import blocking, collect
from agency_eval.judging.answers import answer_of, todays_inputs
from agency_eval.judging.cases import Case, input_ids, make_case
from agency_eval.judging.jobs import check_result_path, run_job
from agency_eval.judging.judge import Judge, JudgeOptions
from agency_eval.judging.outcomes import Outcome, judge_case, lean, with_orders
from agency_eval.judging.samples import Order
from agency_eval.judging.suite import require_comparable
from agency_eval.judging.verdicts import InputVerdict, NotCounted, Stored
from agency_eval.models.protocol import Model, Usage
from agency_eval.runs.reading import Run
from agency_eval.stats.ratings import bradley_terry
from agency_eval.stats.significance import sign_test

Pair = tuple[int, int]


class RankedRun(Stored, kw_only=True):
    path: str
    rating: float
    interval: tuple[float, float]
    wins: int
    losses: int
    ties: int
    ahead_of_next: bool | None
    """Whether it can be told apart from the run below it. None for the last."""


class Ranking(Stored, kw_only=True):
    ranking_version: Literal[1] = 1
    generated_at: str
    judge: str
    usage: Usage
    stopped: str | None
    complete: bool
    alpha: float
    observations: int
    runs: list[RankedRun]
    """Best first."""
    not_counted: dict[str, int]
    """How many comparisons were left out, by reason."""
    judge_failures: list[str]


class _Match(msgspec.Struct):
    pair: Pair
    case: Case
    orders: list[Order]
    outcome: Outcome


async def rank_async(
    *runs: StrPath,
    inputs: StrPath | None = None,
    out: StrPath | None = None,
    judge: str | Model | None = None,
    on_progress: Progress | None = None,
    **options: Unpack[JudgeOptions],
) -> Ranking:
    """Rank runs by judging every two of them on every input."""
    if len({os.path.realpath(run) for run in runs}) < max(2, len(runs)):
        raise InputError("rank needs two or more run directories, each named once.")
    check_result_path(out, [*runs, inputs, options.get("judge_instructions")])
    cases = await _cases([Run(path) for path in runs], inputs)
    chosen = Judge(judge, options, explain=False)
    if chosen.settings.position_bias == "none":
        raise InputError(
            "--position-bias none would rank runs by the order they are named in. Use swap."
        )
    by_pair = [
        [
            _Match(pair, case, orders, case.problem)
            for case, orders in with_orders(chosen, pair_cases)
        ]
        for pair, pair_cases in cases.items()
    ]
    # Input by input, so that a job that is cut short has treated all runs alike.
    matches = [match for row in itertools.zip_longest(*by_pair) for match in row if match]

    async def play(match: _Match) -> None:
        match.outcome = await judge_case(chosen, match.case, match.orders)

    return await run_job(
        [chosen.session],
        lambda: chosen.each([match for match in matches if not match.outcome], play, on_progress),
        lambda: _ranking([os.fspath(run) for run in runs], chosen, matches),
        out,
    )


rank = blocking(rank_async)


async def _cases(runs: list[Run], suite: StrPath | None) -> dict[Pair, list[Case]]:
    today = todays_inputs(suite)
    ids = {*today, *input_ids(runs, {})}
    answers = [dict(await collect((i, answer_of(run.attempt(i))) for i in ids)) for run in runs]
    cases = {}
    for first, second in itertools.combinations(range(len(runs)), 2):
        both = runs[first], runs[second]
        cases[first, second] = [
            make_case(i, both, (answers[first][i], answers[second][i]), today.get(i))
            for i in input_ids(list(both), today)
        ]
        require_comparable(cases[first, second], f"{both[0].path} and {both[1].path}")
    return cases


def _ranking(paths: list[str], judge: Judge, matches: list[_Match]) -> Ranking:
    alpha, left_out = judge.settings.alpha, Counter[str]()
    leans: dict[str, Counter[Pair]] = {}
    for match in matches:
        if isinstance(match.outcome, InputVerdict):
            tally = leans.setdefault(match.case.observation, Counter())
            tally[match.pair] += lean([match.outcome], judge.settings.confidence_threshold)
        else:
            left_out[
                match.outcome.reason if isinstance(match.outcome, NotCounted) else "not reached"
            ] += 1
    shares = [
        {pair: 0.5 + ((n > 0) - (n < 0)) / 2 for pair, n in tally.items()}
        for tally in leans.values()
    ]
    results = Counter[tuple[int, int, float]]()
    for (first, second), share in (item for observation in shares for item in observation.items()):
        results.update([(first, second, share), (second, first, 1 - share)])
    ratings = bradley_terry(shares, len(paths), alpha)
    order = sorted(range(len(paths)), key=lambda run: -ratings[run].points)

    def count(run: int, share: float) -> int:
        return sum(results[run, other, share] for other in order)

    def is_ahead(run: int, below: int) -> bool:
        # Resampling alone is too sure of itself in a small suite.
        won, lost = results[run, below, 1], results[run, below, 0]
        return below in ratings[run].above and won > lost and sign_test(won, lost) < alpha

    ranked = [
        RankedRun(
            path=paths[run],
            rating=ratings[run].points,
            interval=ratings[run].interval,
            wins=count(run, 1),
            losses=count(run, 0),
            ties=count(run, 0.5),
            ahead_of_next=None if below is None else is_ahead(run, below),
        )
        for run, below in itertools.zip_longest(order, order[1:])
    ]
    return Ranking(
        generated_at=timestamp(),
        judge=judge.name,
        usage=judge.session.usage,
        stopped=judge.session.stopped,
        complete=not left_out,
        alpha=alpha,
        observations=len(shares),
        runs=ranked,
        not_counted=dict(left_out),
        judge_failures=[
            match.outcome.detail or ""
            for match in matches
            if isinstance(match.outcome, NotCounted) and match.outcome.reason == "judge failed"
        ],
    )
