"""What was not seen or not tested, and so what a result can't be relied on for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from agency_eval.analysis.measurements import (
    Experiment,
    MeasuredInput,
    MeasuredTrial,
    Missing,
    Rules,
)
from agency_eval.analysis.significance import sign_test
from agency_eval.core.messages import counted, first_line, one_line

MOST_UNSEEN = 0.05
_INTERNAL_SERVER_ERROR = 500


class Doubts(msgspec.Struct):
    """Why a result may not be relied on, each as a clause."""

    incomplete: str = ""
    """What was not seen. It stops a gate only if it could change the result."""
    is_too_incomplete: bool = False
    """Whether that is so much that it stops every gate."""
    untested: str | None = None
    """Why the result says nothing, which stops every gate."""
    about_passing: str | None = None
    """It stops a gate that would pass."""


def find_doubts(inputs: Sequence[MeasuredInput], rules: Rules, experiment: Experiment) -> Doubts:
    """Count the inputs that were not seen, and say what follows from that."""
    compared = [item for item in inputs if not item.is_new]
    blind = _inputs_of_commands_that_never_passed(compared, experiment)
    amounts = [*experiment.metrics, *rules.max_increase]
    needed = [name for name in amounts if name not in experiment.not_compared]
    unseen, causes = 0.0, []
    for item in compared:
        if crashes_without_a_pass(item):
            unseen += 1
            causes.append(_crash_of(item))
        elif item.input_id in blind:
            unseen += 1
            causes.append(blind[item.input_id])
        elif share := _unseen_share(item, needed):
            unseen += share
            causes.append(_cause_of_missing_trial(item) or _cause_of_missing_verdict(item))

    doubts = Doubts(untested=_why_nothing_was_tested(inputs), about_passing=_own_outages(compared))
    if causes:
        verb = "was" if len(causes) == 1 else "were"
        count = f"{len(causes):,} of {counted(len(compared), 'input')}"
        doubts.incomplete = f"{count} {verb} not fully run, measured or judged"
        doubts.incomplete += _commonest(filter(None, causes))
    doubts.is_too_incomplete = unseen > MOST_UNSEEN * len(compared) + 1e-9
    return doubts


def crashes_without_a_pass(item: MeasuredInput) -> bool:
    """Say whether A crashed in every trial and B passed none, so that neither was tested."""
    if not item.a or item.a[0].failure != "crash":
        return False
    a, b = item.all_trials()
    return all(trial.failure == "crash" for trial in a) and not any(trial.passed() for trial in b)


def filled(item: MeasuredInput, *, favours_b: bool) -> MeasuredInput:
    """Give every unknown result of an input the value that is best for B, or else the worst."""
    result = 1 if favours_b else -1
    return replace(
        item,
        a=[_filled_trial(trial, not favours_b, ("unjudged", "unknown")) for trial in item.a],
        b=[_filled_trial(trial, favours_b, ("unjudged",)) for trial in item.b],
        preferences=[result if isinstance(value, Missing) else value for value in item.preferences],
        pairs=[replace(pair, labels=[result]) if pair.is_skipped else pair for pair in item.pairs],
    )


def _filled_trial(trial: MeasuredTrial, passes: bool, gaps: tuple[str, ...]) -> MeasuredTrial:
    status: Literal["passed", "failed"] = "passed" if passes else "failed"
    if trial.status == "missing":
        checks = [replace(result, status=status) for result in trial.checks]
        return replace(trial, status="ok" if passes else "failed", checks=checks)
    checks = [replace(r, status=status) if r.status in gaps else r for r in trial.checks]
    return replace(trial, checks=checks)


def _why_nothing_was_tested(inputs: Sequence[MeasuredInput]) -> str | None:
    a: list[MeasuredTrial] = []
    b: list[MeasuredTrial] = []
    for item in inputs:
        a += (*item.a, *(pair[0] for pair in item.extra))
        b += (*item.b, *(pair[1] for pair in item.extra))
    if not _has_success(b):
        return "no trial of B succeeded" + _commonest(map(_cause_of_failure, b))
    if a and not _has_success(a):
        cause = _commonest(map(_cause_of_failure, a))
        return f"no trial of A succeeded, so the baseline may not run here{cause}"
    if all(trial.passed() is False or trial.status == "missing" for trial in a + b):
        return "neither side passed any trial" + _commonest(map(_cause_of_failure, a + b))
    return None


def _has_success(trials: list[MeasuredTrial]) -> bool:
    return any(trial.status == "ok" for trial in trials)


def _inputs_of_commands_that_never_passed(
    inputs: Sequence[MeasuredInput], experiment: Experiment
) -> dict[str, str]:
    """Return the inputs with a command check, each with its failure, if no command ever passed.

    A command that lacks a library fails just as one whose tests do.
    """
    commands, failures = set(experiment.command_checks), dict[str, str]()
    for item in inputs if commands else ():
        a, b = item.all_trials()
        results = (result for t in (*a, *b) if t.status == "ok" for result in t.checks)
        for result in results:
            if result.check not in commands:
                continue
            if result.status == "passed":
                return {}
            failures.setdefault(item.input_id, f"{result.check}: {first_line(result.detail)}")
    return failures if len(failures) > 1 else {}


def _own_outages(inputs: Sequence[MeasuredInput]) -> str | None:
    """Say that B's errors of status 500 may be its own bugs, if it met far more of them than A."""

    def met_one(trials: list[MeasuredTrial]) -> bool:
        return any(_INTERNAL_SERVER_ERROR in trial.outages for trial in trials)

    sides = Counter((met_one(item.a), met_one(item.b)) for item in inputs)
    only_a, only_b = sides[True, False], sides[False, True]
    if only_b <= only_a or sign_test(only_a, only_b) > 0.1:
        return None
    return (
        f"B alone met HTTP 500 on {counted(only_b, 'input')}, and A alone on {only_a:,}, so "
        "those errors may be B's own and no outage"
    )


