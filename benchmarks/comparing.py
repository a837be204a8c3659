"""`compare`: its error rates and its runs by replay, and its wall time."""

import contextlib
import io
import random
import statistics
from concurrent.futures import ProcessPoolExecutor

from agency_eval import ScriptedModel, compare
from agency_eval.analysis.regressions import MOST_FOLLOW_UPS
from benchmarks import inputs
from benchmarks.harness import AGENCY_EVAL, Row, at_most, measure
from benchmarks.replay import VERDICTS, draw, recorded_judge, recorded_suites
from benchmarks.replaying import is_worse, replay_compare
from benchmarks.trials import FOLDER, harmed, spread, systems
from tests.support.files import write, write_lines
from tests.support.server import Server

END_TO_END = 6
UNCHANGED_DRAWS, HARM_DRAWS = 400, 200
# How many inputs that always passed are harmed, their rates for A and B, and the share to catch.
HARMS = {
    "One input, 100% to 0, and named": (1, (1, 0), 0.99),
    "One input, 90% to 0": (1, (0.9, 0), 0.8),
    "One input, to 30%": (1, (1, 0.3), 0.55),
    "Three inputs, to 40%": (3, (1, 0.4), 0.75),
    "Five inputs, to 50%": (5, (1, 0.5), 0.65),
    "Ten inputs, to 60%": (10, (1, 0.6), 0.55),
}
# It gives, for its nth try of a task, the nth result that was drawn for its side.
REPLAYING_AGENT = """
import os
def main(task, side, tries):
    with open(os.path.join(tries, side + task["id"]), "a") as file:
        file.write(".")
        return "pass" if task[side][file.tell() - 1] else "fail"
"""
SLEEPY_AGENT = "import time\ndef main(task, says): return time.sleep(1) or f'{says} {task}'"


def rows(folder):
    if FOLDER.exists():
        yield from replay_rows()
        with contextlib.redirect_stderr(io.StringIO()):
            found = [end_to_end_row(folder), *stop_early_rows(folder)]
        yield from found
    yield from wall_rows(folder)


def unchanged_figures(system, trials, checks, tags):
    """Return how often an unchanged agent is called worse, its runs an input, and its rounds."""
    chance = random.Random(f"{system} {trials} {checks}")
    figures = []
    for _ in range(UNCHANGED_DRAWS):
        size, result, _ = harmed(system, chance, checks=checks)
        analysis, runs, rounds = replay_compare(size, result, trials, tags)
        figures.append((is_worse(analysis), runs / size, rounds))
    return list(map(statistics.fmean, zip(*figures, strict=True)))


def catch_rate(system, trials, count, rates):
    chance, caught = random.Random(f"{system} {trials} {count} {rates}"), 0
    for _ in range(HARM_DRAWS):
        size, result, chosen = harmed(system, chance, count, rates)
        analysis, _, _ = replay_compare(size, result, trials)
        named = {int(found.input_id) for found in analysis.regressions if found.confirmed}
        caught += is_worse(analysis) and (rates != (1, 0) or named >= set(chosen))
    return caught / HARM_DRAWS


def by_benchmark(figures):
    """Return the mean over the systems of tau, and over those of HumanEval."""
    return [
        statistics.fmean(x for (name, _), x in figures.items() if name.startswith(benchmark))
        for benchmark in ("tau", "humaneval")
    ]


def replay_rows():
    with ProcessPoolExecutor() as pool:

        def for_each_system(function, *args):
            futures = {system: pool.submit(function, system, *args) for system in systems()}
            return {system: future.result() for system, future in futures.items()}

        yield from unchanged_rows(for_each_system)
        for what, (count, rates, least) in HARMS.items():
            means = [by_benchmark(for_each_system(catch_rate, t, count, rates)) for t in (1, 3, 10)]
            first, *more = (f"{tau:.0%}; {humaneval:.0%}" for tau, humaneval in means)
            baseline = f"3 trials: {more[0]}. 10 trials: {more[1]}"
            yield Row(f"Caught: {what}", first, baseline, f"{least:.0%}", min(means[0]) >= least)


