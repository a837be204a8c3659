"""The rule of `--stop-early`: stop once a side is better, or B is shown to be as good."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from agency_eval.analysis import sequential
from agency_eval.analysis.findings import mean_change
from agency_eval.analysis.measurements import MeasuredInput, Rules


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
        least = min(sequential.p_value(*_wins(changes)) for changes in self._changes.values())
        if least < self._rules.alpha and least < self._level(self._seen):
            return True
        return self._is_as_good(0)

    def could_be_met_within(self, observations: int) -> bool:
        return self._is_as_good(observations) or any(
            sequential.could_decide_within(observations, *_wins(changes), self._rules.alpha)
            for changes in self._changes.values()
        )

    def _is_as_good(self, more_wins: int) -> bool:
        tolerance, more = self._rules.tolerance, Counter({1.0: more_wins})
        return tolerance is not None and all(
            sequential.rules_out(changes + more, -tolerance / 100, self._rules.alpha)
            for changes in self._changes.values()
        )


def _wins(changes: Counter[float]) -> tuple[int, int]:
    return (
        sum(count for change, count in changes.items() if change < 0),
        sum(count for change, count in changes.items() if change > 0),
    )