def _unseen_share(item: MeasuredInput, needed: list[str]) -> float:
    """Return the largest share of an input's trials that lack something that decides."""
    failed_on_b = {r.check for trial in item.b for r in trial.checks if r.status != "passed"}
    gaps = (
        [_has_gap(trial, needed, failed_on_b) for trial in item.a],
        [_has_gap(trial, needed, set()) for trial in item.b],
        [isinstance(value, Missing) for value in item.preferences],
    )
    return max(sum(found) / len(found) if found else 0 for found in gaps)


def _has_gap(trial: MeasuredTrial, needed: list[str], must_be_made: set[str]) -> bool:
    if trial.status != "ok":
        return trial.status == "missing"
    if any(isinstance(trial.values.get(name), Missing) for name in needed):
        return True
    return any(
        result.status == "unjudged" or (result.status == "unknown" and result.check in must_be_made)
        for result in trial.checks
    )


def _crash_of(item: MeasuredInput) -> str:
    return f"A crashed and B did not pass: {item.a[0].error}"


def _cause_of_missing_trial(item: MeasuredInput) -> str:
    lost = (t for t in (*item.a, *item.b) if t.status == "missing" and t.outages)
    return next((trial.error or "" for trial in lost), "")


def _cause_of_missing_verdict(item: MeasuredInput) -> str:
    missing = (value for value in item.preferences if isinstance(value, Missing))
    return next((value.reason for value in missing if value.is_lasting), "")


def _cause_of_failure(trial: MeasuredTrial) -> str:
    unmet = (result for result in trial.checks if result.status != "passed")
    return trial.error or next((f"{r.check}: {first_line(r.detail)}" for r in unmet), "")


def _commonest(causes: Iterable[str]) -> str:
    """Return the commonest cause as an aside, or nothing if there is none."""
    counts = Counter(filter(None, causes))
    if not counts:
        return ""
    cause = one_line(counts.most_common(1)[0][0], 300).removesuffix(".")
    return f" ({cause})" if len(counts) == 1 else f" (most often, {cause})"
