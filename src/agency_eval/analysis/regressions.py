"""Inputs that broke, and whether chance could explain them."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec

from agency_eval.analysis import significance
from agency_eval.analysis.measurements import MeasuredInput, Rules
from agency_eval.core.json_text import Stored

# The most of alpha that the count of broken inputs may take. The findings get what it leaves.
_SHARE_OF_ALPHA = 0.6
_SHARE_FOR_CONFIRMING = 0.5
_BROKEN_FOR_ONE_MENDED = 3

Rule = Literal["beyond chance", "nothing varied", "one trial", "over the allowance", "tried again"]
_Criterion = str | None
"""A check's label, or None for finishing."""


class Regression(Stored):
    """B failed where A succeeded, or a check did. `check` is None for the agent itself."""

    input_id: str
    check: str | None
    detail: str
    confirmed: bool = False
    """False while chance could explain it."""

    def __str__(self) -> str:
        return f"{self.check or 'B failed'}: {self.detail}"


class Breakage(msgspec.Struct, kw_only=True):
    """What broke from A to B."""

    regressions: list[Regression] = []
    broken: list[MeasuredInput]
    unsettled: list[MeasuredInput] = []
    """Those that seem broken, and have not yet been tried again often enough."""
    mended: int
    rule: Rule | None = None
    """The rule by which the broken inputs make B worse, if they do."""
    are_confirmed: bool = False
    critical: list[Regression]
    new_crashes: list[Regression]
    spent: float = 0
    """The chance that the count of broken inputs would call an unchanged agent worse."""


class _Pattern(msgspec.Struct):
    """What one input's trials show."""

    broken: list[_Criterion] = []
    is_mended: bool = False
    varied: bool = False
    chance: float = 0
    """Of being broken, were its trials dealt to the sides at random."""


def trials_to_confirm(check_counts: Sequence[int], alpha: float) -> int:
    """Return how many times running an input must split one way for chance to be ruled out.

    Equal sides do so t times with a chance of at most 4^-t, for each check of each input.
    """
    return max(1, math.ceil(math.log(_criteria(check_counts) / (_SHARE_FOR_CONFIRMING * alpha), 4)))


def needs_another_trial(item: MeasuredInput, enough: int) -> bool:
    """Say whether an input seems broken, on fewer than `enough` trials a side."""
    return min(map(len, item.all_trials())) < enough and bool(_pattern(item).broken)


def find_breakage(inputs: Sequence[MeasuredInput], rules: Rules) -> Breakage:
    """Find the broken inputs, the failed critical checks, and the new inputs that always crash."""
    compared = [item for item in inputs if not item.is_new]
    patterns = list(map(_pattern, compared))
    broken = [(item, p.broken) for item, p in zip(compared, patterns, strict=True) if p.broken]
    found = Breakage(
        broken=[item for item, _ in broken],
        mended=sum(pattern.is_mended and not pattern.broken for pattern in patterns),
        critical=[failure for item in inputs for failure in _critical_failures(item)],
        new_crashes=[
            _regression(item, None, True)
            for item in inputs
            if item.is_new and {trial.status for trial in item.all_trials()[1]} == {"failed"}
        ],
    )
    if rules.confirms:
        _weigh_each(found, compared, rules)
    else:
        _weigh_together(found, compared, patterns, rules)
    if rules.allow_regressions is not None:
        found.rule = "over the allowance" if len(found.broken) > rules.allow_regressions else None
        found.spent = 0
    found.rule = found.rule if found.broken else None
    unsettled = {item.input_id for item in found.unsettled}
    regressions = [
        _regression(item, criterion, found.are_confirmed and item.input_id not in unsettled)
        for item, criteria in broken
        for criterion in criteria
    ]
    distinct = {
        (r.input_id, r.check): r for r in [*regressions, *found.critical, *found.new_crashes]
    }
    found.regressions = list(distinct.values())
    return found


def _weigh_together(
    found: Breakage, compared: list[MeasuredInput], patterns: list[_Pattern], rules: Rules
) -> None:
    """With a fixed number of trials, ask whether more inputs broke than chance explains."""
    has_trials = any(max(map(len, item.all_trials())) > 1 for item in compared)
    tails = significance.count_tails([pattern.chance for pattern in patterns if pattern.chance])
    level = _SHARE_OF_ALPHA * rules.alpha
    is_beyond_chance = bool(tails[len(found.broken)] <= level)
    is_steady = has_trials and not any(pattern.varied for pattern in patterns)
    if has_trials:
        found.rule = (
            "nothing varied" if is_steady else "beyond chance" if is_beyond_chance else None
        )
        found.spent = float(tails[tails <= level].max())
    elif len(found.broken) > _BROKEN_FOR_ONE_MENDED * found.mended:
        found.rule = "one trial"
    found.are_confirmed = is_steady or (is_beyond_chance and found.rule is not None)


def _weigh_each(found: Breakage, compared: list[MeasuredInput], rules: Rules) -> None:
    """With extra trials, an input is broken once it has split one way often enough."""
    counts = [max((len(trial.checks) for trial in item.b), default=0) for item in compared]
    enough = trials_to_confirm(counts, rules.alpha)
    found.unsettled = [item for item in found.broken if needs_another_trial(item, enough)]
    found.broken = [item for item in found.broken if not needs_another_trial(item, enough)]
    found.rule, found.are_confirmed = "tried again", True
    found.spent = _criteria(counts) * 4.0**-enough


def _criteria(check_counts: Sequence[int]) -> int:
    return max(1, sum(max(1, count) for count in check_counts))


def _pattern(item: MeasuredInput) -> _Pattern:
    (a, b), pattern = item.all_trials(), _Pattern()
    if not (a and b):
        return pattern
    trials, count_a = a + b, len(a)
    statuses: dict[_Criterion, list[str]] = {
        None: ["passed" if trial.status == "ok" else "failed" for trial in trials]
    }
    for results in zip(*(trial.checks for trial in trials), strict=True):
        if all(result.status != "unjudged" for result in results):
            statuses[results[0].check] = [result.status for result in results]
    could_break = set()
    for criterion, found in statuses.items():
        passes = tuple(status == "passed" for status in found)
        on_a, on_b = sum(passes[:count_a]), sum(passes[count_a:])
        if on_a + on_b == count_a:
            could_break.add(passes)
        if on_a == count_a and on_b == 0:
            pattern.broken.append(criterion)
        pattern.is_mended |= on_b == len(b) and found[:count_a].count("failed") == count_a
        pattern.varied |= 0 < on_a < count_a or 0 < on_b < len(b)
    # Each such set of passes is broken by exactly one deal of the trials, and no two by the same.
    pattern.chance = len(could_break) / math.comb(len(trials), count_a)
    if None in pattern.broken:
        pattern.broken = [None]  # Its checks fail only because it did.
    return pattern


def _regression(item: MeasuredInput, criterion: _Criterion, confirmed: bool) -> Regression:
    trial = item.all_trials()[1][0]
    details = (result.detail for result in trial.checks if result.check == criterion)
    return Regression(item.input_id, criterion, next(details, trial.error or ""), confirmed)


def _critical_failures(item: MeasuredInput) -> list[Regression]:
    failures = {
        result.check: Regression(item.input_id, result.check, result.detail, confirmed=True)
        for trial in reversed(item.all_trials()[1])
        for result in trial.checks
        if result.critical and result.status in ("failed", "unknown")
    }
    return list(failures.values())
