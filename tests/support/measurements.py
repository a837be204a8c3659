"""Measurements written in marks, and their analysis."""

import itertools

from agency_eval.analysis.decision import analyse
from agency_eval.analysis.measurements import Experiment, MeasuredInput, MeasuredTrial, Rules
from agency_eval.checks.check import CheckResult

STATUSES = {"+": "passed", "-": "failed", "?": "unknown", "~": "unjudged"}


def trial(number, marks, **values):
    """A trial with a check for each mark. "x" is a crash, and "." a lost trial."""
    if marks in "x.":
        status, result = {"x": ("failed", "failed"), ".": ("missing", "unknown")}[marks]
        failure = "crash" if marks == "x" else None
        return MeasuredTrial(number, status, "boom", [CheckResult("c0", result)], failure=failure)
    checks = [CheckResult(f"c{n}", STATUSES[mark]) for n, mark in enumerate(marks)]
    return MeasuredTrial(number, "ok", None, checks, values)


def measured(*pairs, **fields):
    """An input for each pair such as "++ +-", which has A's trials and then B's."""
    inputs = []
    for pair in pairs:
        sides = pair.split() if isinstance(pair, str) else pair
        a, b = ([trial(n, marks) for n, marks in enumerate(side, 1)] for side in sides)
        name = f"q{next(IDS)}"
        inputs.append(MeasuredInput(input_id=name, observation=name, a=a, b=b, **fields))
    return inputs


def valued(name, pairs, **fields):
    inputs = measured(*["+ +"] * len(pairs), **fields)
    for item, (a, b) in zip(inputs, pairs, strict=True):
        item.a[0].values[name], item.b[0].values[name] = a, b
    return inputs


def preferred(a, b, ties=0, **fields):
    values = [-1] * a + [1] * b + [0] * ties
    return [measured("+ +", preferences=[value], **fields)[0] for value in values]


IDS = itertools.count()


def analysed(inputs, **settings):
    """Analyse with these fields of the rules and of the experiment."""
    rules = {name: settings.pop(name) for name in Rules.__struct_fields__ if name in settings}
    return analyse(inputs, Rules(**rules), Experiment(**settings))


def outcome(inputs, **settings):
    return analysed(inputs, **settings).decision.outcome


def finding(inputs, name="passed", **settings):
    return next(found for found in analysed(inputs, **settings).measures if found.name == name)
