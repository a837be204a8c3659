"""Harbor's trajectories and job folders."""

import json
from pathlib import Path

import pytest

from agency_eval import AgencyEvalWarning, InputError, check, import_run, judge
from agency_eval.runs.reading import Run
from tests.support.files import write

pytestmark = pytest.mark.filterwarnings("ignore::agency_eval.AgencyEvalWarning")
ASKED = {"source": "user", "message": "Mend the fence."}


def acts(*tools, message="", results=None, **more):
    calls = [{"tool_call_id": name, "function_name": name, "arguments": {}} for name in tools]
    if results is None:
        results = [{"source_call_id": name, "content": f"{name} ran"} for name in tools]
    step = {"source": "agent", "message": message, "tool_calls": calls}
    return step | {"observation": {"results": results}} | more


def trajectory(*steps, **more):
    return {
        "schema_version": "ATIF-v1.7",
        "agent": {"name": "mender", "version": "1", "model_name": "openai/gpt-4o"},
        "steps": [step | {"step_id": number} for number, step in enumerate(steps, 1)],
    } | more


def trials(source):
    import_run(source, "r")
    return [trial for input_id in Run("r").inputs for trial in Run("r").trials(input_id)]


def add_trial(folder, task, reward=None, exception=None, **more):
    config = {"task": {"path": f"tasks/{task}"}, "trial_name": Path(folder).name}
    config["agent"] = {"name": "mender", "model_name": "m"}
    write(f"{folder}/config.json", config)
    result = {"task_name": f"yard/{task}", "trial_name": config["trial_name"], "config": config}
    result["verifier_result"] = None if reward is None else {"rewards": {"reward": reward}}
    result["exception_info"] = exception and {"exception_type": exception, "exception_message": "x"}
    write(f"{folder}/result.json", result | more)
    # An agent may be shown its machine's name, which differs in each trial.
    asked = {"source": "user", "message": f"Do {task} at {folder}."}
    write(f"{folder}/agent/trajectory.json", trajectory(asked, acts("saw")))
    write(f"{folder}/verifier/report.json", {"tests": []})


def test_a_trajectory_has_its_calls_answer_and_usage():
    used = {"prompt_tokens": 1000, "completion_tokens": 100}
    batch = acts("saw", "nail", results=[{"content": "done"}], metrics=used)
    ending = acts("finish", message="Bye", results=[], metrics=used | {"cost_usd": 1})
    ending["tool_calls"][0]["arguments"] = {"message": "It is mended."}
    (trial,) = trials(write("t.json", trajectory(ASKED, batch, ending)))
    found = trial.transcript
    assert [found.task, found.response, found.tokens] == ["Mend the fence.", "It is mended.", 2200]
    assert [call.name for call in found.tool_calls] == ["saw", "nail", "finish"]
    assert {call.state for call in found.tool_calls} == {"succeeded"}
    assert found.cost_usd == pytest.approx(1.0035)


def test_continuations_and_subagents_are_one_trial():
    refs = [{"trajectory_id": "inner"}, {"trajectory_path": "sub.json"}]
    handing = acts("ask", results=[{"source_call_id": "ask", "subagent_trajectory_ref": refs}])
    inner = trajectory(ASKED, acts("burn"), trajectory_id="inner")
    first = trajectory(
        ASKED, handing, subagent_trajectories=[inner], continued_trajectory_ref="rest.json"
    )
    write("logs/t.json", first)
    write("logs/sub.json", trajectory(ASKED, acts("paint"), acts(message="Painted.")))
    write("logs/rest.json", trajectory(acts("ask", is_copied_context=True), acts(message="Done.")))
    (trial,) = trials("logs")
    assert sorted(call.name for call in trial.transcript.tool_calls) == ["ask", "burn", "paint"]
    assert trial.transcript.response == "Done."


@pytest.mark.parametrize("name", ["gone.json", "../outside.json"])
def test_no_check_on_calls_passes_without_a_subagents_trajectory(name):
    write("outside.json", trajectory(ASKED))
    handing = acts("ask", results=[{"subagent_trajectory_ref": [{"trajectory_path": name}]}])
    with pytest.warns(AgencyEvalWarning, match="subagent's trajectory is not there"):
        (trial,) = trials(write("logs/t.json", trajectory(ASKED, handing, acts(message="Done."))))
    assert not check(trial.path, [{"toolNotCalled": "burn"}]).passed


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ({"continued_trajectory_ref": "gone.json"}, "continues in 'gone.json'"),
        ({"continued_trajectory_ref": "t.json"}, "continues in 't.json'"),
        ({"steps": [{"source": 3}]}, r"not an ATIF trajectory.*steps\[0\].source"),
    ],
)
def test_a_broken_trajectory_is_refused(more, problem):
    with pytest.raises(InputError, match=problem):
        trials(write("t.json", trajectory(ASKED) | more))


def test_two_jobs_are_compared_by_their_rewards():
    for job, reward in (("1", 1.0), ("2", 0.0)):
        write(f"jobs/{job}/result.json", {"n_total_trials": 24, "stats": {}})
        for number in range(24):
            add_trial(f"jobs/{job}/t{number // 2}__{job}{number}", f"t{number // 2}", reward)
    assert import_run("jobs", "r").error_count == 0
    assert len(Run("r-1").trials("yard/t3")) == 2
    verdict = judge("r-1", "r-2", fail_if="worse")
    assert verdict.decision.text.startswith("B is worse: it passes 0% of trials, against 100%")


def test_whose_fault_an_exception_is():
    add_trial("job/a__1", "a", 1, "AgentTimeoutError")
    add_trial("job/a__2", "a", None, "NonZeroAgentExitCodeError")
    add_trial("job/a__3", "a", None, "CancelledError")
    add_trial("job/a__4", "a", 0, "ApiRateLimitError")
    add_trial("job/a__5", "a")
    Path("job/a__5/result.json").unlink()
    write("job/result.json", {"n_total_trials": 6})
    with pytest.warns(AgencyEvalWarning, match="lacks 1 trial"):
        found = trials("job/result.json")
    assert [trial.status for trial in found] == ["ok", "failed", *["missing"] * 3]


def test_a_task_of_several_steps_with_a_graded_reward():
    times = {"started_at": "2026-03-01T10:00:00Z", "finished_at": "2026-03-01T10:00:02Z"}
    used = {"n_input_tokens": 90, "n_cache_tokens": 50, "n_output_tokens": 10, "cost_usd": 0.5}
    steps = [{"step_name": n, "agent_result": used, "agent_execution": times} for n in "xy"]
    add_trial("a__1", "a", 0.25, step_results=steps)
    for name in "xy":
        write(f"a__1/steps/{name}/agent/trajectory.json", json.dumps(trajectory(ASKED, acts(name))))
    found = trials("a__1")[0].transcript
    assert [call.name for call in found.tool_calls] == ["x", "y"]
    assert [found.tokens, found.cost_usd, found.duration_ms] == [200, 1, 4000]
    assert found.record.reported.scores == {"reward": 0.25}
