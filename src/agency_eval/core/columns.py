"""Which field of a row holds what: the usual names, and those that the user gives."""

import functools
import re
from collections.abc import Mapping, MutableMapping
from typing import Any

from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.messages import listed, notice, one_line

USUAL_NAMES = {
    "id": "custom_id id task_id question_id sample_id test_id case_id example_id",
    "task": "task input question prompt user_input query instruction problem inputs",
    "goal": "goal rubric criteria",
    "expected": "expected expected_output expected_answer expected_response ground_truth "
    "reference reference_answer target ideal gold gold_answer correct_answer",
    "response": "response actual_output output completion prediction model_output model_response "
    "generated_answer",
    "tags": "tags tag category categories topic subject",
    "trial": "trial epoch attempt repeat",
}
"""For each role, in any letter case and spacing."""
LIST_KEYS = (
    "cases",
    "samples",
    "examples",
    "goldens",
    "questions",
    "results",
    "simulations",
    "rows",
    "data",
)
"""The keys under which other tools keep their rows."""
_OURS = ("customid", "id", "task", "input", "goal", "expected", "response", "trial", "epoch")
"""One of these is taken, in this order, before any other name for its role, unless it is empty."""
_WHAT = {"expected": "expected answer"}


@functools.lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Normalise a header, so that letter case, spacing and underscores don't matter."""
    key = re.sub(r"[\s_\-\ufeff\u200b\"()]", "", name).casefold()
    # promptfoo's `__expected` is no expected answer.
    return f"__{key}" if name.lstrip(' "').startswith("__") else key


class Roles:
    """Takes the fields of one source's rows by their roles, and says once what it took for what.

    Args:
        names: The usual names of each role to look for.
        named: The field that the user named for a role.
        lenient: Whether to fall back on the usual names in a row that lacks a named field.
    """

    def __init__(
        self, names: Mapping[str, str], named: Mapping[str, str], *, lenient: bool = False
    ) -> None:
        self._roles = {column_key(name): role for role in names for name in names[role].split()}
        self._named, self._lenient = named, lenient
        self._found: dict[tuple[str, ...], dict[str, list[str]]] = {}
        self._said: set[tuple[str, str]] = set()
        self._seen: set[str] = set()
        self.headers = [
            *(name for role in names for name in names[role].split()),
            *(part for path in named.values() for part in (path, path.partition(".")[0])),
        ]
        """What a table's header row may hold."""
        self.taken_as: dict[str, str] = {}
        """The field of each role in the latest row."""

    def take(self, place: str, row: MutableMapping[str, Any]) -> dict[str, Any]:
        """Remove a row's known fields, and return them by role. Tags are a list of each field's."""
        self.taken_as = {}
        taken = self._take_named(place, row)
        self._take_usual(place, row, taken)
        # Alpaca's form splits a task in two.
        if self.taken_as.get("task") == "input" and isinstance(row.get("instruction"), str):
            parts = row.pop("instruction"), json_text.as_text(taken["task"] or "")
            taken["task"] = "\n\n".join(filter(None, parts))
            self._say(place, "task", ["instruction, and then input"])
        return taken

    def _take_named(self, place: str, row: MutableMapping[str, Any]) -> dict[str, Any]:
        """Take the fields that the user named."""
        taken = {}
        for role, path in self._named.items():
            value = value_at(row, path)
            if value is not UNSET:
                taken[role] = [value] if role == "tags" else value
                self.taken_as[role] = path
                self._seen.add(role)
            elif not (self._lenient or role in self._seen):
                raise missing_column(place, path, role, row)
        for path in self.taken_as.values():
            row.pop(_key_in(row, path) or "", None)
        return taken

    def _take_usual(self, place: str, row: MutableMapping[str, Any], taken: dict[str, Any]) -> None:
        """Add to `taken` the fields that have a usual name, for the roles that are still open."""
        keys = tuple(row)
        if keys not in self._found:
            self._found[keys] = self._match(place, keys)
        for role, names in self._found[keys].items():
            if role in taken or (role in self._named and not self._lenient):
                continue
            if role == "tags":
                taken[role] = [row.pop(name) for name in names]
            else:
                names = [next((name for name in names if row[name] not in (None, "")), names[0])]
                taken[role] = row.pop(names[0])
            self.taken_as[role] = names[0]
            self._say(place, role, names)

    def _match(self, place: str, keys: tuple[str, ...]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for key in keys:
            if role := self._roles.get(column_key(key)):
                found.setdefault(role, []).append(key)
        for role, names in found.items():
            if ours := [name for own in _OURS for name in names if column_key(name) == own]:
                found[role] = list(dict.fromkeys([*ours, *names]))
            elif len(names) > 1 and role != "tags" and role not in self._named:
                raise InputError(
                    f"{place}: both {names[0]!r} and {names[1]!r} could be the "
                    f"{_WHAT.get(role, role)}. Choose one with --{role}-column."
                )
        return found

    def _say(self, place: str, role: str, names: list[str]) -> None:
        for name in names:
            if (role, name) not in self._said and column_key(name) not in (
                *_OURS[1:],
                role,
                "category",
            ):
                self._said.add((role, name))
                source = re.sub(r", (line|item|input) \d+$", "", place)
                notice(f"{source}: took {one_line(name)!r} as the {_WHAT.get(role, role)}.")


def missing_column(place: str, name: str, role: str, found: Mapping[str, Any]) -> InputError:
    """Make the error for a row that lacks a field, with a list of those that it has."""
    return InputError(
        f"{place}: has no {name!r}, only {listed(list(found), 20) or 'empty fields'}. "
        f"Complete the row, or name the right column with --{role}-column."
    )


def field_at(row: Any, path: str) -> Any:
    """Return the field of this name or dotted path, or None."""
    return None if (value := value_at(row, path)) is UNSET else value


def _key_in(row: Mapping[str, Any], name: str) -> str | None:
    return name if name in row else _spellings(tuple(row)).get(column_key(name))


@functools.lru_cache(maxsize=64)
def _spellings(keys: tuple[str, ...]) -> dict[str, str]:
    return {column_key(key): key for key in reversed(keys)}


def value_at(value: Any, path: str) -> Any:
    """Follow a name or a path such as `data.items.0`, and return UNSET if it leads nowhere."""
    if not isinstance(value, dict | list):
        return UNSET
    if isinstance(value, dict) and (key := _key_in(value, path)) is not None:
        return value[key]
    first, _, rest = path.partition(".")
    if isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", first):
        inner = value[int(first)] if -len(value) <= int(first) < len(value) else UNSET
    else:
        inner = value_at(value, first) if rest else UNSET
    return value_at(json_text.structure_in(inner), rest) if rest and inner is not UNSET else inner
