"""The people's preference from a few labels, replayed on PandaLM's people and judges."""

import csv
import itertools
import random
import statistics

import numpy as np

from agency_eval.analysis import people
from agency_eval.analysis.measurements import Experiment, MeasuredInput, MeasuredPair, Missing
from agency_eval.analysis.significance import mean_interval, share_change_interval
from benchmarks.harness import SHARED, Row

VERDICTS = SHARED / "data/replay/pandalm_people_and_judges.csv"
JUDGES = {"judge_gpt35": "GPT-3.5", "judge_pandalm7b": "PandaLM-7B"}
INPUTS, DRAWS, ALPHA = 500, 2000, 0.05
VALUES = {"A": -1, "tie": 0, "B": 1, "unparsed": Missing("the judge failed")}


def rows(_folder):
    if not VERDICTS.exists():
        yield Row("Labels", f"skipped: {VERDICTS} is absent")
        return
    for column, is_pooled, labels in itertools.product(JUDGES, (False, True), (30, 60)):
        found = replay(recorded(column, is_pooled), labels, DRAWS)
        drawn_from = "all pairs of systems together" if is_pooled else "each pair of systems"
        what = f"{labels} labels of {INPUTS}, {JUDGES[column]}, {drawn_from}"
        yield Row(
            f"Holds the people's result, {what}",
            f"{found['holds']:.1%} of {DRAWS:,}",
            f"the judge alone: {found['judge holds']:.1%}",
            "≥ 93%",
            found["holds"] >= 0.93,
        )
        ratio = found["width"] / found["alone"]
        yield Row(
            f"Interval's width, {what}",
            f"{100 * found['width']:.1f} points, ratio {ratio:.3f}",
            f"Student's, from the labels alone: {100 * found['alone']:.1f} points",
            "≤ 0.9",
            ratio <= 0.9,
        )


def recorded(column, is_pooled):
    """Return the (label, verdict) of every input, in a list for each pair of systems or in one."""
    populations = {}
    with VERDICTS.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            key = is_pooled or (row["system_a"], row["system_b"])
            populations.setdefault(key, []).append((VALUES[row["human"]], VALUES[row[column]]))
    return list(populations.values())


def replay(populations, labels, draws):
    """Draw suites from each population in turn, label a few inputs, and average the results.

    A suite is drawn with replacement, so the people's result is their mean over its population.
    """
    rng, found = random.Random(0), []
    for pairs in itertools.islice(itertools.cycle(populations), draws):
        truth = statistics.fmean(label for label, _ in pairs)
        suite = rng.choices(pairs, k=INPUTS)
        observations = [
            [one_input(verdict, [label] if number < labels else [])]
            for number, (label, verdict) in enumerate(suite)
        ]
        low, high = people.estimate(observations, ALPHA, Experiment()).interval
        alone = mean_interval(np.array([label for label, _ in suite[:labels]]), ALPHA)
        verdicts = np.array([verdict for _, verdict in suite if not isinstance(verdict, Missing)])
        by_judge = share_change_interval(verdicts, ALPHA)
        found.append(
            {
                "holds": low <= truth <= high,
                "judge holds": by_judge[0] <= truth <= by_judge[1],
                "width": high - low,
                "alone": alone[1] - alone[0],
            }
        )
    return {name: statistics.fmean(draw[name] for draw in found) for name in found[0]}


def one_input(verdict, labels):
    pair = MeasuredPair(trial=1, task="", content="", preference=verdict, labels=labels)
    return MeasuredInput(input_id="", observation="", a=[], b=[], pairs=[pair])