def unchanged_rows(for_each_system):
    for trials, checks, tags in (
        (1, 1, 0),
        (3, 1, 0),
        (10, 1, 0),
        (1, 3, 5),
        (3, 3, 5),
        (10, 3, 5),
    ):
        found = for_each_system(unchanged_figures, trials, checks, tags)
        rates = [rate for rate, _, _ in found.values()]
        what = f"`compare --trials {trials}` calls an unchanged agent worse"
        what += ", five tags and three checks" if tags else ""
        yield Row(what, spread(rates, max), "", "5% for each", max(rates) <= 0.05)
        if trials == checks == 1:
            runs = by_benchmark({system: figures[1] for system, figures in found.items()})
            rounds = by_benchmark({system: figures[2] for system, figures in found.items()})
            measured, baseline = "{:.2f}; {:.2f}".format(*runs), "{:.1f}; {:.1f}".format(*rounds)
            yield Row("… runs an input", measured, f"rounds: {baseline}", "2.7", max(runs) <= 2.7)


def drawn(system, seed):
    """Draw every result that each side of each input could need. Every other B is broken."""
    size, result, _ = harmed(system, random.Random(f"{system} {seed}"), seed % 2)
    numbers = range(1 + MOST_FOLLOW_UPS)
    return [[[result(i, side, n)[0] for n in numbers] for side in (0, 1)] for i in range(size)]


def replayed(results):
    return replay_compare(len(results), lambda i, side, n: (results[i][side][n - 1],))


def end_to_end_row(folder):
    agreed = 0
    for seed, system in enumerate(random.Random(0).sample(list(systems()), END_TO_END)):
        results = drawn(system, seed)
        (tries := folder / f"tries{seed}").mkdir()
        suite = [
            {"id": n, "task": {"id": str(n), "a": a, "b": b}, "checks": [{"equals": "pass"}]}
            for n, (a, b) in enumerate(results)
        ]
        with contextlib.chdir(write(folder / "replaying/agent.py", REPLAYING_AGENT).parent):
            verdict = compare(
                "agent.py",
                write_lines(folder / "suite.jsonl", suite),
                params={"side": "b", "tries": str(tries)},
                baseline_params={"side": "a"},
                parallel=2,
                link=[tries],
            )
        analysis, trials, _ = replayed(results)
        ours = verdict.decision.outcome, verdict.suspects, verdict.spend.trials
        agreed += ours == (analysis.decision.outcome, analysis.suspects, trials)
    what = "End-to-end runs with the replay's outcome, suspects and trials"
    return Row(what, f"{agreed} of {END_TO_END}", "", "all", agreed == END_TO_END)


def stop_early_rows(folder):
    if not VERDICTS.exists():
        return
    tasks = [{"task": str(n), "goal": "g"} for n in range(805)]
    shares, decided = [], 0
    for seed, recorded in enumerate(recorded_suites()):
        with contextlib.chdir(
            write(folder / "sides/agent.py", "main = lambda n, x: f'{x} {n}'").parent
        ):
            verdict = compare(
                "agent.py",
                write_lines(folder / "suite.jsonl", tasks),
                params={"x": "B"},
                baseline_params={"x": "A"},
                judge=ScriptedModel(recorded_judge(draw(recorded, 805, random.Random(seed)))),
                stop_early=True,
                parallel=4,
            )
        shares.append(verdict.spend.trials / (2 * 805))
        decided += verdict.decision.outcome != "unclear"
    share = statistics.fmean(shares)
    measured = f"{share:.0%} of a full run; {decided} of {len(shares)} suites decided"
    yield Row("Agent runs with `--stop-early`, 805 inputs", measured, "", "30%", share <= 0.3)


def wall_rows(folder):
    """With 16 trials and 16 calls at a time, 400 trials need 25 s, and 600 calls 37.5 s."""
    project = write(folder / "sleepy/agent.py", SLEEPY_AGENT).parent
    agent = ["--agent", "agent.py", "--inputs", inputs.suite(folder / "suite.jsonl", 200), "-n", 16]
    with Server(latency=1) as server:

        def seconds(*args):
            return measure([*AGENCY_EVAL, *args], cwd=project, env=server.env).seconds

        sides = ["--param", "says=good", "--baseline-param", "says=bad"]
        ours = seconds("compare", *agent, *sides, "--no-cache")
        steps = [
            seconds("run", *agent, "--param", f"says={x}", "--run-id", x) for x in ("bad", "good")
        ]
        steps.append(seconds("judge", "bad", "good", "--no-cache"))
    what = "`compare` of 200 inputs, agents and calls of 1 s"
    yield at_most(what, ours, 37.5, 1.25, "s", "the slower stage")
    yield at_most("… against `run`, `run`, `judge`", ours, sum(steps), 1, "s", "those")
