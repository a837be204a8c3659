"""Which exit code a finished command gives."""

from collections.abc import Sequence

from agency_eval.analysis.gate import Gate
from agency_eval.core.messages import notice
from agency_eval.results.verdicts import SuiteVerdict


def exit_code(passed: bool | None, stopped: str | None, judge_failures: Sequence[str]) -> int:
    """Choose the exit code. A gate that passed or failed has allowed for the judge's failures."""
    if stopped:
        notice(f"Error: {stopped}")
        return 3
    if judge_failures and passed is None:
        notice(
            f"Error: the judge failed on {len(judge_failures):,}: {judge_failures[0]}. "
            "If the cause has passed, the same command asks again for only those."
        )
        return 3
    return 1 if passed is False else 0


def gate_exit_code(gate: Gate | None) -> int:
    """Choose the exit code of a gate by itself."""
    return 0 if gate is None or gate.passed else 3 if gate.could_not_tell else 1


def verdict_exit_code(verdict: SuiteVerdict) -> int:
    """Choose the exit code of a suite's verdict, by its gate if it has one."""
    failures = [e.detail or "" for e in verdict.not_counted if e.reason == "judge failed"]
    trials = (trial for item in verdict.measurements or () for trial in (*item.a, *item.b))
    failures += [r.detail for trial in trials for r in trial.checks if r.status == "unjudged"]
    gate = verdict.gate
    if gate and gate.could_not_tell:
        return exit_code(None, verdict.stopped, failures) or 3
    return exit_code(gate.passed if gate else None, verdict.stopped, failures)
