"""Real agents' recorded trials, replayed through our own analysis.

Each trial is drawn from its task's recorded ones. A system is one agent on one benchmark.
"""

import csv
import functools
import itertools
import random
import statistics
from concurrent.futures import ProcessPoolExecutor

from agency_eval.analysis.decision import analyse
from agency_eval.analysis.measurements import MeasuredInput, MeasuredTrial, Rules
from agency_eval.core.messages import counted
from agency_eval.records.loading import load_record
from benchmarks.harness import SHARED, Row, at_most, best_seconds
from benchmarks.replaying import is_worse, replay_judge, trial
from tests.support.files import costing, make_run

FOLDER = SHARED / "data/trials"
DRAWS = 1000
AMOUNTS = {"costUsd": ("cost", 1), "durationMs": ("duration", 1000)}


@functools.cache
def systems():
    """For each benchmark and agent, a list of tasks, each of which is a list of recorded rows."""
    found = {}
    for path in sorted(FOLDER.glob("*.csv")):
        with path.open() as file:
            for row in csv.DictReader(file):
                tasks = found.setdefault((row["benchmark"], row["system"]), {})
                tasks.setdefault(int(row["task"]), []).append(row)
    return {system: [tasks[key] for key in sorted(tasks)] for system, tasks in found.items()}


@functools.cache
def recorded_passes(system):
    return [[row["passed"] == "1" for row in task] for task in systems()[system]]


def harmed(system, chance, count=0, rates=(1, 0), checks=1):
    """Draw results from a system's records, but give `count` steady inputs these rates for A and B.

    Returns the size of the suite, the results' function, and those inputs. Further checks take
    the records of other tasks.
    """
    tasks = recorded_passes(system)
    chosen = chance.sample([index for index, task in enumerate(tasks) if all(task)], count)

    def result(index, side, _):
        if index in chosen:
            return (chance.random() < rates[side],)
        return tuple(chance.choice(tasks[(index + 7 * n) % len(tasks)]) for n in range(checks))

    return len(tasks), result, chosen


def worse_rate(system, trials, checks=1, tags=0, broken=0):
    """Return how often `judge` calls B worse, and how often it can't tell."""
    chance = random.Random(f"{system} {trials} {checks} {broken}")
    worse = unsure = 0
    for _ in range(DRAWS):
        size, result, _ = harmed(system, chance, broken, checks=checks)
        analysis = replay_judge(size, result, trials, tags)
        worse += is_worse(analysis)
        unsure += analysis.gate.could_not_tell
    return worse / DRAWS, unsure / DRAWS


def with_amounts(row):
    values = {name: float(row[key]) * unit for name, (key, unit) in AMOUNTS.items() if row[key]}
    return MeasuredTrial(1, "ok", None, trial((row["passed"] == "1",)).checks, values)


def true_means(tasks):
    means = {"passed": statistics.fmean(statistics.fmean(t.passed() for t in x) for x in tasks)}
    for name in (name for name in AMOUNTS if all(name in t.values for x in tasks for t in x)):
        means[name] = statistics.fmean(statistics.fmean(t.values[name] for t in x) for x in tasks)
    return means


def coverage(system, size):
    """Count how often each interval holds the true change from this system to each on its
    benchmark in turn, itself included, on `size` tasks drawn anew, with one trial a side.
    """
    peers = {
        peer: [list(map(with_amounts, task)) for task in tasks]
        for peer, tasks in systems().items()
        if peer[0] == system[0]
    }
    truths, held = {peer: true_means(tasks) for peer, tasks in peers.items()}, {}
    chance = random.Random(f"{system} {size}")
    for peer in itertools.islice(itertools.cycle(peers), DRAWS):
        pairs = chance.choices(list(zip(peers[system], peers[peer], strict=True)), k=size)
        inputs = [
            MeasuredInput(
                input_id=str(n), observation=str(n), a=[chance.choice(a)], b=[chance.choice(b)]
            )
            for n, (a, b) in enumerate(pairs)
        ]
        for found in analyse(inputs, Rules()).measures:
            if found.name in truths[peer].keys() & truths[system].keys():
                truth = truths[peer][found.name] - truths[system][found.name]
                low, high = found.interval
                held.setdefault(found.name, []).append(low <= truth <= high)
    return {name: statistics.fmean(hits) for name, hits in held.items()}


def rows(folder):
    yield concluding_row(folder)
    if not FOLDER.is_dir():
        yield Row("Trials", f"skipped: {FOLDER} is absent")
        return
    with ProcessPoolExecutor() as pool:

        def for_each_system(function, *args, **options):
            futures = {s: pool.submit(function, s, *args, **options) for s in systems()}
            return {system: future.result() for system, future in futures.items()}

        yield from decision_rows(for_each_system)
        for size in (20, 164):
            found = for_each_system(coverage, size).values()
            for name in ("passed", *AMOUNTS):
                rates = [rates[name] for rates in found if name in rates]
                what = f"Intervals of `{name}` that hold the true change, {size} inputs"
                yield Row(what, spread(rates, min), "", "93%", min(rates) >= 0.93)


def decision_rows(for_each_system):
    for options, what in (({}, ""), ({"checks": 3, "tags": 5}, ", five tags and three checks")):
        for trials in (1, 2, 3, 5, 10):
            found = for_each_system(worse_rate, trials, **options)
            rates, unsure = zip(*found.values(), strict=True)
            name = f"`judge` calls an unchanged agent worse, {counted(trials, 'trial')}{what}"
            can_not_tell = f"can't tell: {spread(unsure, max)}"
            yield Row(name, spread(rates, max), can_not_tell, "5% for each", max(rates) <= 0.05)
    for trials, least in ((2, 0.75), (4, 0.99)):
        rates = [rate for rate, _ in for_each_system(worse_rate, trials, broken=5).values()]
        what = f"Five inputs that always passed now fail, {trials} trials"
        yield Row(
            what, spread(rates, min), "", f"mean {least:.0%}", statistics.fmean(rates) >= least
        )


def spread(rates, worst):
    return f"mean {statistics.fmean(rates):.1%}, worst system {worst(rates):.1%}"


def concluding_row(folder, size=20_000, trials=3):
    chance = random.Random(0)

    def side():
        return [
            MeasuredTrial(
                n,
                "ok",
                None,
                trial(tuple(chance.random() < 0.9 for _ in range(3))).checks,
                {
                    name: chance.random()
                    for name in ("costUsd", "tokens", "durationMs", "toolCalls")
                },
            )
            for n in range(trials)
        ]

    inputs = [
        MeasuredInput(
            input_id=str(n),
            observation=str(n),
            tags=[f"tag {n % 20}"],
            a=side(),
            b=side(),
            preferences=chance.choices((-1, 0, 1), k=trials),
        )
        for n in range(size)
    ]
    ours = best_seconds(lambda: analyse(inputs, Rules(fail_if="worse")))
    # The smallest likely records, each read as often as it takes to make up the number.
    paths = list(make_run(folder / "run", [costing("x", 1)] * 2000).glob("*/*/agent/*.json"))
    reads = paths * (2 * size * trials // len(paths))
    reading = best_seconds(lambda: [load_record(path).trace_id for path in reads])
    what = f"Concluding {size:,} inputs of {trials} trials, with 20 tags"
    return at_most(what, ours, reading, 2, "s", "reading their records")
