"""What a judge is told of an input."""

from typing import Any

from msgspec import UNSET

from agency_eval.core.json_text import value_text
from agency_eval.core.media import ByMark, with_marks
from agency_eval.judges.log import as_json
from agency_eval.judges.prompts import Assignment
from agency_eval.suites.inputs import Input
from agency_eval.wire.parts import media_in_part

_INTRODUCTIONS = {"task": "Attached:", "files": "Among the agent's files:"}


def assignment_of(item: Input, goal: str, recorded_task: str | None = None) -> Assignment:
    """Gather what the judge is told of an input. An import may have only a recorded task."""
    task = recorded_task if item.script is None else _opening(item)
    expected = None if item.expected is UNSET else value_text(item.expected)
    assignment = marked_assignment(goal, task, expected)
    if not item.attachments:
        return assignment
    lines = [
        f"{_INTRODUCTIONS[each.place]} {as_json(each.name)} {each.mark}"
        for each in item.attachments
        if each.place in _INTRODUCTIONS
    ]
    return Assignment(
        goal,
        "\n".join([assignment.task or "", *lines]),
        assignment.expected,
        lambda: assignment.load_media() | {each.mark: each.read() for each in item.attachments},
    )


def marked_assignment(goal: str, task: str | None, expected: str | None = None) -> Assignment:
    """Make an assignment in whose texts a mark stands for each file."""
    found: ByMark = {}
    task, expected = (text and with_marks(text, found) for text in (task, expected))
    return (
        Assignment(goal, task, expected, found.copy) if found else Assignment(goal, task, expected)
    )


def _opening(item: Input) -> str:
    """Return the task, or how a conversation starts. Its later turns are in the transcript."""
    first = item.task if item.task is not None else next(iter(item.turns), "")
    if isinstance(first, list) and all(isinstance(m, dict) and "role" in m for m in first):
        first = "\n".join(map(_message_line, first))
    role = f"\n(The user's instructions: {item.user.instructions})" if item.user else ""
    return (value_text(first) + role).removeprefix("\n" if role else "")


def _message_line(message: dict[str, Any]) -> str:
    content = message.get("content")
    line = f"{message['role']}: {value_text(content or message)}"
    media = map(media_in_part, content if isinstance(content, list) else ())
    return " ".join([line, *(each.mark for each in media if each and each.data is None)])
