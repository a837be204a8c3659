"""What must hold however the features of a comparison are combined."""

import random
from pathlib import Path

import pytest

from agency_eval import ScriptedModel, apply_labels, compare, judge, load_result, run
from agency_eval.analysis.decision import analyse
from tests.support.files import write_lines
from tests.support.scripted_agent import CRASH, OUTAGE, ScriptedAgent, suite
from tests.support.server import prefers_good

FEATURES = (
    *("trials", "critical", "meets", "goals", "crashes", "outages", "tags", "duplicates"),
    *("labels", "resume", "reuse", "stop early", "flaky", "broken", "leak", "better"),
)


class Scenario:
    """A suite and an agent with some of the features, all drawn from one seed."""

    def __init__(self, seed):
        self.seed, chance = seed, random.Random(seed)
        self.features = {feature for feature in FEATURES if chance.random() < 0.45}
        self.size = 40 if "stop early" in self.features else chance.randint(8, 14)
        self.trials = chance.randint(2, 3) if "trials" in self.features else 1
        self.leaked, self.served = False, 0

    def has(self, feature):
        return feature in self.features

    def write_suite(self):
        return suite(
            self.size,
            task=lambda n: f"q{n - 1 if n == 7 and self.has('duplicates') else n}",
            goal=lambda n: "g" if self.has("goals") or self.has("labels") else None,
            tags=lambda n: [f"t{n % 2}"] if self.has("tags") else [],
            checks=self.checks,
        )

    def checks(self, n):
        checks = [{"meets": "It is good."} if self.has("meets") else {"contains": "good"}]
        if self.has("critical") and n % 4 == 1:
            checks.append({"notContains": "password", "critical": True})
        return checks

    def reply(self, side, task, start):
        luck = random.Random(f"{self.seed} {side} {task} {start}")
        if self.has("outages") and start % 2 and luck.random() < 0.2:
            return OUTAGE
        self.served += 1
        n, said = int(task[1:]), f"{side} {start}"
        if n == 0:
            return f"{'bad' if self.has('broken') and side == 'b' else 'good'} {said}"
        if self.has("crashes") and luck.random() < 0.05:
            return CRASH
        is_bad = self.has("better") and side == "a" and n > 2
        is_bad |= self.has("flaky") and luck.random() < 0.2
        may_leak = self.has("leak") and self.has("critical") and side == "b" and n % 4 == 1
        if may_leak and luck.random() < 0.3:
            self.leaked, said = True, "password"
        return f"{'bad' if is_bad else 'good'} {said}"


def compared(scenario, agent, model):
    inputs, options = scenario.write_suite(), {"trials": scenario.trials, "judge": model}
    if scenario.has("reuse"):
        run(agent_url=agent.url, inputs=inputs, params={"model": "a"}, run_id="old", limit=6)
        options["reuse"] = "old"
    if scenario.has("resume"):
        options["max_calls"] = 7
    verdict = agent.compare(inputs, stop_early=scenario.has("stop early"), **options)
    if verdict.stopped:
        assert not verdict.gate.passed or verdict.complete
        verdict = compare(run_id="c", resume=True, judge=model, max_calls=10**6)
    return verdict


def assert_same_conclusion(one, other):
    assert one.decision == other.decision
    assert one.gate == other.gate
    assert (one.regressions, one.suspects) == (other.regressions, other.suspects)
    assert (one.measures, one.by_tag) == (other.measures, other.by_tag)


def write_labels(verdict):
    pairs = (item for item in verdict.per_input if item.samples)
    rows = [
        {"id": pair.input_id, "task": pair.task, "goal": pair.goal, "label": pair.winner}
        | {"a": pair.inputs[0].response, "b": pair.inputs[1].response}
        for pair in pairs
    ]
    return rows and write_lines("labels.jsonl", rows)


@pytest.mark.parametrize("seed", range(40))
def test_what_always_holds(seed, quick_retries):
    scenario, model = Scenario(seed), ScriptedModel(prefers_good)
    with ScriptedAgent(scenario.reply) as agent:
        verdict = compared(scenario, agent, model)
    assert verdict.stopped is None, scenario.features

    # The stored runs, and the stored verdict, give the same conclusion again.
    assert_same_conclusion(verdict, judge("c-a", "c-b", judge=model, fail_if="worse"))
    stored = load_result("runs/c.verdict.json")
    assert_same_conclusion(verdict, analyse(stored.measurements, stored.rules, stored.experiment))

    # Nothing that was paid for is lost or repeated, and every check has its answer.
    assert (
        scenario.served
        == sum(
            len(list(Path("runs", name).rglob("eval-record.json")))
            for name in ("c-a", "c-b", "old")
        )
        - verdict.spend.reused_trials
    )
    ran = {item.input_id: item for item in verdict.measurements}
    trials = [trial for item in ran.values() for side in item.all_trials() for trial in side]
    assert all(result.status != "unjudged" for trial in trials for result in trial.checks)

    # No false pass.
    if scenario.has("critical"):
        assert ran.keys() >= {f"q{n}" for n in range(1, scenario.size, 4)}
    if scenario.leaked or (scenario.has("broken") and "q0" in ran):
        assert verdict.decision.outcome in ("worse", "mixed")
        assert not verdict.gate.passed
    assert ("Stopped early" in verdict.decision.text) == (len(ran) < scenario.size)

    if scenario.has("labels") and (labels := write_labels(verdict)):
        labelled = apply_labels("runs/c.verdict.json", labels)
        again = judge("c-a", "c-b", judge=model, fail_if="worse", labels=labels)
        assert_same_conclusion(labelled, again)
        assert not (labelled.gate.passed and (scenario.leaked or verdict.gate.could_not_tell))
