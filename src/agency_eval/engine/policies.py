"""What to do next. A policy is pure: it sees only measurements, so a replay can drive it."""

import bisect
import random
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Protocol

import msgspec

from agency_eval.analysis.decision import preference_level
from agency_eval.analysis.measurements import PASSED, PREFERENCE, MeasuredInput, Rules
from agency_eval.analysis.regressions import needs_another_trial
from agency_eval.analysis.stopping import StopRule

BOTH_SIDES = (0, 1)
# Under a stop rule, how many steps may be under way that may turn out not to be needed.
SPECULATIVE_STEPS = 8


class Step(msgspec.Struct, frozen=True, gc=False):
    """A piece of a job: some trials to run, and whatever the judge is then to be asked of them."""

    turn: int
    """Its place in the policy's order."""
    inputs: tuple[str, ...] = ()
    trials: tuple[int, ...] = ()
    versions: tuple[int, ...] = ()
    """Each of these runs each of those trials of each input. Stored runs need none."""
    is_follow_up: bool = False


class Policy(Protocol):
    def next_step(self) -> Step | None:
        """Return a step to start. None means that there is none until another has ended."""

    def record(self, step: Step, measured: Sequence[MeasuredInput]) -> None:
        """Take in a step that has ended, with all that is now known of its inputs."""


class InOrder:
    """Takes every step in turn."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps = iter(steps)

    def next_step(self) -> Step | None:
        return next(self._steps, None)

    def record(self, step: Step, measured: Sequence[MeasuredInput]) -> None:
        pass


class UntilKnown:
    """Takes steps in turn, each of one observation, until a stop rule is met.

    Results reach the rule in the steps' order, as the order in which they arrive may depend on who
    wins. So which steps are taken follows from the results alone, and all that are taken count.

    Args:
        ahead: How many steps may always be under way.
    """

    def __init__(self, steps: Sequence[Step], rule: StopRule, ahead: int) -> None:
        self._steps, self._rule, self._ahead = steps, rule, ahead
        self._started = self._counted = 0
        self._arrived: dict[int, Sequence[MeasuredInput]] = {}
        self._is_met = self._has_gaps = False
        self._allowed = self._steps_to_allow()

    @property
    def left_out(self) -> Sequence[Step]:
        """The steps that are not needed, once that is known."""
        is_over = self._is_met and self._counted == self._allowed
        return self._steps[self._counted :] if is_over else ()

    def next_step(self) -> Step | None:
        if self._started == self._allowed:
            return None
        self._started += 1
        return self._steps[self._started - 1]

    def record(self, step: Step, measured: Sequence[MeasuredInput]) -> None:
        self._arrived[step.turn] = measured
        while self._counted in self._arrived:
            observation = self._arrived.pop(self._counted)
            self._counted += 1
            self._rule.see(observation)
            # A gap weighs more among fewer inputs, so a stop could leave the gate unable to tell.
            self._has_gaps |= bool(step.trials) and any(map(_lacks_a_trial, observation))
            self._is_met = not self._has_gaps and self._rule.is_met()
            if not self._is_met:
                self._allowed = max(self._allowed, self._steps_to_allow())

    def _steps_to_allow(self) -> int:
        """Count the steps so far, and those that are needed whatever they show."""
        left = len(self._steps) - self._counted
        if self._has_gaps or left <= self._ahead:
            return len(self._steps)
        could_be_met = self._rule.could_be_met_within
        return self._counted + bisect.bisect_left(range(left), True, self._ahead, key=could_be_met)


class FollowUps:
    """Tries both sides again on each suspect, until it is a regression or is cleared."""

    def __init__(self, inputs: Sequence[MeasuredInput], enough: int) -> None:
        self._enough = enough
        self._waiting = deque(item for item in inputs if needs_another_trial(item, enough))
        self._turns = 0

    def next_step(self) -> Step | None:
        if not self._waiting:
            return None
        item = self._waiting.popleft()
        self._turns += 1
        return Step(self._turns, (item.input_id,), (item.next_trial(),), BOTH_SIDES, True)

    def record(self, step: Step, measured: Sequence[MeasuredInput]) -> None:
        (item,) = measured
        was_finished = item.next_trial() not in step.trials
        if was_finished and needs_another_trial(item, self._enough):
            self._waiting.append(item)


class ComparePolicy:
    """The policy of `compare`: the first trials of A and B in a random order, then follow-ups.

    Args:
        observations: The inputs' ids, with duplicates together.
        trials: How many first trials each input gets.
        has_goals: Whether there is a preference to watch.
        places: How many trials can run at a time.
    """

    def __init__(
        self,
        observations: Iterable[tuple[str, ...]],
        rules: Rules,
        enough: int,
        *,
        trials: int = 1,
        seed: int = 0,
        has_goals: bool = False,
        places: int = 1,
    ) -> None:
        self._enough = enough
        order = list(observations)
        random.Random(seed).shuffle(order)
        numbers = tuple(range(1, trials + 1))
        steps = [Step(turn, inputs, numbers, BOTH_SIDES) for turn, inputs in enumerate(order)]
        self._first: InOrder | UntilKnown = InOrder(steps)
        if rules.looks != "once":
            names = [PASSED, PREFERENCE] if has_goals else [PASSED]
            rule = StopRule(names, lambda seen: preference_level(seen, rules), rules)
            self._first = UntilKnown(steps, rule, max(SPECULATIVE_STEPS, places))
        self._follow_ups: FollowUps | None = None
        self._under_way = 0
        self.measured: dict[str, MeasuredInput] = {}

    @property
    def left_out(self) -> list[str]:
        """The inputs that stopping early made unnecessary."""
        steps = self._first.left_out if isinstance(self._first, UntilKnown) else ()
        return [input_id for step in steps for input_id in step.inputs]

    def next_step(self) -> Step | None:
        if self._follow_ups is None:
            if step := self._first.next_step():
                self._under_way += 1
            if self._under_way:
                return step
            inputs = [self.measured[input_id] for input_id in sorted(self.measured)]
            self._follow_ups = FollowUps(inputs, self._enough)
        return self._follow_ups.next_step()

    def record(self, step: Step, measured: Sequence[MeasuredInput]) -> None:
        self.measured |= {item.input_id: item for item in measured}
        if self._follow_ups is None:
            self._under_way -= 1
            self._first.record(step, measured)
        else:
            self._follow_ups.record(step, measured)


def _lacks_a_trial(item: MeasuredInput) -> bool:
    return any(trial.status == "missing" for trial in (*item.a, *item.b))
