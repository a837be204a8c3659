"""The job of `compare`: running both sides, and measuring each pair of trials when it is ready."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable, Sequence

import msgspec

from agency_eval.agents.simulated_user import SimulatedUser
from agency_eval.analysis.decision import analyse, preference_level
from agency_eval.analysis.findings import mean_change
from agency_eval.analysis.measurements import PASSED, PREFERENCE, MeasuredInput, Rules
from agency_eval.analysis.regressions import needs_another_trial, trials_to_confirm
from agency_eval.analysis.watching import Watch
from agency_eval.api.comparison import ComparedInput, Comparison
from agency_eval.api.driver import SPECULATIVE_BATCHES, Batch, ask_now
from agency_eval.api.measuring import SeenTrial
from agency_eval.api.sides import Sides
from agency_eval.api.statements import batches_for
from agency_eval.core.messages import counted, dollars
from agency_eval.core.settings import Settings
from agency_eval.core.sync import task_group
from agency_eval.judges.assignments import assignment_of
from agency_eval.judges.judge import Judge
from agency_eval.judges.samples import Order
from agency_eval.judges.showing import Shown, name_what_may_be_sent
from agency_eval.models.budget import Budget
from agency_eval.models.protocol import StopError, Usage
from agency_eval.results.verdicts import CompareEstimate, Spend, SuiteVerdict
from agency_eval.runs.places import Places
from agency_eval.runs.runner import Runner, advising_to_resume
from agency_eval.suites.inputs import Input, digest

# Findings so far are worked out at most once a second, and for at most a tenth of the time.
_SECONDS_BETWEEN_FINDINGS = 1
_TYPICAL_RESPONSE = "word " * 100


class CompareProgress(msgspec.Struct):
    """How far a comparison has come. `done` and `total` count inputs."""

    total: int
    done: int = 0
    trials: int = 0
    cost_usd: float = 0
    findings: str = ""
    """The decision's line, on the inputs that are done."""

    def __str__(self) -> str:
        spend = f"inputs, {counted(self.trials, 'trial')}, {dollars(self.cost_usd)}"
        return f"{spend}. So far: {self.findings}" if self.findings else spend


