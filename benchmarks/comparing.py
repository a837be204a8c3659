"""`compare`: its error rates and its runs by replay, and its wall time."""

import contextlib
import io
import random
import statistics
from concurrent.futures import ProcessPoolExecutor

from agency_eval import ScriptedModel, compare
from agency_eval.analysis.decision import analyse
from agency_eval.analysis.measurements import MeasuredInput, Rules
from agency_eval.analysis.regressions import needs_another_trial, trials_to_confirm
from benchmarks import inputs
from benchmarks.harness import AGENCY_EVAL, Row, at_most, measure
from benchmarks.replay import VERDICTS, draw, recorded_judge, recorded_suites
from benchmarks.trials import DRAWS, FOLDER, recorded_passes, systems, trial
from tests.support.files import write, write_lines
from tests.support.server import Server

END_TO_END = 6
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


def drawn(system, seed, is_broken):
    """Draw every result that the two sides could need, and pick an input for B to break."""
    tasks, chance = recorded_passes(system), random.Random(f"{system} {seed} {is_broken}")
    enough = trials_to_confirm([1] * len(tasks), 0.05)
    results = [[chance.choices(task, k=enough) for _ in "ab"] for task in tasks]
    broken = chance.choice([n for n, task in enumerate(tasks) if all(task)]) if is_broken else None
    if is_broken:
        results[broken][1] = [False] * enough
    return results, enough, str(broken)


def replayed(results, enough):
    """Return the outcome, the inputs that are confirmed broken, and the number of trials."""
    measured = []
    for number, (a, b) in enumerate(results):
        item = MeasuredInput(
            input_id=str(number), observation=str(number), a=[trial(a[0])], b=[trial(b[0])]
        )
        while needs_another_trial(item, enough):
            later = len(item.extra) + 1
            item.extra.append((trial(a[later]), trial(b[later])))
        measured.append(item)
    analysis = analyse(measured, Rules(confirms=True))
    named = {found.input_id for found in analysis.regressions if found.confirmed}
    return analysis.decision.outcome, named, sum(2 + 2 * len(item.extra) for item in measured)


def system_figures(system):
    false = caught = trials = 0
    for seed in range(DRAWS):
        false += replayed(*drawn(system, seed, False)[:2])[0] in ("worse", "mixed")
        results, enough, broken = drawn(system, seed, True)
        outcome, named, count = replayed(results, enough)
        caught += outcome in ("worse", "mixed") and broken in named
        trials += count / len(results)
    return false / DRAWS, caught / DRAWS, trials / DRAWS, trials / DRAWS / (2 * enough)


def replay_rows():
    with ProcessPoolExecutor() as pool:
        false, caught, trials, shares = zip(*pool.map(system_figures, systems()), strict=True)
    measured = f"mean {statistics.fmean(false):.1%}, worst system {max(false):.1%}"
    yield Row("`compare` calls an unchanged agent worse", measured, "", "5%", max(false) <= 0.05)
    measured = f"worst system {min(caught):.1%}"
    yield Row("… catches and names one broken input", measured, "", "99%", min(caught) >= 0.99)
    measured = f"{min(trials):.2f} to {max(trials):.2f}"
    baseline = f"{min(shares):.2f} to {max(shares):.2f} of fixed trials"
    yield Row("… agent runs an input for that", measured, baseline, "2.8", max(trials) <= 2.8)


def end_to_end_row(folder):
    agreed = 0
    for seed, system in enumerate(random.Random(0).sample(list(systems()), END_TO_END)):
        results, enough, _ = drawn(system, seed, seed % 2 == 1)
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
            )
        named = {found.input_id for found in verdict.regressions if found.confirmed}
        agreed += (verdict.decision.outcome, named, verdict.spend.trials) == replayed(
            results, enough
        )
    what = "End-to-end runs with the replay's outcome, inputs and trials"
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
