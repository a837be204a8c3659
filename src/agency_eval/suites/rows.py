"""A row of any tool's suite, put into our own keys."""

import difflib
from collections.abc import Mapping
from typing import Any

from agency_eval.checks.check import Check
from agency_eval.core import json_text
from agency_eval.core.columns import USUAL_NAMES, Roles, column_key, missing_column
from agency_eval.core.errors import InputError
from agency_eval.core.messages import notice, warn
from agency_eval.suites.inputs import parse_tags
from agency_eval.suites.promptfoo import take_assertions
from agency_eval.wire.messages import Said, are_messages, read_messages

_NAMES = {role: USUAL_NAMES[role] for role in ("id", "task", "goal", "expected", "tags")}
_NAMES["expected"] += " answer outputs"
_NAMES["task"] += " messages"
_PLAIN = ("files", "timeoutSec", "metadata", "checks", "turns", "user")
_MISSPELT = (
    "id",
    "task",
    "goal",
    "expected",
    "files",
    "timeoutSec",
    "metadata",
    "checks",
    "turns",
    "tags",
)
_NO_TYPOS = ("file", "turn", "idx", "checked")
_COMMON = ("command", "critical", "matches", "python", "interrupt")
"""Names of checks that may as well be the user's own."""
_SHAPES = {"turns": list, "user": dict}
"""These may as well be the user's own, such as a count of turns or a person's name."""
_UNSUPPORTED = {
    "graders": (
        "TypeScript graders are not supported. Use `checks`, or a goal and `agency eval score`."
    ),
    "args": "`args` is not supported. Give the agent one `task`, which may be an object.",
    "node": "`node` is not supported. Name the function in --agent FILE:FUNCTION.",
}
_OTHERS_CHECKS = ("evaluators", "assert", "assertions", "expected_tools", "reference_tool_calls")
_AGREE = "Give an answer that agrees with the expected answer."


class RowReader:
    """Reads the rows of one suite. `named` is the field that the user named for each role."""

    def __init__(self, named: Mapping[str, str], *, lenient: bool = False) -> None:
        self._roles = Roles(_NAMES, named, lenient=lenient)
        self.headers = [*self._roles.headers, *_PLAIN, "__expected"]
        self._accepted: set[str] = set()
        self._has_supplied_a_goal = False

    def own_keys(self, place: str, row: dict[str, Any], *, is_cells: bool) -> dict[str, Any]:
        """Return the row as our own form has it. A field that has no role becomes metadata."""
        if not is_cells:
            _refuse_unsupported(place, row)
        found, rest = dict(row), dict(row)
        checks, rubric = take_assertions(rest)
        fields = self._roles.take(place, rest)
        for name in _PLAIN:
            value = _parsed(place, name, rest.get(name)) if is_cells else rest.get(name)
            is_theirs = (is_cells or "task" not in row) and name in _SHAPES
            if name in rest and (not is_theirs or isinstance(value, _SHAPES[name])):
                fields[name], _ = value, rest.pop(name)
        fields = {
            key: value for key, value in fields.items() if not (is_cells and value in ("", None))
        }
        self._check_others(place, rest, {*self._roles.taken_as, *found})
        if "task" not in self._roles.taken_as and not fields.keys() & _SHAPES.keys():
            raise missing_column(place, "task", "task", found)
        others = {name: value for name, value in rest.items() if value not in ("", None)}
        if others and isinstance(fields.get("metadata") or {}, dict):
            fields["metadata"] = others | (fields.get("metadata") or {})
        fields["tags"] = parse_tags(*fields.get("tags", ()))
        fields["goal"] = "\n".join(filter(None, [_text(fields.get("goal")), rubric])) or None
        if checks:
            fields["checks"] = [*(fields.get("checks") or ()), *checks]
        _tidy_task(fields, is_cells=is_cells)
        return fields

    def default_goal(self, source: object) -> str | None:
        """Return a goal for the latest row, if it is another tool's and has an expected answer."""
        if column_key(self._roles.taken_as.get("expected", "")) == "expected":
            return None
        if not self._has_supplied_a_goal:
            self._has_supplied_a_goal = True
            notice(f"{source}: where there is no goal or check, the goal is {_AGREE!r}")
        return _AGREE

    def _check_others(self, place: str, rest: dict[str, Any], present: set[str]) -> None:
        for name in rest.keys() - self._accepted:
            if name in Check.__struct_encode_fields__ and "task" in present and name not in _COMMON:
                raise InputError(f"{place}: {name!r} is a check. Put it in a list under `checks`.")
            key = column_key(name)
            # `task_type` is a name of its own, and `tasks` is not.
            absent = [
                ours
                for ours in _MISSPELT
                if ours[0] == key[:1]
                and ours not in present
                and not (key.startswith(ours) and len(key) > len(ours) + 2)
            ]
            close = difflib.get_close_matches(key, absent, n=1, cutoff=0.75)
            if close and name not in (*_NO_TYPOS, *_SHAPES):
                raise InputError(f"{place}: unknown key {name!r}. Did you mean {close[0]!r}?")
            if name in _OTHERS_CHECKS:
                warn_of_other_checks(name)
            self._accepted.add(name)


def warn_of_other_checks(name: str) -> None:
    """Say that another tool's checks are not applied."""
    warn(f"the suite's {name!r} are not applied. Write them as `checks` or as a `goal`.")


def _refuse_unsupported(place: str, row: dict[str, Any]) -> None:
    for key in _UNSUPPORTED.keys() & row.keys():
        if row.keys() & {"task", "goal"} or len(row) <= 2:
            raise InputError(f"{place}: {_UNSUPPORTED[key]}")
    if row.get("task") is not None and row.get("input") is not None:
        raise InputError(f"{place}: has both `task` and `input`, which mean the same. Keep one.")


def _parsed(place: str, name: str, cell: Any) -> Any:
    if name == "files" or not cell:
        return cell and cell.strip()
    if name in _SHAPES and not cell.lstrip().startswith(("[", "{")):
        return cell
    try:
        json_text.check_nesting(value := json_text.decode(cell))
    except ValueError:
        raise InputError(
            f"{place}: {name} holds {cell!r:.60}, which is not JSON. "
            "Write a number as 1.5, and checks as a JSON list."
        ) from None
    return value


def _text(value: Any) -> str | None:
    return None if value is None else json_text.as_text(value)


def _tidy_task(fields: dict[str, Any], *, is_cells: bool) -> None:
    """Turn any service's messages into ours, with a last answer as the expected one."""
    task = fields.get("task")
    messages: Any = json_text.structure_in(task) if is_cells else task
    if not are_messages(messages):
        fields["task"] = _text(task) if isinstance(task, int | float) else task
        return
    if any(message.keys() & {"parts", "from"} or "role" not in message for message in messages):
        said = (entry for entry in read_messages(messages) if isinstance(entry, Said))
        messages = [{"role": entry.role, "content": entry.text} for entry in said]
    is_answered = len(messages) > 1 and messages[-1].get("role") == "assistant"
    if is_answered and messages[-1].get("content") and not fields.keys() & {"expected", *_SHAPES}:
        messages, fields["expected"] = messages[:-1], messages[-1]["content"]
    fields["task"] = messages
