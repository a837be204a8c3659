"""The two runs of `compare`: what each side is, and making or reopening them together."""

import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from typing import Any

import msgspec

from agency_eval.agents.kinds import NAMING_OPTIONS
from agency_eval.agents.simulated_user import SimulatedUser
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_json, write_json
from agency_eval.core.messages import listed, notice
from agency_eval.core.sync import task_group
from agency_eval.runs import layout
from agency_eval.runs.layout import Config, Pairing
from agency_eval.runs.plan import Invocation, Plan, new_plan, new_run_id, resumed_plan
from agency_eval.runs.reading import Run, find_run
from agency_eval.runs.reusing import require_same_version, reusable_trials
from agency_eval.runs.runner import Runner
from agency_eval.runs.writing import TrialKey, clear_trial, ending_of
from agency_eval.suites.inputs import Input


class Baseline(msgspec.Struct, kw_only=True):
    """How A differs from B, and where its first trials come from."""

    revision: str | None = None
    agent: str | None = None
    params: dict[str, Any] = {}
    reuse: str | None = None

    def applied_to(self, asked: Invocation) -> Invocation:
        """Turn B's options into A's."""
        kind = next(name for name in NAMING_OPTIONS if getattr(asked, name) is not None)
        changes = {kind: self.agent or getattr(asked, kind), "params": asked.params | self.params}
        return msgspec.structs.replace(asked, revision=self.revision, **changes)


def stored_pairing(runs_dir: StrPath, run_id: str | None) -> Pairing:
    """Read what a comparison stored of itself, in order to resume it."""
    if run_id is None:
        raise InputError("--resume needs the comparison's id, as in --resume ID.")
    path = os.path.join(runs_dir, f"{run_id}-b", layout.CONFIG)
    pairing = read_json(path, Config, "a run's config").pairing if os.path.isfile(path) else None
    if pairing is None:
        raise InputError(
            f"{runs_dir}: has no comparison {run_id!r} to resume. Give its id without -a or -b, "
            "or drop --resume."
        )
    return pairing


def plan_sides(
    asked: Invocation, baseline: Baseline, runs_dir: StrPath, run_id: str | None, *, resume: bool
) -> tuple[Plan, Plan]:
    """Plan A and B. Nothing is made yet."""
    run_id = run_id or new_run_id()
    b = (resumed_plan if resume else new_plan)(asked, runs_dir, f"{run_id}-b")
    for_a = baseline.applied_to(b.asked)
    # A kill may have come between the making of the two.
    if resume and os.path.exists(os.path.join(runs_dir, f"{run_id}-a")):
        # Without the revision's name, A keeps the commit that it stored.
        a = resumed_plan(msgspec.structs.replace(for_a, revision=None), runs_dir, f"{run_id}-a")
    else:
        a = new_plan(for_a, runs_dir, f"{run_id}-a")
    return a, b


class Sides:
    """The runners of A and B."""

    def __init__(
        self,
        plans: tuple[Plan, Plan],
        pairing: Pairing,
        parallel: int | None,
        cluster: str | None,
        user: SimulatedUser | None,
        *,
        retry_failed: bool,
    ) -> None:
        self.a, self.b = (Runner(plan, parallel, cluster, user) for plan in plans)
        self.run_id, self.inputs = pairing.id, plans[1].config.inputs
        self.trials = plans[1].config.trials or 1
        self._pairing, self._earlier, self._retry_failed = pairing, None, retry_failed
        for plan in plans:
            plan.config.pairing = pairing
        if (reuse := pairing.baseline.get("reuse")) and not plans[0].is_resumed:
            self._earlier = Run(find_run(reuse, plans[0].root.parent))
            require_same_version(self._earlier, plans[0])

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Get both agents ready, and only then make or reopen their runs."""
        async with contextlib.AsyncExitStack() as stack:
            for runner in (self.b, self.a):
                runner.take_snapshot(stack)
            self.a.checked_in = self.b.snapshot  # The suite is today's, and so is what it runs.
            await self._start_agents()
            self._pairing.left_out = []
            self._pairing.notes = list(self._notes())
            for note in self._pairing.notes:
                notice(note)
            for runner, reuse in ((self.b, None), (self.a, self._earlier)):
                writing = runner.writing(stack, retry_failed=self._retry_failed, reuse=reuse)
                await stack.enter_async_context(writing)
                if self._retry_failed:
                    _clear_failed_extra_trials(runner)
            yield

    def leave_out(self, inputs: list[Input]) -> None:
        """Note in both runs that stopping early made these inputs unnecessary."""
        self._pairing.left_out = [item.id for item in inputs]
        for runner in (self.a, self.b):
            write_json(runner.plan.root / layout.CONFIG, runner.plan.config)

    def reused(self) -> set[TrialKey]:
        """Return the trials that A took from an earlier run."""
        return {(input_id, number) for input_id, number in self.a.plan.config.reused}

    def trials_to_run(self) -> int:
        """Count the first trials that are not yet there."""
        count = 2 * self.trials * len(self.inputs)
        if self._earlier:
            count -= sum(1 for _ in reusable_trials(self._earlier, self.a.plan))
        for run in (Run(side.plan.root) for side in (self.a, self.b) if side.plan.is_resumed):
            trials = ((t, s.input) for i, s in run.inputs.items() for t in run.trials(i))
            count -= sum(
                trial.status != "missing"
                and not (self._retry_failed and ending_of(trial, item).has_failed)
                for trial, item in trials
            )
        return count

    async def _start_agents(self) -> None:
        errors: dict[str, InputError] = {}

        async def start(letter: str, runner: Runner) -> None:
            try:
                await runner.start_agent()
            except InputError as error:
                errors[letter] = error

        async with task_group() as group:
            group.create_task(start("A", self.a))
            group.create_task(start("B", self.b))
        if "B" in errors:
            raise errors["B"]
        if "A" in errors:
            raise InputError(f"in the baseline: {errors['A']}")

    def _notes(self) -> Iterator[str]:
        a, b, revision = self.a.plan, self.b.plan, self.a.plan.revision
        if revision and (changed := revision.changed_dependencies()):
            yield (
                f"The dependencies may differ between the revisions ({listed(changed, 5)}), and "
                "both sides use today's."
            )
        if revision and revision.untracked:
            yield f"A lacks the files that git doesn't track: {listed(revision.untracked, 5)}."
        is_same_agent = msgspec.structs.replace(a.asked, revision=None) == b.asked
        if is_same_agent and not (revision and revision.differences):
            yield "A and B are the same in every way, so this measures the noise."


def _clear_failed_extra_trials(runner: Runner) -> None:
    """Remove the failed trials that confirmed an input. They are run again only if still needed."""
    run = Run(runner.plan.root)
    for input_id, folder in runner.folders.items():
        for number in run.extra_trials(input_id):
            if (input_id, number) not in runner.endings:
                clear_trial(runner.plan.root / layout.INPUTS / folder, number)
