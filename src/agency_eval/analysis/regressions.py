"""Inputs that broke, and whether chance could explain them."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec

from agency_eval.analysis import significance
from agency_eval.analysis.measurements import MeasuredInput, MeasuredTrial, Rules
from agency_eval.core.json_text import Stored

# The most of alpha that the count of broken inputs may take. The findings get what it leaves.
_SHARE_OF_ALPHA = 0.6
_BROKEN_FOR_ONE_MENDED = 3

Rule = Literal["beyond chance", "nothing varied", "one trial", "over the allowance"]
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

    regressions: list[Regression]
    broken: list[MeasuredInput]
    mended: int
    rule: Rule | None
    """The rule by which the broken inputs make B worse, if they do."""
    are_confirmed: bool
    critical: list[Regression]
    new_crashes: list[Regression]
    spent: float
    """The chance that the count of broken inputs would call an unchanged agent worse."""


class _Pattern(msgspec.Struct):
    """What one input's trials show."""

    broken: list[_Criterion] = []
    is_mended: bool = False
    varied: bool = False
    chance: float = 0
    """Of being broken, were its trials dealt to the sides at random."""


def find_breakage(inputs: Sequence[MeasuredInput], rules: Rules) -> Breakage:
    """Find the broken inputs, the failed critical checks, and the new inputs that always crash."""
    compared = [item for item in inputs if not item.is_new]
    patterns = list(map(_pattern, compared))
    broken = [(item, p.broken) for item, p in zip(compared, patterns, strict=True) if p.broken]
    mended = sum(pattern.is_mended and not pattern.broken for pattern in patterns)
    has_trials = any(max(len(_present(item.a)), len(_present(item.b))) > 1 for item in compared)
    tails = significance.count_tails([pattern.chance for pattern in patterns if pattern.chance])
    level = _SHARE_OF_ALPHA * rules.alpha
    is_beyond_chance = bool(tails[len(broken)] <= level)
    is_steady = has_trials and not any(pattern.varied for pattern in patterns)
    rule: Rule | None
    if rules.allow_regressions is not None:
        rule = "over the allowance" if len(broken) > rules.allow_regressions else None
    elif not has_trials:
        rule = "one trial" if len(broken) > _BROKEN_FOR_ONE_MENDED * mended else None
    else:
        rule = "nothing varied" if is_steady else "beyond chance" if is_beyond_chance else None
    are_confirmed = is_steady or (is_beyond_chance and (has_trials or rule is not None))
    critical = [found for item in inputs for found in _critical_failures(item)]
    new_crashes = [
        _regression(item, None, True)
        for item in inputs
        if item.is_new and {trial.status for trial in _present(item.b)} == {"failed"}
    ]
    regressions = [_regression(item, c, are_confirmed) for item, found in broken for c in found]
    distinct = {(r.input_id, r.check): r for r in [*regressions, *critical, *new_crashes]}
    is_counted = has_trials and rules.allow_regressions is None
    return Breakage(
        regressions=list(distinct.values()),
        broken=[item for item, _ in broken],
        mended=mended,
        rule=rule if broken else None,
        are_confirmed=are_confirmed,
        critical=critical,
        new_crashes=new_crashes,
        spent=float(tails[tails <= level].max()) if is_counted else 0,
    )


def _present(trials: list[MeasuredTrial]) -> list[MeasuredTrial]:
    return [trial for trial in trials if trial.status != "missing"]


def _pattern(item: MeasuredInput) -> _Pattern:
    a, b, pattern = _present(item.a), _present(item.b), _Pattern()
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
    trial = _present(item.b)[0]
    details = (result.detail for result in trial.checks if result.check == criterion)
    return Regression(item.input_id, criterion, next(details, trial.error or ""), confirmed)


def _critical_failures(item: MeasuredInput) -> list[Regression]:
    failures = {
        result.check: Regression(item.input_id, result.check, result.detail, confirmed=True)
        for trial in reversed(_present(item.b))
        for result in trial.checks
        if result.critical and result.status in ("failed", "unknown")
    }
    return list(failures.values())
