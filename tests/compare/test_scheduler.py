"""The scheduler and the options, which every command shares."""

import inspect

import pytest

from agency_eval import InputError, check, compare, import_run, judge, overview, run, score
from agency_eval.engine.commands import carry_out
from agency_eval.engine.jobs import Job
from agency_eval.engine.policies import InOrder, Step
from agency_eval.engine.versions import Versions
from agency_eval.models.budget import Budget
from agency_eval.runs.options import ExecutionOptions, Invocation
from agency_eval.runs.plan import new_plan
from tests.support.scripted_agent import ScriptedAgent, suite


class ThreeVersions(Job):
    """Runs every version on the first input, and only the last two on the others."""

    def __init__(self, versions):
        self.versions = versions

    def opened(self):
        return self.versions.opened()

    def policies(self):
        steps = (Step(n, (f"q{n}",), (1,), (1, 2) if n else (0, 1, 2)) for n in range(6))
        return [InOrder(steps)]

    def conclude(self):
        return None

    async def estimate(self):
        raise NotImplementedError


def test_any_number_of_versions_share_the_places():
    with ScriptedAgent(lambda side, *_: f"right {side}") as agent:
        agent.latency, inputs = 0.02, str(suite(6))
        plans = [
            new_plan(Invocation(inputs=inputs, agent_url=agent.url, params={"model": x}), "runs", x)
            for x in "xyz"
        ]
        versions = Versions(plans, "all", ExecutionOptions(parallel=2), Budget(None, None))
        carry_out(ThreeVersions(versions))
    assert agent.peak == 2
    responses = [[t.response for t in overview(x).trials if t.status == "ok"] for x in "xyz"]
    assert responses == [["right x"], ["right y"] * 6, ["right z"] * 6]


@pytest.mark.parametrize(
    ("call", "nearest"),
    [
        (lambda: compare("agent.py", "suite.json", trails=2), "trials"),
        (lambda: run("agent.py", "suite.json", paralel=2), "parallel"),
        (lambda: judge("a", "b", failif="worse"), "fail_if"),
        (lambda: check("a", input="suite.json"), "inputs"),
        (lambda: score("a", rubrik="r.yaml"), "rubric"),
        (lambda: import_run("a.csv", "out", task_colum="q"), "task_column"),
    ],
)
def test_a_mistyped_keyword_is_answered_with_the_nearest(call, nearest):
    with pytest.raises(InputError, match=f"Did you mean '{nearest}'") as raised:
        call()
    assert isinstance(raised.value, TypeError)


def test_help_shows_each_keyword_with_its_default():
    parameters = inspect.signature(compare).parameters
    assert list(parameters)[:2] == ["agent", "inputs"]
    assert parameters["alpha"].default == 0.05
    assert "baseline: Take A from this git revision" in compare.__doc__
