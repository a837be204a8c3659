"""Which exit code a finished command gives."""

from collections.abc import Sequence

from agency_eval.analysis.decision import Gate
from agency_eval.core.messages import notice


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
