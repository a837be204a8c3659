"""A row of any tool's suite, put into our own keys."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agency_eval.checks.check import Check
from agency_eval.core import json_text
from agency_eval.core.columns import USUAL_NAMES, Roles, column_key, missing_column
from agency_eval.core.content import text_of
from agency_eval.core.errors import InputError
from agency_eval.core.formats import unknown_rows
from agency_eval.core.media import Media
from agency_eval.core.messages import notice, warn
from agency_eval.suites.inputs import parse_tags
from agency_eval.suites.promptfoo.tables import take_assertions
from agency_eval.wire.messages import Said, are_messages, read_messages
from agency_eval.wire.parts import chat_part

_NAMES = {role: USUAL_NAMES[role] for role in ("id", "task", "goal", "expected", "tags")}
_NAMES["expected"] += " answer outputs"
_NAMES["task"] += " messages"
_PLAIN = ("attachments", "files", "timeoutSec", "metadata", "checks", "turns", "user")
STEPS = ("setup", "teardown")
_MISSPELT = (
    "id",
    "task",
    "goal",
    "expected",
    "attachments",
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
_OTHERS_CHECKS = re.compile(
    r"evaluators|assert(ions?|s)?|expectations|expected.+|reference(tool|trajectory).*"
)
"""The fields, by their `column_key`, in which other tools say what a trial must do."""
_AGREE = "Give an answer that agrees with the expected answer."


class RowReader:
    """Reads the rows of one suite. `named` is the field that the user named for each role."""

    def __init__(self, named: Mapping[str, str], *, lenient: bool = False) -> None:
        self._roles = Roles(_NAMES, named, lenient=lenient)
        self.headers = [*self._roles.headers, *_PLAIN, "__expected"]
        self._accepted: set[str] = set()
        self._said_not_run: set[str] = set()
        self._has_supplied_a_goal = False
        self._has_read_a_row = False

    def own_keys(
        self, place: str, row: dict[str, Any], folder: Path, *, is_cells: bool
    ) -> dict[str, Any]:
        """Return the row as our own form has it. A field that has no role becomes metadata."""
        if not is_cells:
            _refuse_unsupported(place, row)
        rest = dict(row)  # Each step takes from it the fields that it knows.
        checks, rubric = take_assertions(place, folder, rest)
        fields = self._roles.take(place, rest)
        fields |= _take_plain(place, rest, is_cells=is_cells, has_task="task" in row)
        fields |= self._take_steps_and_params(place, rest, is_cells=is_cells)
        if is_cells:
            fields = _without_empty(fields)
        self._check_others(place, rest, {*self._roles.taken_as, *row})
        if "task" not in self._roles.taken_as and not fields.keys() & _SHAPES.keys():
            refuse = missing_column if self._has_read_a_row else unknown_rows
            raise refuse(place, "task", "task", row)
        self._has_read_a_row = True
        _add_metadata(fields, _without_empty(rest))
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

    def _take_steps_and_params(
        self, place: str, rest: dict[str, Any], *, is_cells: bool
    ) -> dict[str, Any]:
        """Take those that have our shape. A data set may have fields of its own by these names."""
        taken = {}
        for name in rest.keys() & {*STEPS, "params"}:
            value = json_text.structure_in(rest[name]) if is_cells else rest[name]
            if isinstance(value, dict) and (name == "params" or "run" in value):
                taken[name] = value
                del rest[name]
            elif name in STEPS and rest[name] and name not in self._said_not_run:
                self._said_not_run.add(name)
                warn(f"{place}: `{name}` is not run. To run a command, write {{run: COMMAND}}.")
        return taken

    def _check_others(self, place: str, rest: dict[str, Any], present: set[str]) -> None:
        for name in rest.keys() - self._accepted:
            if name in Check.__struct_encode_fields__ and "task" in present and name not in _COMMON:
                raise InputError(f"{place}: {name!r} is a check. Put it in a list under `checks`.")
            if meant := _misspelt_key(name, present):
                raise InputError(f"{place}: unknown key {name!r}. Did you mean {meant!r}?")
            if _OTHERS_CHECKS.fullmatch(column_key(name)):
                warn_of_other_checks(name)
            self._accepted.add(name)


def _take_plain(
    place: str, rest: dict[str, Any], *, is_cells: bool, has_task: bool
) -> dict[str, Any]:
    """Remove and return the fields that have only one name."""
    taken = {}
    for name in _PLAIN:
        if name not in rest:
            continue
        value = _parsed(place, name, rest[name]) if is_cells else rest[name]
        may_be_theirs = name in _SHAPES and (is_cells or not has_task)
        if not may_be_theirs or isinstance(value, _SHAPES[name]):
            taken[name] = value
            del rest[name]
    return taken


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in ("", None)}


def _add_metadata(fields: dict[str, Any], others: dict[str, Any]) -> None:
    own = fields.get("metadata") or {}
    if others and isinstance(own, dict):
        fields["metadata"] = others | own


def _misspelt_key(name: str, present: set[str]) -> str | None:
    """Return the key of ours that a row lacks and that `name` looks like a slip for."""
    if name in (*_NO_TYPOS, *_SHAPES):
        return None
    key = column_key(name)
    # `task_type` is a name of its own, and `tasks` is not.
    absent = [
        ours
        for ours in _MISSPELT
        if ours[0] == key[:1]
        and ours not in present
        and not (key.startswith(ours) and len(key) > len(ours) + 2)
    ]
    return next(iter(difflib.get_close_matches(key, absent, n=1, cutoff=0.75)), None)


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
    if name == "attachments" and not cell.lstrip().startswith("["):
        return [each.strip() for each in re.split("[;\n]", cell)]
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
    messages = _with_role_and_content(messages)
    is_answered = len(messages) > 1 and messages[-1].get("role") == "assistant"
    if is_answered and messages[-1].get("content") and not fields.keys() & {"expected", *_SHAPES}:
        fields["expected"] = messages[-1]["content"]
        messages = messages[:-1]
    fields["task"] = messages


def _with_role_and_content(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rewrite messages of another shape, such as Gemini's or ShareGPT's."""
    if all("role" in message and not message.keys() & {"parts", "from"} for message in messages):
        return messages
    said = (entry for entry in read_messages(messages) if isinstance(entry, Said))
    return [{"role": entry.role, "content": _content(entry)} for entry in said]


def _content(said: Said) -> str | list[dict[str, Any]] | None:
    """Return a message's text, or OpenAI's parts if it holds a file."""
    parts = said.parts or []
    if not any(isinstance(part, Media) and part.data for part in parts):
        return said.text
    return [
        chat_part(part, part.plain_name)
        if isinstance(part, Media) and part.data
        else {"type": "text", "text": text_of([part])}
        for part in parts
    ]
