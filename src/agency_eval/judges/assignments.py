"""What a judge is told of an input."""

from msgspec import UNSET

from agency_eval.core.json_text import value_text
from agency_eval.judges.prompts import Assignment
from agency_eval.suites.inputs import Input


def assignment_of(item: Input, goal: str, recorded_task: str | None = None) -> Assignment:
    """Gather what the judge is told of an input. An import may have only a recorded task."""
    task = recorded_task if item.script is None else _opening(item)
    return Assignment(goal, task, None if item.expected is UNSET else value_text(item.expected))


def _opening(item: Input) -> str:
    """Return the task, or how a conversation starts. Its later turns are in the transcript."""
    first = item.task if item.task is not None else next(iter(item.turns), "")
    if isinstance(first, list) and all(isinstance(m, dict) and "role" in m for m in first):
        first = "\n".join(f"{m['role']}: {value_text(m.get('content') or m)}" for m in first)
    role = f"\n(The user's instructions: {item.user.instructions})" if item.user else ""
    return (value_text(first) + role).removeprefix("\n" if role else "")
