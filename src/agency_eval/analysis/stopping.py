"""The rule of `--stop-early`: stop once a side is better, or it is known whether B is as good."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from agency_eval.analysis import sequential
from agency_eval.analysis.findings import Findings
from agency_eval.analysis.means import mean_change
from agency_eval.analysis.measurements import Experiment, MeasuredInput, Rules
from agency_eval.analysis.regressions import find_harm, weigh_inputs


class StopRule:
    """Follows some measures, one observation at a time.

    Args:
        names: The measures, each of which is a share.
        level: Gives the p-value that a finding must beat, from the inputs so far. It may be slow.
        rules: The gate, whose tolerance says what is as good.
    """

    def __init__(
        self,
        names: Iterable[str],
        level: Callable[[Sequence[MeasuredInput]], float],
        rules: Rules,
    ) -> None:
        self._level, self._rules = level, rules
        self._changes = {name: Counter[float]() for name in names}
        self._seen: list[MeasuredInput] = []

    def see(self, observation: Sequence[MeasuredInput]) -> None:
        """Take in one more observation."""
        self._seen += observation
        for name, changes in self._changes.items():
            change = mean_change(observation, name)
            if change is not None:
                changes[change] += 1

    def is_met(self) -> bool:
        if self._rules.tolerance is not None:
            return self._settles_tolerance(self._rules.tolerance / 100, 0)
        least = min(sequential.p_value(*_wins(changes)) for changes in self._changes.values())
        return least < self._rules.alpha and least < self._level(self._seen)

    def could_be_met_within(self, observations: int) -> bool:
        if self._rules.tolerance is not None:
            return self._settles_tolerance(self._rules.tolerance / 100, observations)
        return any(
            sequential.could_decide_within(observations, *_wins(changes), self._rules.alpha)
            for changes in self._changes.values()
        )

    def _settles_tolerance(self, tolerance: float, more_wins: int) -> bool:
        """Say whether every loss is shown to be smaller, or one to be larger."""
        alpha, more = self._rules.alpha, Counter({1.0: more_wins})
        gains = list(self._changes.values())
        if all(sequential.rules_out(changes + more, -tolerance, alpha) for changes in gains):
            return True
        losses = (Counter({-change: count for change, count in each.items()}) for each in gains)
        return any(sequential.rules_out(changes + more, tolerance, alpha) for changes in losses)


def level_to_beat(inputs: Sequence[MeasuredInput], rules: Rules, experiment: Experiment) -> float:
    """Return the p-value that an overall finding on these inputs must beat."""
    spent = find_harm(weigh_inputs(inputs), rules, experiment).spent
    return Findings(inputs, rules, experiment, rules.alpha - spent).level


def _wins(changes: Counter[float]) -> tuple[int, int]:
    return (
        sum(count for change, count in changes.items() if change < 0),
        sum(count for change, count in changes.items() if change > 0),
    )
