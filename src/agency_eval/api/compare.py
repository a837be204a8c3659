"""`agency eval compare`."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Unpack, cast

import msgspec

from agency_eval.agents.simulated_user import SimulatedUser
from agency_eval.analysis.measurements import FailIf, Rules
from agency_eval.api.comparison import require_a_conclusion
from agency_eval.api.driver import Job, async_twin, command
from agency_eval.api.live_comparison import CompareProgress, LiveComparison
from agency_eval.api.result_paths import check_result_path
from agency_eval.api.rules import make_rules
from agency_eval.api.run import RunOptions, invocation, simulated_user
from agency_eval.api.sides import Baseline, Sides, plan_sides, stored_pairing
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.secrets import KEY_MARK
from agency_eval.core.settings import JudgeOptions, Settings, judge_settings
from agency_eval.judges.judge import Judge
from agency_eval.models.budget import Budget
from agency_eval.models.protocol import Model
from agency_eval.results.verdicts import SuiteVerdict
from agency_eval.runs import layout
from agency_eval.runs.layout import Config, Pairing
from agency_eval.runs.plan import without_keys
from agency_eval.suites.inputs import Input

# A budget is for one sitting, and a judge's own options may hold a key.
_NOT_KEPT = ("max_calls", "max_cost", "judge_options")
_RULE_OPTIONS = ("stop_early", "fail_if", "tolerance", "max_increase", "allow_regressions")


class CompareOptions(RunOptions, JudgeOptions, total=False):
    """The keywords of `run` and of `judge` that `compare` takes too."""

    fail_if: FailIf | None
    tolerance: float | None
    max_increase: Mapping[str, float] | None
    allow_regressions: int | None
    stop_early: bool | None
    seed: int | None


@command
def compare(
    agent: StrPath | None = None,
    inputs: StrPath | None = None,
    *,
    baseline: str | None = None,
    baseline_agent: StrPath | None = None,
    baseline_params: Mapping[str, Any] | None = None,
    reuse: StrPath | None = None,
    run_id: str | None = None,
    runs_dir: StrPath = layout.RUNS,
    resume: bool = False,
    retry_failed: bool = False,
    parallel: int | None = None,
    cluster: str | None = None,
    user_model: str | Model | None = None,
    judge: str | Model | None = None,
    out: StrPath | None = None,
    on_progress: Callable[[CompareProgress], None] | None = None,
    **options: Unpack[CompareOptions],
) -> Job[SuiteVerdict]:
    """Run an agent and its baseline side by side, confirm what broke, and decide which is better.

    Args:
        agent: B, a Python agent as it is now. Or pass `agent_cmd` or `agent_url`.
        inputs: The suite, which is today's for both sides.
        baseline: A git revision to take A from.
        baseline_agent: Another agent of the same kind for A.
        baseline_params: Parameters that A has in place of B's.
        reuse: An earlier run of A, whose trials are taken and not run again.
        run_id: The runs are named this, with "-a" and "-b". The default is the date and time.
        runs_dir: Where runs are kept.
        resume: Whether to go on with the comparison `run_id`, with the options that it had.
        retry_failed: Whether to resume, and also run both sides' failed trials again.
        parallel: How many trials run at a time, on both sides together.
        cluster: The address of a Dask scheduler, on whose workers the trials run.
        user_model: The model that plays an input's `user`. The default is the judge.
        judge: `PROVIDER:MODEL`, or a model of your own. A suite without goals needs none.
        out: Where to write the verdict. The default is "ID.verdict.json" in `runs_dir`.
        on_progress: Called with the findings so far and the spend, as they change.
        options: The other flags of `run` and `judge`. `max_cost` covers the agents too.

    Example:
        verdict = compare("agent.py", "suite.yaml", baseline="main", fail_if="worse")
        print(verdict.decision.text)
    """
    for_run = {name: value for name, value in options.items() if name in RunOptions.__annotations__}
    asked = invocation(agent, inputs, user_model, cast(RunOptions, for_run))
    given: dict[str, Any] = {n: v for n, v in options.items() if n not in for_run and v is not None}
    given |= {"judge": judge} if isinstance(judge, str) else {}
    base = Baseline(
        revision=baseline,
        agent=os.fspath(baseline_agent) if baseline_agent else None,
        params=dict(baseline_params or {}),
        reuse=os.fspath(reuse) if reuse else None,
    )
    earlier = stored_pairing(runs_dir, run_id) if resume or retry_failed else None
    if earlier:
        given, base = earlier.options | given, _resumed(base, earlier)
    plans = plan_sides(asked, base, runs_dir, run_id, resume=earlier is not None)
    asked, suite = plans[1].asked, plans[1].config.inputs
    pairing = _pairing(plans[1].config, base, given, earlier)
    seed, judge = given.pop("seed", 0), given.pop("judge", judge)
    settings, rules = _settings_and_rules(judge, given)
    _require_something_to_decide(suite, base, settings, rules)
    budget = Budget(settings.max_calls, settings.max_cost)
    user = _user_for(suite, user_model or asked.user_model or _own(judge), settings, budget)
    check_result_path(out, [asked.inputs, settings.judge_instructions, asked.agent])
    sides = Sides(plans, pairing, parallel, cluster, user, retry_failed=retry_failed)
    job = LiveComparison(
        sides, _judge_for(suite, judge, settings, budget), user, budget, settings, rules
    )
    job.out = out or os.path.join(runs_dir, f"{pairing.id}.verdict.json")
    job.seed, job.on_update = seed, on_progress
    return job


compare_async = async_twin(compare)


def _pairing(
    config: Config, base: Baseline, given: dict[str, Any], earlier: Pairing | None
) -> Pairing:
    """Make what both runs store of the comparison, from B's config and the flags of `judge`."""
    if earlier and config.trials != earlier.trials:
        raise InputError(
            f"this comparison has --trials {earlier.trials}. Keep that, or start anew."
        )
    kept = {name: value for name, value in given.items() if name not in _NOT_KEPT}
    return Pairing(
        id=config.run_id.removesuffix("-b"),
        trials=config.trials or 1,
        baseline=without_keys(base),
        options=msgspec.to_builtins(kept, enc_hook=os.fspath),
    )


