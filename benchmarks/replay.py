"""GPT-4's recorded verdicts from the QLoRA paper, replayed through our own judging."""

import contextlib
import csv
import functools
import io
import itertools
import math
import random
import statistics
from collections import Counter

from agency_eval import ScriptedModel, judge
from agency_eval.analysis.decision import analyse
from agency_eval.analysis.measurements import (
    PREFERENCE,
    Experiment,
    MeasuredInput,
    MeasuredTrial,
    Rules,
)
from agency_eval.analysis.stopping import StopRule
from agency_eval.engine.policies import SPECULATIVE_STEPS, Step, UntilKnown
from agency_eval.judges.samples import SIGN, Sample, combine_votes
from benchmarks.harness import SHARED, Row
from tests.support.files import make_run, record
from tests.support.server import section, vote

VERDICTS = SHARED / "data/replay/qlora_oa_both_orders.csv"
DRAWS, SUBSETS, ALPHA = 2000, 20, 0.05
OTHER = {"A": "B", "B": "A", "tie": "tie"}


def rows(folder):
    with contextlib.redirect_stderr(io.StringIO()):  # Each job names its judge.
        results = [first_place_row(folder), *replay_rows(folder)]
    yield from results


def first_place_row(folder):
    biased = ScriptedModel([vote("A")])
    pair = judge(
        record(folder / "x.json", "x"), record(folder / "y.json", "y"), goal="g", judge=biased
    )
    suite = judge(
        make_run(folder / "x", ["x"] * 200), make_run(folder / "y", ["y"] * 200), judge=biased
    )
    measured = f"pair: {pair.winner}; suite: {suite.winner}"
    return Row(
        "A judge that always prefers the first",
        measured,
        "",
        "ties",
        pair.winner == suite.winner == "tie",
    )


def replay_rows(folder):
    if not VERDICTS.exists():
        yield Row("Replay", f"skipped: {VERDICTS} is absent")
        return
    suites = recorded_suites()
    for size, stop_early in itertools.product((200, 805), (False, True)):
        rate = false_findings(suites, size, stop_early)
        what = f"Equal sides called different, {size} inputs{', `--stop-early`' * stop_early}"
        limit = ALPHA + 2 * math.sqrt(ALPHA * (1 - ALPHA) / DRAWS)
        yield Row(what, f"{rate:.1%} of {DRAWS:,}", "", "5%", rate <= limit)

    @functools.cache
    def runs(size):
        return [make_run(folder / f"{x}{size}", [f"{x} {n}" for n in range(size)]) for x in "AB"]

    changed = sum(
        (replay(suite, runs(len(suite))).measures[0].better or "tie")
        != OTHER[replay(suite, runs(len(suite))[::-1]).measures[0].better or "tie"]
        for suite in suites
    )
    yield Row(
        "Conclusions that change when the runs are swapped",
        f"{changed} of {len(suites)}",
        "",
        "0",
        changed == 0,
    )
    for size, most in ((200, 200), (805, 450)):
        verdicts = [
            replay(draw(suite, size, random.Random(seed)), runs(size), stop_early=True)
            for suite in suites
            for seed in range(SUBSETS)
        ]
        calls = statistics.fmean(verdict.usage.calls for verdict in verdicts)
        yield Row(
            f"Mean calls with `--stop-early`, {size} inputs",
            f"{calls:.0f}",
            f"all: {3 * size:,}",
            str(most),
            calls <= most,
        )
    decided = statistics.fmean(verdict.measures[0].better is not None for verdict in verdicts)
    yield Row(
        "Suites that `--stop-early` decides, 805 inputs",
        f"{decided:.0%}",
        "",
        "78%",
        decided >= 0.78,
    )


def recorded_suites():
    """For each two systems, the verdict on each input with A first and with B first."""
    by_systems = {}
    with VERDICTS.open() as file:
        for row in csv.DictReader(file):
            if "unparsed" not in (verdicts := (row["verdict_ab"], row["verdict_ba"])):
                by_systems.setdefault((row["system_a"], row["system_b"]), []).append(verdicts)
    return list(by_systems.values())


def draw(suite, size, chance):
    return chance.sample(suite, size) if size <= len(suite) else chance.choices(suite, k=size)


def recorded_judge(suite):
    def recorded(request):
        first, item = section(request.user, "Response A").split()
        with_a_first, with_b_first = suite[int(item)]
        return vote(with_a_first if first == "A" else OTHER[with_b_first], 100)

    return recorded


def replay(suite, runs, stop_early=False):
    return judge(*runs, judge=ScriptedModel(recorded_judge(suite)), stop_early=stop_early)


@functools.cache
def counted_sign(ab, ba):
    decision = combine_votes([Sample(ab, 100, "", "AB"), Sample(ba, 100, "", "BA")])
    return SIGN[decision.winner] * (decision.confidence >= 50)


def false_findings(suites, size, stop_early):
    """Count how often equal sides are called different, by the scheduler's own policy."""
    chance, found = random.Random(0), 0
    rules = Rules(alpha=ALPHA, stop_early=stop_early)
    steps = [Step(turn) for turn in range(size)]
    for index in range(DRAWS):
        inputs = [
            judged(n, counted_sign(*(pair if chance.random() < 0.5 else swapped(*pair))))
            for n, pair in enumerate(draw(suites[index % len(suites)], size, chance))
        ]
        looks = "once"
        if stop_early:
            rule = StopRule([PREFERENCE], lambda _: ALPHA, rules)
            policy = UntilKnown(steps, rule, SPECULATIVE_STEPS)
            while step := policy.next_step():
                policy.record(step, [inputs[step.turn]])
            inputs = inputs[: size - len(policy.left_out)]
            looks = "until stopped" if policy.left_out else "until the end"
        signs = Counter(item.preferences[0] for item in inputs)
        found += is_called(signs[-1], signs[1], looks)
    return found / DRAWS


def swapped(ab, ba):
    return OTHER[ba], OTHER[ab]


@functools.cache
def judged(number, preference):
    name, finished = str(number), [MeasuredTrial(1, "ok")]
    return MeasuredInput(
        input_id=name, observation=name, a=finished, b=finished, preferences=[preference]
    )


@functools.cache
def is_called(wins_a, wins_b, looks):
    """Say whether a side is called better. Ties don't change that, so they are left out."""
    inputs = list(itertools.starmap(judged, enumerate([-1] * wins_a + [1] * wins_b)))
    analysis = analyse(inputs, Rules(alpha=ALPHA), Experiment(looks=looks))
    return analysis.decision.outcome != "unclear"
