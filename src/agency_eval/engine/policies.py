"""What to do next. A policy is pure: it sees only measurements, so a replay can drive it."""

import bisect
import random
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Protocol

import msgspec

from agency_eval.analysis.follow_ups import OpenQuestions
from agency_eval.analysis.measurements import PASSED, PREFERENCE, Experiment, MeasuredInput, Rules
from agency_eval.analysis.stopping import StopRule, level_to_beat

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


class ComparePolicy:
    """The policy of `compare`. It goes in stages, each of which ends before the next begins.

    First come the first trials of A and B, in a random order. After an early stop, the inputs with
    a critical check are still run. Then each round gives every suspect one follow-up.

    Args:
        observations: The inputs' ids, with duplicates together.
        trials: How many first trials each input gets.
        has_goals: Whether there is a preference to watch.
        critical: The inputs that have a critical check.
        places: How many trials can run at a time.
    """

    def __init__(
        self,
        observations: Iterable[tuple[str, ...]],
        rules: Rules,
        experiment: Experiment,
        *,
        trials: int = 1,
        seed: int = 0,
        has_goals: bool = False,
        critical: Collection[str] = (),
        places: int = 1,
    ) -> None:
        self._rules, self._experiment = rules, experiment
        self._has_goals, self._critical, self._places = has_goals, critical, places
        order = list(observations)
        random.Random(seed).shuffle(order)
        numbers = tuple(range(1, trials + 1))
        steps = [Step(turn, inputs, numbers, BOTH_SIDES) for turn, inputs in enumerate(order)]
        self.measured: dict[str, MeasuredInput] = {}
        self.left_out: list[str] = []
        self.after_stop: set[str] = set()
        """These two are the inputs past an early stop: those not run, and those run anyway."""
        self._stages = self._stages_for(steps)
        self._stage: Policy = next(self._stages)
        self._under_way = 0

    def next_step(self) -> Step | None:
        while (step := self._stage.next_step()) is None:
            if self._under_way or (stage := next(self._stages, None)) is None:
                return None
            self._stage = stage
        self._under_way += 1
        return step

    def record(self, step: Step, measured: Sequence[MeasuredInput]) -> None:
        self._under_way -= 1
        self.measured |= {item.input_id: item for item in measured}
        self._stage.record(step, measured)

    def _stages_for(self, steps: list[Step]) -> Iterator[Policy]:
        if self._rules.stop_early:
            first = UntilKnown(steps, self._stop_rule(), max(SPECULATIVE_STEPS, self._places))
            yield first
            yield InOrder(self._steps_after_stop(first.left_out))
            looks = "until stopped" if first.left_out else "until the end"
            self._experiment = msgspec.structs.replace(self._experiment, looks=looks)
        else:
            yield InOrder(steps)
        yield from self._rounds_of_follow_ups()

    def _stop_rule(self) -> StopRule:
        rules, experiment = self._rules, self._experiment
        names = [PASSED, PREFERENCE] if self._has_goals else [PASSED]
        return StopRule(names, lambda seen: level_to_beat(seen, rules, experiment), rules)

    def _steps_after_stop(self, needless: Sequence[Step]) -> list[Step]:
        steps = []
        for step in needless:
            critical = tuple(input_id for input_id in step.inputs if input_id in self._critical)
            self.after_stop.update(critical)
            self.left_out += (input_id for input_id in step.inputs if input_id not in critical)
            if critical:
                steps.append(msgspec.structs.replace(step, inputs=critical))
        return steps

    def _rounds_of_follow_ups(self) -> Iterator[Policy]:
        inputs = [self.measured[input_id] for input_id in sorted(self.measured)]
        questions = OpenQuestions(inputs, self._rules, self._experiment)
        tried: set[tuple[str, int]] = set()
        while True:
            wanted = (
                (item.input_id, item.next_trial()) for item in questions.inputs_to_follow_up()
            )
            # One that was tried and is still wanted could not be finished.
            untried = [trial for trial in wanted if trial not in tried]
            if not untried:
                return
            tried.update(untried)
            yield InOrder(
                Step(turn, (input_id,), (number,), BOTH_SIDES, is_follow_up=True)
                for turn, (input_id, number) in enumerate(untried)
            )
            for input_id, _ in untried:
                questions.see(self.measured[input_id])


def _lacks_a_trial(item: MeasuredInput) -> bool:
    return any(trial.status == "missing" for trial in (*item.a, *item.b))