def _settings_and_rules(judge: str | Model | None, given: dict[str, Any]) -> tuple[Settings, Rules]:
    """Check the flags of `judge`, and divide them between the judge and the decision."""
    rules = make_rules(**{name: given.get(name) for name in _RULE_OPTIONS})
    rest = {name: value for name, value in given.items() if name not in _RULE_OPTIONS}
    settings = judge_settings(judge, cast(JudgeOptions, rest))
    rules.alpha = settings.alpha
    return settings, rules


def _require_something_to_decide(
    suite: list[Input], base: Baseline, settings: Settings, rules: Rules
) -> None:
    """Refuse, before any trial is run, a comparison that could not answer what it is asked."""
    if not (rules.max_increase or any(item.goal or item.checks or item.metrics for item in suite)):
        raise InputError("no input has a goal or a check, so nothing could be decided. Add one.")
    if base.reuse and "durationMs" in rules.max_increase:
        raise InputError(
            "--reuse leaves durations uncompared. Drop it, or --max-increase durationMs."
        )
    if any(item.goal for item in suite):
        require_a_conclusion(settings, rules)


def _user_for(
    suite: list[Input], model: str | Model | None, settings: Settings, budget: Budget
) -> SimulatedUser | None:
    """Make the simulated user, if an input has one."""
    return simulated_user(model, settings, budget) if any(item.user for item in suite) else None


def _judge_for(
    suite: list[Input], model: str | Model | None, settings: Settings, budget: Budget
) -> Judge | None:
    """Make the judge, if an input needs one."""
    is_needed = any(item.goal or any(check.meets for check in item.checks) for item in suite)
    return Judge(model, settings, budget=budget) if is_needed else None


def _own(judge: str | Model | None) -> Model | None:
    """Return a judge of the user's own. One that is named is found again from the settings."""
    return None if isinstance(judge, str) else judge


def _resumed(given: Baseline, earlier: Pairing) -> Baseline:
    """Return the baseline that a resumed comparison needs, and refuse another revision."""
    before = msgspec.convert(earlier.baseline, Baseline)
    if given.revision not in (None, before.revision):
        raise InputError(
            f"this comparison's --baseline was {before.revision or 'not given'}. "
            "Keep that, or start anew."
        )
    base = msgspec.structs.replace(
        before, agent=given.agent or before.agent, params=given.params or before.params
    )
    if KEY_MARK in str(base):
        raise InputError("a --baseline flag may have held a key, and was not kept. Pass it again.")
    return base
