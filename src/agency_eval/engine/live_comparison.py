"""The job of `compare`: measuring each pair of trials when it is ready, and showing progress."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Callable, Sequence

import msgspec

from agency_eval.analysis.decision import headline_so_far
from agency_eval.analysis.measurements import MeasuredInput, Rules
from agency_eval.analysis.regressions import MOST_FOLLOW_UPS
from agency_eval.core.files import write_json
from agency_eval.core.messages import counted, dollars
from agency_eval.core.settings import Settings
from agency_eval.engine.compared_inputs import ComparedInput
from agency_eval.engine.comparison import Comparison
from agency_eval.engine.jobs import Batch, Job
from agency_eval.engine.measuring import observation_of
from agency_eval.engine.policies import ComparePolicy, Policy, Step
from agency_eval.engine.savings import add_savings
from agency_eval.engine.statements import batches_for, statements_of
from agency_eval.engine.versions import Versions
from agency_eval.judges.assignments import assignment_of
from agency_eval.judges.exhibits import warn_of_unseen_attachments
from agency_eval.judges.judge import Judge
from agency_eval.judges.samples import Order
from agency_eval.judges.showing import Shown, name_what_may_be_sent
from agency_eval.models.protocol import Usage
from agency_eval.results.verdicts import CompareEstimate, Spend, SuiteVerdict
from agency_eval.runs import layout
from agency_eval.runs.trial import Trial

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


class LiveComparison(Job[SuiteVerdict]):
    """Compares two versions while they run."""

    advice = ""
    versions: Versions
    on_progress: Callable[[CompareProgress], None] | None = None

    def __init__(
        self, versions: Versions, judge: Judge | None, settings: Settings, rules: Rules, seed: int
    ) -> None:
        self.versions, self.judges = versions, [judge] if judge else []
        self._settings, self._rules, self._seed = settings, rules, seed
        self._comparison: Comparison | None = None
        self._measuring = asyncio.Lock()
        self._progress = CompareProgress(len(versions.inputs))
        self._done: dict[str, MeasuredInput] = {}
        self._has_new_results, self._next_findings_at = False, 0.0

    @property
    def has_result(self) -> bool:
        return bool(self._comparison and self._comparison.inputs)

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self.versions.opened():
            a, b = self.versions.runners
            self._comparison = Comparison((a.run, b.run), self._settings, self._rules)
            self._experiment = self._comparison.experiment(self.versions.inputs.values())
            self._experiment.watches_passed = self._rules.stop_early
            self._policy = self._make_policy(await self.versions.places.capacity())
            if self.judges:
                name_what_may_be_sent(self._settings.show)
                warn_of_unseen_attachments(
                    self.versions.inputs.values(), self.judges[0].session.abilities
                )
            catching_up = asyncio.create_task(self._keep_findings_fresh())
            try:
                yield
            finally:
                catching_up.cancel()
                self._store_what_was_left_out()

    def policies(self) -> list[Policy]:
        return [self._policy]

    async def measure(self, step: Step) -> Sequence[Batch]:
        batches: list[Batch] = []
        for input_id in step.inputs:
            async with self._measuring:
                if step.is_follow_up:
                    trials = await asyncio.to_thread(self._measure_follow_up, input_id, step)
                else:
                    entry = await asyncio.to_thread(self._measure_first_trials, input_id)
                    trials = entry.trials()
                    batches.append(self._pairs_to_judge(entry, step.turn))
            if statements := statements_of(self.versions.inputs[input_id], trials):
                batches += batches_for(self.judges[0], statements)
        return batches

    def finish(self, step: Step, is_answered: bool) -> Sequence[MeasuredInput]:
        assert self._comparison
        measured = [self._comparison.measured(input_id) for input_id in step.inputs]
        self._done |= {item.input_id: item for item in measured}
        self._progress.done, self._has_new_results = len(self._done), True
        self._report()
        return measured

    def see_end(self, trial: Trial) -> None:
        self._progress.trials += trial.status != "missing"
        self._report()

    async def estimate(self) -> CompareEstimate:
        versions = self.versions
        for judge in self.judges:
            self._estimate_calls(judge)
        usage = self.judges[0].session.usage if self.judges else Usage()
        return CompareEstimate(
            **msgspec.structs.asdict(usage),
            trials=versions.trials_to_run(),
            extra_trials_for_a_split=2 * MOST_FOLLOW_UPS,
        )

    def conclude(self) -> SuiteVerdict:
        comparison, left_out = self._comparison, set(self._policy.left_out)
        assert comparison
        planned = [input_id for input_id in self.versions.inputs if input_id not in left_out]
        for input_id in planned:
            if input_id not in comparison.inputs:
                self._measure_first_trials(input_id)
        comparison.inputs = {input_id: comparison.inputs[input_id] for input_id in planned}
        verdict = comparison.conclude(self, stopped_early=False, inputs_not_run=len(left_out))
        why = self.stopped or verdict.stopped
        if verdict.gate is None or verdict.gate.could_not_tell:  # Or it has allowed for them.
            why = why or self.versions.why_unfinished()
        if why:
            verdict.stopped = f"{why.removesuffix('.')}. (Pass --resume {self.versions.run_id}.)"
        verdict.spend = self._spend(len(planned))
        return verdict

    def _make_policy(self, places: int) -> ComparePolicy:
        suite = self.versions.inputs.values()
        observations: dict[str, list[str]] = {}
        for item in suite:
            observations.setdefault(observation_of(item), []).append(item.id)
        return ComparePolicy(
            map(tuple, observations.values()),
            self._rules,
            self._experiment,
            trials=self.versions.trials,
            seed=self._seed,
            has_goals=any(item.goal for item in suite),
            critical={item.id for item in suite if any(check.critical for check in item.checks)},
            places=places,
        )

    def _measure_first_trials(self, input_id: str) -> ComparedInput:
        assert self._comparison
        item = self.versions.inputs[input_id]
        for runner in self.versions.runners:
            runner.run.reopen(item, runner.folders[input_id])
        entry = self._comparison.measure(input_id, item)
        if input_id in self._policy.after_stop:
            entry.leave_out_of_findings()
        return entry

    def _measure_follow_up(self, input_id: str, step: Step) -> Sequence[Trial]:
        assert self._comparison
        (number,) = step.trials
        entry = self._comparison.inputs[input_id]
        return entry.measure_follow_up(self._comparison.runs, number, self._settings.show)

    def _pairs_to_judge(self, entry: ComparedInput, turn: int) -> Batch:
        for pair in entry.paired.pairs:
            pair.judge, pair.orders = self.judges[0], self._orders(turn + pair.b.number)
        return entry.paired.pairs

    def _orders(self, turn: int) -> list[Order]:
        return self.judges[0].orders(turn, 2 if self._rules.stop_early else None)

    def _estimate_calls(self, judge: Judge) -> None:
        numbers = range(self.versions.trials)
        for item, number in itertools.product(self.versions.inputs.values(), numbers):
            a, b = (Shown(f"{side} {item.id} {number} {_TYPICAL_RESPONSE}") for side in "AB")
            assignment = assignment_of(item, item.goal or "")
            if item.goal:
                judge.estimate(judge.preference(assignment, a, b, self._orders(0)))
            for check, side in itertools.product(item.checks, (a, b)):
                if check.meets:
                    judge.estimate(judge.truth(assignment, side, check.meets))

    def _store_what_was_left_out(self) -> None:
        """Note in both runs which inputs came after an early stop."""
        left_out, after_stop = self._policy.left_out, sorted(self._policy.after_stop)
        if not (left_out or after_stop):
            return
        for plan in (runner.plan for runner in self.versions.runners):
            assert plan.config.pairing
            plan.config.pairing.left_out, plan.config.pairing.after_stop = left_out, after_stop
            write_json(plan.root / layout.CONFIG, plan.config)

    def _spend(self, inputs: int) -> Spend:
        versions = self.versions
        paid = list(versions.paid_trials())
        finished = [number for runner in versions.runners for _, number in runner.finished]
        costs = [trial.paid_usd for trial in paid if trial.paid_usd is not None]
        users = [trial.user.cost_usd or 0 for trial in paid if trial.user]
        spend = Spend(
            trials=len(paid),
            extra_trials=sum(number > versions.trials for number in finished),
            reused_trials=len(finished) - len(paid),
            fixed_trials=2 * max(finished, default=0) * inputs,
            agent_cost_usd=sum(costs) if costs else None,
            user_cost_usd=sum(users) if users else None,
        )
        if self._comparison and versions.calls.shares:
            add_savings(spend, paid, self._comparison.inputs.values())
        return spend

    async def _keep_findings_fresh(self) -> None:
        """Report what was spent, and inputs that ended too soon after the last findings."""
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_FINDINGS)
            has_spent = self.versions.budget.spent != self._progress.cost_usd
            if self._has_new_results or has_spent:
                self._report()

    def _report(self) -> None:
        if not (self.on_progress or self.bar):
            return
        progress = self._progress
        progress.cost_usd = self.versions.budget.spent
        if self._has_new_results and time.monotonic() >= self._next_findings_at:
            self._update_findings()
        if self.on_progress:
            self.on_progress(progress)
        if self.bar:
            self.bar(progress.done, progress.total, str(progress))

    def _update_findings(self) -> None:
        started, self._has_new_results = time.monotonic(), False
        # These are looks along the way, which only the test of --stop-early allows for.
        experiment = msgspec.structs.replace(
            self._experiment, looks="until stopped", watches_passed=True
        )
        done = list(self._done.values())
        self._progress.findings = headline_so_far(done, self._rules, experiment)
        took = time.monotonic() - started
        self._next_findings_at = started + max(_SECONDS_BETWEEN_FINDINGS, 10 * took)