class LiveComparison(Comparison):
    """Runs each input on both sides, tries again where they split, and has the judge see it."""

    advice = ""
    on_update: Callable[[CompareProgress], None] | None = None

    def __init__(
        self,
        sides: Sides,
        judge: Judge | None,
        user: SimulatedUser | None,
        budget: Budget,
        settings: Settings,
        rules: Rules,
    ) -> None:
        super().__init__(settings, rules)
        self.sides, self._user, self._budget = sides, user, budget
        self.judges = [judge] if judge else []
        self.batches: list[Batch] = []
        rules.watches_passed = rules.looks != "once"
        self._enough = trials_to_confirm([len(item.checks) for item in sides.inputs], rules.alpha)
        self._places = Places(sides.b.executor.capacity)
        self._progress, self._next_findings_at = CompareProgress(len(sides.inputs)), 0.0
        self._done: list[MeasuredInput] = []
        self._inputs_in_findings = 0
        self._has_gaps = False
        self._stopped: str | None = None
        self._measuring = asyncio.Lock()
        concurrency = judge.session.concurrency if judge else 1
        self._backlog, self._asking = 2 * concurrency, asyncio.Semaphore(2 * concurrency)
        names = [PASSED, *[PREFERENCE] * any(item.goal for item in sides.inputs)]
        self._watch = Watch(names, lambda: preference_level(self._done, rules), rules)

    @property
    def has_result(self) -> bool:
        return bool(self.inputs)

    async def work(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            if self._user:
                await stack.enter_async_context(self._user.session)
            await stack.enter_async_context(self.sides.opened())
            self.use((self.sides.a.run, self.sides.b.run))
            if self.judges:
                name_what_may_be_sent(self.settings.show)
            with advising_to_resume(self.sides.run_id):
                try:
                    async with task_group() as group:
                        catching_up = group.create_task(self._keep_findings_fresh())
                        await self._compare_all()
                        catching_up.cancel()
                except asyncio.CancelledError:
                    self._stopped = "interrupted"
                    raise

    async def estimate(self) -> CompareEstimate:
        sides = self.sides
        for judge in self.judges:
            for item, number in ((i, n) for i in sides.inputs for n in range(sides.trials)):
                a, b = (Shown(f"{side} {item.id} {number} {_TYPICAL_RESPONSE}") for side in "AB")
                assignment = assignment_of(item, item.goal or "")
                if item.goal:
                    judge.estimate(judge.preference(assignment, a, b, self._orders(0)))
                for text, side in ((c.meets, s) for c in item.checks if c.meets for s in (a, b)):
                    judge.estimate(judge.truth(assignment, side, text))
        usage = self.judges[0].session.usage if self.judges else Usage()
        return CompareEstimate(
            **msgspec.structs.asdict(usage),
            trials=sides.trials_to_run(),
            extra_trials_for_a_split=2 * max(0, self._enough - sides.trials),
        )

    def conclude(self) -> SuiteVerdict:
        done = self.inputs
        planned = (item for item in self.sides.inputs if item.id in done or not self.stopped_early)
        self.inputs = {item.id: done.get(item.id) or self._measure(item) for item in planned}
        verdict = super().conclude()
        unfinished = [*self.sides.a.unfinished, *self.sides.b.unfinished]
        stopped = self._stopped or verdict.stopped or next(iter(unfinished), None)
        if stopped:
            verdict.stopped = f"{stopped.removesuffix('.')}. (Pass --resume {self.sides.run_id}.)"
        verdict.spend = self._spend()
        return verdict

    async def _compare_all(self) -> None:
        groups: dict[str, list[Input]] = {}
        for item in self.sides.inputs:  # Duplicates are one observation, and so go together.
            groups.setdefault(digest(item.script, item.goal, item.files_digest), []).append(item)
        queue = list(groups.values())
        random.Random(self.seed).shuffle(queue)
        under_way: set[asyncio.Task[None]] = set()
        async with task_group() as group:
            for turn, inputs in enumerate(queue):
                while under_way and not await self._has_room(len(under_way)):
                    await asyncio.wait(under_way, timeout=1, return_when=asyncio.FIRST_COMPLETED)
                    under_way = {task for task in under_way if not task.done()}
                if self._is_stopped():
                    return
                # Only with nothing under way, so that every trial that was paid for counts.
                if not under_way and self._knows_the_answer():
                    self.stopped_early = True
                    self.sides.leave_out([item for rest in queue[turn:] for item in rest])
                    return
                under_way.add(group.create_task(self._compare(inputs, turn)))

    async def _has_room(self, under_way: int) -> bool:
        capacity = await self._places.capacity()
        if self.rules.looks != "once":
            may_be_unneeded = under_way >= max(SPECULATIVE_BATCHES, capacity)
            if self._knows_the_answer() or (
                may_be_unneeded and self._watch.could_be_met_within(under_way)
            ):
                return False
        # The agents stay only a little ahead of the judge, so that a budget is spent on both.
        return under_way < capacity + self._backlog

    def _knows_the_answer(self) -> bool:
        return self.rules.looks != "once" and not self._has_gaps and self._watch.is_met()

    def _is_stopped(self) -> bool:
        return bool(self._stopped) or any(judge.session.stopped for judge in self.judges)

    async def _compare(self, inputs: Sequence[Input], turn: int) -> None:
        compared = []
        for item in inputs:
            await self._run(item, range(1, self.sides.trials + 1), turn)
            async with self._measuring:
                entry = self.inputs[item.id] = await asyncio.to_thread(self._measure, item)
            await self._verify([*entry.paired.a, *entry.paired.b])
            for pair in entry.paired.pairs if self.judges else ():
                pair.judge, pair.orders = self.judges[0], self._orders(turn + pair.b.measured.trial)
            async with task_group() as group:
                group.create_task(self._ask([entry.paired.pairs]))
                group.create_task(self._confirm(item, entry, turn))
            compared.append(self.measured(entry))
        for name in (PASSED, PREFERENCE):
            if (change := mean_change(compared, name)) is not None:
                self._watch.see(name, change)
        self._done += compared
        self._report()

    async def _confirm(self, item: Input, entry: ComparedInput, turn: int) -> None:
        """Try both sides again while A passes and B fails, until that can't be chance."""
        while needs_another_trial(self.measured(entry), self._enough):
            number = self.sides.trials + len(entry.extra) + 1
            if not await self._run(item, [number], turn):
                return
            async with self._measuring:
                pair = await asyncio.to_thread(self.measure_extra, item, number, is_trusted=True)
            entry.extra.append(pair)
            await self._verify(pair)

    async def _run(self, item: Input, numbers: Sequence[int], turn: int) -> bool:
        """Run these trials on both sides, and say whether all were finished."""
        runners = (self.sides.a, self.sides.b)
        async with task_group() as group:
            tasks = [
                group.create_task(self._run_trial(runner, item, number))
                for number in numbers
                # Neither side is always first, as the second may find a cache warm.
                for runner in (runners if (turn + number) % 2 else runners[::-1])
            ]
        if not (is_whole := all(task.result() for task in tasks)):
            self._has_gaps = True
        return is_whole

    async def _run_trial(self, runner: Runner, item: Input, number: int) -> bool:
        is_new = (item.id, number) not in runner.endings
        await self._places.take()
        try:
            if is_new and self._is_stopped():
                return False
            hold, ending = await self._budget.reserve_trial() if is_new else 0, None
            try:
                ending = await runner.run_trial(item, number)
            finally:
                if is_new:
                    self._budget.settle_trial(hold, (ending and ending.cost_usd) or 0)
        except StopError as error:
            self._stopped = self._stopped or str(error)
            return False
        finally:
            self._places.release()
        self._progress.trials += ending is not None
        self._report()
        return ending is not None

    def _measure(self, item: Input) -> ComparedInput:
        for runner in (self.sides.a, self.sides.b):
            runner.run.reopen(item, runner.folders[item.id])
        return self.measure(item.id, item, with_extra=False)

    async def _verify(self, trials: Sequence[SeenTrial]) -> None:
        if statements := [statement for trial in trials for statement in trial.statements]:
            await self._ask(batches_for(self.judges[0], statements))

    async def _ask(self, batches: Sequence[Batch]) -> None:
        async def ask(batch: Batch) -> None:
            async with self._asking:
                await ask_now(self, batch)

        self.batches += batches
        async with task_group() as group:
            for batch in batches:
                group.create_task(ask(batch))

    def _orders(self, turn: int) -> list[Order]:
        return self.judges[0].orders(turn, None if self.rules.looks == "once" else 2)

    def _spend(self) -> Spend:
        endings = [
            (key, end) for side in (self.sides.a, self.sides.b) for key, end in side.endings.items()
        ]
        reused = self.sides.reused()
        new = [end for key, end in self.sides.a.endings.items() if key not in reused]
        new += self.sides.b.endings.values()
        costs = [end.cost_usd for end in new if end.cost_usd is not None]
        users = [end.user.cost_usd or 0 for end in new if end.user]
        return Spend(
            trials=len(new),
            extra_trials=sum(number > self.sides.trials for (_, number), _ in endings),
            reused_trials=len(endings) - len(new),
            fixed_trials=2 * max(self._enough, self.sides.trials) * len(self.inputs),
            agent_cost_usd=sum(costs) if costs else None,
            user_cost_usd=sum(users) if users else None,
        )

    async def _keep_findings_fresh(self) -> None:
        """Report the inputs that ended too soon after the last findings, if no more end."""
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_FINDINGS)
            if len(self._done) > self._inputs_in_findings:
                self._report()

    def _report(self) -> None:
        if not (self.on_update or self.bar):
            return
        progress, started = self._progress, time.monotonic()
        progress.done, progress.cost_usd = len(self._done), self._budget.spent
        if progress.done > self._inputs_in_findings and started >= self._next_findings_at:
            self._inputs_in_findings = progress.done
            # These are looks along the way, which only the test of --stop-early allows for.
            rules = msgspec.structs.replace(
                self.rules, fail_if=None, looks="until stopped", watches_passed=True
            )
            progress.findings = analyse(self._done, rules).decision.text
            took = time.monotonic() - started
            self._next_findings_at = started + max(_SECONDS_BETWEEN_FINDINGS, 10 * took)
        if self.on_update:
            self.on_update(progress)
        if self.bar:
            self.bar(progress.done, progress.total, str(progress))
