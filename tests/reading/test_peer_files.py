"""Real files from other tools' repositories, each with its right reading."""

import pytest

from agency_eval import AgencyEvalWarning, InputError, import_run, judge, run
from agency_eval.runs.reading import Run
from tests.support.files import write

pytestmark = pytest.mark.filterwarnings("ignore::agency_eval.AgencyEvalWarning")


@pytest.fixture
def inputs_of(shared):
    def ran(name, **options):
        write("agent.py", "main = str")
        summary = run("agent.py", shared / "data/peer-files" / name, no_grade=True, **options)
        return [stored.input for stored in Run(summary.run_dir).inputs.values()]

    return ran


@pytest.fixture
def trials_of(shared):
    def imported(name, **options):
        first = import_run(shared / "data/peer-files" / name, "r", **options)
        runs = [Run(summary.run_dir) for summary in (first, *(first.others or ()))]
        return [[[t.transcript for t in each.trials(i)] for i in each.inputs] for each in runs]

    return imported


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [
        ("openai_evals_pattern.jsonl", 10, "bar"),
        ("inspect_dataset_samples.jsonl", 1, "Hello, World"),
        ("deepeval_goldens.csv", 15, "Mount Everest"),
        ("ragas_weather_tool_calls.csv", 5, "The user received the current weather"),
        ("gsm8k_test.jsonl", 10, "Janet sells 16"),
    ],
)
def test_a_suite_has_its_expected_answers(inputs_of, name, count, expected):
    inputs = inputs_of(name)
    assert len(inputs) == count
    assert inputs[0].expected.startswith(expected)
    assert inputs[0].is_conversation == name.startswith("openai")


def test_promptfoos_tests_are_checks(inputs_of):
    with pytest.raises(InputError, match=r"has no 'task', only text, label.*--task-column"):
        inputs_of("promptfoo_tests_classification.csv")
    inputs = inputs_of("promptfoo_tests_classification.csv", task_column="text")
    assert len(inputs) == 10
    assert [check.contains for check in inputs[0].checks] == ["Billing Inquiries"]
    assert not inputs[0].expected


def test_mt_bench_has_two_turns_ids_and_tags(inputs_of):
    inputs = inputs_of("mt_bench_question.jsonl")
    assert [len(item.turns) for item in inputs] == [2] * 10
    assert [inputs[0].id, inputs[0].tags] == ["81", ["writing"]]


def test_pydantic_evals_cases_are_objects_and_its_evaluators_are_named(inputs_of):
    with pytest.warns(AgencyEvalWarning, match="'evaluators' are not applied"):
        inputs = inputs_of("pydantic_evals_time_range_v1.yaml")
    assert [{type(item.task), type(item.expected)} for item in inputs] == [{dict}] * 10


def test_deepevals_results(trials_of):
    ((first, *rest),) = trials_of("deepeval_goldens.csv")
    assert len(rest) == 14
    assert first[0].response == "Mount Everest"
    assert first[0].tool_calls[0].args == {"query": "tallest mountain"}


def test_inspects_json_log(trials_of):
    (((trial,),),) = trials_of("inspect_log_read_sample.json")
    assert [trial.response, trial.tokens, trial.duration_ms] == ["Yes", 69, 2113]
    assert trial.record.reported.scores == {"match": True}


def test_inspects_epochs_are_trials_and_need_no_judge(trials_of):
    assert [len(trials) for trials in trials_of("inspect_log_two_epochs.eval")[0]] == [2, 2]
    verdict = judge("r", "r")
    assert verdict.judge is None
    assert [verdict.measures[0].name, verdict.measures[0].b] == ["passed", 0.75]


def test_each_of_promptfoos_prompts_is_a_run(trials_of):
    assert [len(inputs) for inputs in trials_of("promptfoo_output_v3.json")] == [2, 2]
    assert judge("r-1", "r-2").measures[0].observations == 2


def test_tau_benchs_trials(trials_of):
    ((trials,),) = trials_of("tau_bench_airline.json")
    assert [(len(t.tool_calls), t.record.reported.scores) for t in trials] == [
        (1, {"reward": 1})
    ] * 2


def test_the_responses_form(trials_of):
    (inputs,) = trials_of("responses_single_tool_call.jsonl")
    calls = [[call.name for call in trials[0].tool_calls] for trials in inputs]
    assert calls == [[], [], *[["get_weather"]] * 3]
    assert all(trials[0].response and trials[0].tokens for trials in inputs)


def test_anthropics_parallel_calls(trials_of):
    (((trial,),),) = trials_of("anthropic_parallel_tools.json")
    assert [call.name for call in trial.tool_calls] == ["retrieve_entity_info"] * 4
    assert trial.tool_calls[1].result == "bob is alice's husband"
    assert trial.response is None


def test_harbors_trajectory(trials_of):
    (((trial,),),) = trials_of("atif_openhands.json")
    assert [call.name for call in trial.tool_calls] == ["str_replace_editor", "finish"]
    assert [trial.tokens, trial.cost_usd] == [300, 0.00135]
    assert trial.response.startswith("Task complete.")


def test_gyms_rollouts_have_rewards_and_have_not_failed(shared):
    assert import_run(shared / "data/peer-files/gym_mini_swe.jsonl", "r").error_count == 0
    assert {found.name: found.a for found in judge("r", "r").measures}["reward"] == 0.5


def test_promptfoos_config(inputs_of):
    with pytest.warns(AgencyEvalWarning, match="promptfoo's python has no check here"):
        inputs = inputs_of("promptfoo_config.yaml")
    assert len(inputs) == 7
    assert inputs[0].task.startswith("What are the names")
    assert [check.contains for check in inputs[0].checks] == ["<sql>", "</sql>"]


def test_a_skills_evals(inputs_of):
    inputs = inputs_of("skill_evals.json")
    assert [item.id for item in inputs] == list("12345")
    assert inputs[0].goal.startswith("A document strategy")
