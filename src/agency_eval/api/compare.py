"""`agency eval compare`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from agency_eval.analysis.options import DecisionOptions
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.options import takes
from agency_eval.core.settings import Settings
from agency_eval.engine.commands import async_twin, command
from agency_eval.engine.comparison import require_swapped_orders
from agency_eval.engine.jobs import Job
from agency_eval.engine.live_comparison import CompareProgress, LiveComparison
from agency_eval.engine.options import out_option, progress_option
from agency_eval.engine.result_paths import check_result_path
from agency_eval.engine.sides import (
    Baseline,
    BaselineOptions,
    baseline_of,
    pair_up,
    plan_sides,
    run_to_reuse,
    stored_pairing,
)
from agency_eval.engine.spending import stored_limits
from agency_eval.engine.versions import Versions, simulated_user
from agency_eval.gateway.options import SharingOptions
from agency_eval.judges.judge import Judge
from agency_eval.models.budget import Budget
from agency_eval.results.verdicts import SuiteVerdict
from agency_eval.runs.options import ExecutionOptions, Invocation
from agency_eval.suites.inputs import Input


@dataclass(frozen=True, kw_only=True)
class CompareOptions(
    Settings, DecisionOptions, SharingOptions, ExecutionOptions, BaselineOptions, Invocation
):
    out: StrPath | None = out_option("runs/ID.verdict.json")
    on_progress: Callable[[CompareProgress], None] | None = progress_option(
        "the findings so far and the spend, as they change"
    )


@command
@takes(CompareOptions)
def compare(options: CompareOptions) -> Job[SuiteVerdict]:
    """Run the agent as it is now (B) beside a baseline (A), and decide which is better.

    The runs are named `run_id` with "-a" and "-b". `max_cost` covers the agents too.

    Example:
        verdict = compare("agent.py", "suite.yaml", baseline="main", fail_if="worse")
        print(verdict.decision.text)
    """
    earlier = stored_pairing(options) if options.resumes else None
    baseline = baseline_of(options, earlier)
    a, b = plan_sides(options.part(Invocation), baseline, options)
    if earlier:
        options = options.with_earlier(earlier.options | stored_limits(b))
    pairing = pair_up((a, b), baseline, _options_to_keep(options))
    suite, rules = b.config.inputs, options.rules(options.alpha)
    _require_something_to_decide(suite, baseline, options)
    if any(item.goal for item in suite):
        require_swapped_orders(options, rules)
    check_result_path(options.out, [b.asked.inputs, options.judge_instructions, b.asked.agent])

    budget = Budget(options.max_calls, options.max_cost)
    user = judge = None
    if any(item.user for item in suite):
        user = simulated_user(b.asked.user_model, options, budget)
    if any(item.goal or any(check.meets for check in item.checks) for item in suite):
        judge = Judge(options.judge, options, budget=budget)
    versions = Versions([a, b], pairing.id, options, budget, user, run_to_reuse(baseline, a))
    job = LiveComparison(versions, judge, options, rules, options.seed)
    job.out = options.out or os.path.join(options.runs_dir, f"{pairing.id}.verdict.json")
    job.on_progress = options.on_progress
    return job


compare_async = async_twin(compare)


def _options_to_keep(options: CompareOptions) -> dict[str, Any]:
    """Return the options of the judge and the decision that a resumed comparison is to have."""
    values = options.part(Settings).values() | options.part(DecisionOptions).values()
    # The budget has a file of its own, and a judge's options may hold a key.
    names = options.given - {"max_calls", "max_cost", "judge_options"}
    if not isinstance(options.judge, str):
        names -= {"judge"}
    return {name: value for name, value in values.items() if name in names}


def _require_something_to_decide(
    suite: Sequence[Input], baseline: Baseline, options: DecisionOptions
) -> None:
    """Refuse, before any trial is run, a comparison that could not answer what it is asked."""
    has_measures = any(item.goal or item.checks or item.metrics for item in suite)
    if not (has_measures or options.max_increase):
        raise InputError("no input has a goal or a check, so nothing could be decided. Add one.")
    if baseline.reuse and "durationMs" in options.max_increase:
        raise InputError(
            "--reuse leaves durations uncompared. Drop it, or --max-increase durationMs."
        )
