"""Driving the scheduler's own policy with drawn results in place of an agent."""

import functools

from agency_eval.analysis.decision import analyse
from agency_eval.analysis.measurements import Experiment, MeasuredInput, MeasuredTrial, Rules
from agency_eval.checks.check import CheckResult
from agency_eval.engine.policies import ComparePolicy

GATE = Rules(fail_if="worse")


@functools.cache
def trial(passes, number=1):
    """A finished trial, with a check for each of `passes`."""
    checks = [CheckResult(f"c{n}", "passed" if p else "failed") for n, p in enumerate(passes)]
    return MeasuredTrial(number, "ok", None, checks)


def measured(index, numbers, result, tags):
    a, b = ([trial(result(index, side, n), n) for n in numbers] for side in (0, 1))
    name = str(index)
    tag = [f"tag {index % tags}"] if tags else []
    return MeasuredInput(input_id=name, observation=name, tags=tag, a=a, b=b)


def replay_judge(size, result, trials=1, tags=0):
    """Analyse fixed trials. `result(input, side, trial)` says which checks a trial passes."""
    numbers = range(1, trials + 1)
    return analyse([measured(index, numbers, result, tags) for index in range(size)], GATE)


def replay_compare(size, result, trials=1, tags=0):
    """Follow the policy of `compare`. Return its analysis, its trials, and its rounds."""
    experiment = Experiment(follows_up=True)
    policy = ComparePolicy([(str(n),) for n in range(size)], GATE, experiment, trials=trials)
    while step := policy.next_step():
        (input_id,) = step.inputs
        item = measured(int(input_id), step.trials, result, tags)
        if step.is_follow_up:
            policy.measured[input_id].extra.append((*item.a, *item.b))
            item = policy.measured[input_id]
        policy.record(step, [item])
    inputs = list(policy.measured.values())
    follow_ups = [len(item.extra) for item in inputs]
    return analyse(inputs, GATE, experiment), 2 * (size * trials + sum(follow_ups)), max(follow_ups)


def is_worse(analysis):
    return analysis.decision.outcome in ("worse", "mixed")
