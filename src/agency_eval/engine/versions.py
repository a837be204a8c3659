"""The versions that a job runs, which are opened together and share their places and budget."""

import asyncio
import contextlib
import os
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace

from agency_eval.agents.function import FunctionAgent
from agency_eval.agents.simulated_user import SimulatedUser
from agency_eval.core.errors import InputError, UnfinishedError
from agency_eval.core.messages import counted, first_line, listed, notice
from agency_eval.core.settings import Settings
from agency_eval.core.sync import task_group
from agency_eval.engine.outages import OutageWaits
from agency_eval.engine.places import Places
from agency_eval.engine.spending import keeping_account
from agency_eval.models.budget import Budget
from agency_eval.models.protocol import Model
from agency_eval.runs import layout
from agency_eval.runs.execution.model_calls import ModelCalls
from agency_eval.runs.options import ExecutionOptions
from agency_eval.runs.plan import Plan
from agency_eval.runs.reading import Run
from agency_eval.runs.reusing import reusable_trials
from agency_eval.runs.runner import Runner
from agency_eval.runs.trial import Trial
from agency_eval.runs.writing import clear_trial


class Versions:
    """A runner for each version of the agent. All have the same suite.

    Args:
        plans: One for each version. A baseline is the first, and the last is today's.
        run_id: What `--resume` calls the job.
        reused: An earlier run of the first version, whose trials it takes.
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        run_id: str,
        options: ExecutionOptions,
        budget: Budget,
        user: SimulatedUser | None = None,
        reused: Run | None = None,
    ) -> None:
        self.calls = ModelCalls(options, budget, [plan.root for plan in plans])
        self.runners = [
            Runner(plan, options.parallel, options.cluster, user, self.calls) for plan in plans
        ]
        self._runs_here = options.cluster is None
        if user:
            user.shares = self.calls.shares
        self.run_id, self.budget = run_id, budget
        self.inputs = {item.id: item for item in plans[-1].config.inputs}
        self.trials = plans[-1].config.trials or 1
        self.places = Places(self.runners[-1].executor.capacity)
        self.outages = [OutageWaits() for _ in plans]
        self.unfinished: list[tuple[str, Trial]] = []
        """Each trial that was given up, with its input's id."""
        self._user, self._reused, self._retry_failed = user, reused, options.retry_failed

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Get every agent ready, and only then make or reopen their runs."""
        today, *others = reversed(self.runners)
        async with contextlib.AsyncExitStack() as stack:
            if self._user:
                await stack.enter_async_context(self._user.session)
            plans = [runner.plan for runner in self.runners if runner.plan.world]
            if plans and self._runs_here:
                folders = [*(plan.agent.folder or "." for plan in plans), "."]
                stack.enter_context(self.calls.opened_here(folders))
            for runner in (today, *others):
                runner.lay_out(stack)
            await self._start_agents()
            if pairing := today.plan.config.pairing:
                pairing.notes = list(_notes(self.runners[0].plan, today.plan))
                for note in pairing.notes:
                    notice(note)
            for runner in (today, *others):
                reuse = self._reused if runner is self.runners[0] else None
                writing = runner.writing(stack, retry_failed=self._retry_failed, reuse=reuse)
                await stack.enter_async_context(writing)
                if self._retry_failed:
                    _clear_failed_follow_ups(runner)
            if way := today.describe_world():
                notice(way)
            costs = [trial.paid_usd or 0 for trial in self.paid_trials()]
            await stack.enter_async_context(
                keeping_account(today.plan.root, self.budget, self.calls, costs)
            )
            with self._advising_to_resume():
                try:
                    yield
                finally:
                    # However the job ends, no version may keep a trial that saw an edit.
                    looks = (runner.require_unedited() for runner in self.runners)
                    problems = await asyncio.gather(*looks, return_exceptions=True)
                for problem in filter(None, problems):
                    raise problem

    async def run_trial(self, version: int, input_id: str, number: int) -> Trial:
        """Start one trial of one version."""
        return await self.runners[version].run_trial(self.inputs[input_id], number)

    def reason_to_stop(self, trial: Trial, has_judge: bool) -> str | None:
        """Say why the budget can't be kept after this trial, if it can't."""
        trials = len(self.runners) * self.trials * len(self.inputs)
        # Python's clients obey a proxy, so a function that sent nothing may well have no model.
        are_functions = all(isinstance(r.plan.agent, FunctionAgent) for r in self.runners)
        has_other_use = has_judge or self._user is not None or len(self.runners) > 1
        return self.calls.reason_to_stop(trial, trials, are_functions and has_other_use)

    def paid_trials(self) -> Iterator[Trial]:
        """Yield every finished trial but those that were reused."""
        for runner in self.runners:
            reused = {tuple(key) for key in runner.plan.config.reused}
            yield from (trial for key, trial in runner.finished.items() if key not in reused)

    def trials_to_run(self) -> int:
        """Count the first trials that are not yet there."""
        count = len(self.runners) * self.trials * len(self.inputs)
        if self._reused:
            count -= sum(1 for _ in reusable_trials(self._reused, self.runners[0].plan))
        kept = ("ok",) if self._retry_failed else ("ok", "failed")
        for run in (Run(runner.plan.root) for runner in self.runners if runner.plan.is_resumed):
            for input_id, stored in run.inputs.items():
                trials = (trial.summed_up(stored.input) for trial in run.trials(input_id))
                count -= sum(trial.status in kept for trial in trials)
        return count

    def why_unfinished(self) -> str | None:
        """Say how many trials were given up, with the commonest cause, if any were."""
        if not self.unfinished:
            return None
        causes = Counter(first_line(trial.error) for _, trial in self.unfinished)
        cause = causes.most_common(1)[0][0]
        ids = [input_id for input_id, t in self.unfinished if first_line(t.error) == cause]
        return (
            f"{counted(len(self.unfinished), 'trial')} could not be finished. "
            f"{listed(list(dict.fromkeys(ids)))}: {cause}"
        )

    async def _start_agents(self) -> None:
        errors: dict[Runner, InputError] = {}

        async def start(runner: Runner) -> None:
            try:
                await runner.start_agent()
            except InputError as error:
                errors[runner] = error

        async with task_group() as group:
            for runner in self.runners:
                group.create_task(start(runner))
        # What fails for today's version too is not the baseline's fault.
        for runner in reversed(self.runners[1:] or self.runners):
            if runner in errors:
                raise errors[runner]
        for error in errors.values():
            raise InputError(f"in the baseline: {error}")

    @contextlib.contextmanager
    def _advising_to_resume(self) -> Iterator[None]:
        """Tell the user how to go on, if the enclosed work is interrupted or can't finish."""
        advice = f"What was finished is saved. Go on with --resume {self.run_id}"
        try:
            yield
        except asyncio.CancelledError:
            notice(advice)
            raise
        except (UnfinishedError, OSError) as error:
            raise UnfinishedError(f"{error} ({advice}.)") from None


