"""`agency eval run`."""

from collections.abc import Callable
from dataclasses import dataclass

from agency_eval.core.errors import InputError
from agency_eval.core.options import Heading, option, takes
from agency_eval.core.settings import Settings
from agency_eval.engine.commands import async_twin, command
from agency_eval.engine.jobs import Job
from agency_eval.engine.options import progress_option
from agency_eval.engine.running import Running, RunProgress
from agency_eval.engine.spending import stored_limits
from agency_eval.engine.versions import Versions, simulated_user
from agency_eval.models.budget import Budget
from agency_eval.runs.layout import RunSummary
from agency_eval.runs.options import ExecutionOptions, Invocation
from agency_eval.runs.plan import new_plan
from agency_eval.runs.resuming import resumed_plan


@dataclass(frozen=True, kw_only=True)
class RunOptions(ExecutionOptions, Invocation):
    heading = Heading.CALLS
    max_cost: float | None = option(None, "Stop before the cost could pass this.", metavar="USD")
    max_calls: int | None = option(None, "The most calls for the simulated user.")
    continue_on_error: bool = option(
        True, "Go on after a failure, or start no more trials and exit 2.", heading=Heading.RUNNING
    )
    on_progress: Callable[[RunProgress], None] | None = progress_option(
        "the counts so far, whenever a trial starts or ends"
    )


@command
@takes(RunOptions)
def run(options: RunOptions) -> Job[RunSummary]:
    """Run an agent over a suite, with each trial kept apart from the project and from the others.

    Example:
        run("agent.py", "suite.yaml", run_id="new", trials=3, params={"model": "small"})
    """
    make_plan = resumed_plan if options.resumes else new_plan
    plan = make_plan(options.part(Invocation), options.runs_dir, options.run_id)
    if pairing := plan.config.pairing:
        raise InputError(
            f"{plan.root}: is a side of a comparison. Use `compare --resume {pairing.id}`."
        )
    plan.config.continue_on_error = options.continue_on_error
    options = options.with_earlier(stored_limits(plan))
    budget, user = Budget(None, options.max_cost), None
    if any(item.user for item in plan.config.inputs):
        settings = Settings.read({"max_calls": options.max_calls, "max_cost": options.max_cost})
        budget = Budget(settings.max_calls, settings.max_cost)
        user = simulated_user(plan.asked.user_model, settings, budget)
    versions = Versions([plan], plan.config.run_id, options, budget, user)
    return Running(versions, options.on_progress)


run_async = async_twin(run)