def simulated_user(model: str | Model | None, settings: Settings, budget: Budget) -> SimulatedUser:
    """Make the user that `model` plays, or else the judge."""
    from agency_eval.models.selection import select_model
    from agency_eval.models.session import Session

    if isinstance(model, str):
        model = select_model(model, {})
    elif model is None:
        model = settings.judge
        if model is None or isinstance(model, str):
            model = select_model(model, dict(settings.judge_options))
    return SimulatedUser(Session(model, settings, budget, role="Simulated user"))


def _notes(a: Plan, b: Plan) -> Iterator[str]:
    """Yield what the user should know of how a baseline differs from today's version."""
    revision = a.revision
    if revision and not a.asked.setup and (changed := revision.changed_dependencies()):
        yield (
            f"The dependencies may differ between the revisions ({listed(changed, 5)}), and "
            "both sides use today's. To install each side's own, pass --setup."
        )
    if revision and (untracked := revision.untracked()):
        yield f"A lacks the files that git doesn't track: {listed(untracked, 5)}."
    if revision and revision.built and not a.asked.setup:
        built = sorted(map(os.path.relpath, revision.built))
        yield (
            f"A lacks the code that git ignores: {listed(built, 5)}. If the agent uses it, pass "
            "--setup or --harness."
        )
    is_same_agent = replace(a.asked, revision=None) == b.asked
    are_files_same = not (a.world and b.world) or a.world.fingerprint == b.world.fingerprint
    if is_same_agent and are_files_same:
        yield "A and B are the same in every way, so this measures the noise."


def _clear_failed_follow_ups(runner: Runner) -> None:
    """Remove the follow-ups that failed. They are run again only if they are still needed."""
    run = Run(runner.plan.root)
    for input_id, folder in runner.folders.items():
        for number in run.follow_ups(input_id):
            if (input_id, number) not in runner.finished:
                clear_trial(runner.plan.root / layout.INPUTS / folder, number)
