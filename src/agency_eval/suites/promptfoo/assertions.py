"""promptfoo's assertions, as checks and a goal. Each that has no counterpart is named."""

import re
from typing import Any

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.messages import one_line, warn
from agency_eval.records.fields import member
from agency_eval.suites.promptfoo.values import NotApplied, Scope

Checks = list[dict[str, Any]]

_ON_LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
_ON_TEXT = ("equals", "contains", "icontains", "regex", "starts-with", *_ON_LISTS)
_OUR_NAMES = {"contains": "contains", "not-contains": "notContains", "equals": "equals"}
_LIST_ITEM = re.compile(r'(?:"((?:\\.|""|[^"\\])*+)"\s*|([^",][^,]*))(?:,[\s,]*|\Z)', re.S)


def checks_and_goal(assertions: list[Any], scope: Scope) -> tuple[Checks, str | None]:
    """Convert a test's assertions. Its rubrics are the goal."""
    checks, goals = [], []
    for assertion in _flattened(assertions, scope.place):
        kind = assertion["type"]
        try:
            if assertion.get("transform"):
                raise NotApplied("is made on a transformed output")
            if kind == "llm-rubric":
                goals.append(json_text.as_text(_value(assertion, scope)).strip())
            else:
                checks.append(_check(assertion, scope))
        except NotApplied as why:
            warn(f"promptfoo's {one_line(kind, 40)} {why}, and is not applied.")
    return checks, "\n".join(goals) or None


def warn_of_threshold() -> None:
    warn("promptfoo's threshold for a set of assertions is not applied. Each of them must pass.")


def _flattened(assertions: Any, place: str) -> list[dict[str, Any]]:
    """List the assertions that can fail a test, with those of each set."""
    if not isinstance(assertions, list) or not all(
        isinstance(member(each, "type"), str) for each in assertions
    ):
        raise InputError(f"{place}: `assert` must be a list, each with a `type`. Fix it.")
    flat = []
    for assertion in assertions:
        if assertion["type"] == "assert-set":
            if assertion.get("threshold") is not None:
                warn_of_threshold()
            flat += _flattened(assertion.get("assert"), place)
        elif assertion.get("weight") != 0:
            flat.append(assertion)
    return flat


def _value(assertion: dict[str, Any], scope: Scope) -> Any:
    """Return what an assertion compares with. An empty one would pass or fail every output."""
    kind = assertion["type"]
    value = scope.filled(assertion.get("value"))
    if kind.removeprefix("not-") in _ON_LISTS and not isinstance(value, list | None):
        value = split_list(scope.place, json_text.as_text(value))
    if value is None or (kind.removeprefix("not-") != "equals" and _is_empty(value)):
        raise InputError(f"{scope.place}: its {kind} assertion has an empty value. Fill it in.")
    return value


def _is_empty(value: Any) -> bool:
    return value in ("", []) or (isinstance(value, list) and "" in value)


def split_list(place: str, text: str) -> list[str]:
    """Split at the commas that are outside quotes, and leave out what is empty."""
    items = []
    text = re.sub(r"^[\s,]+", "", text)
    position = 0
    while position < len(text):
        if (found := _LIST_ITEM.match(text, position)) is None:
            raise InputError(
                f"{place}: broken quotes in the list {text!r:.60}. Close each, before a comma."
            )
        if found[1] is None:
            items.append(found[2].strip())
        else:
            items.append(re.sub(r'["\\](")|\\(\\)', r"\1\2", found[1]))
        position = found.end()
    return items


def _check(assertion: dict[str, Any], scope: Scope) -> dict[str, Any]:
    kind = assertion["type"]
    plain = kind.removeprefix("not-")
    if kind == "is-json":
        return {"jsonSchema": _schema(scope.filled(assertion.get("value")), scope.place)}
    if plain not in _ON_TEXT:
        raise NotApplied("has no check here")
    value = _value(assertion, scope)
    if plain not in _ON_LISTS and isinstance(value, dict | list):
        if kind != "equals":
            raise NotApplied("has no check here for an object or a list")
        return {"equals": value}
    if kind in _OUR_NAMES:
        return {_OUR_NAMES[kind]: json_text.as_text(value)}
    pattern = _pattern(plain, value)
    if plain != kind:
        pattern = rf"\A(?!(?s:.*?)(?:{pattern}))"
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        raise NotApplied("has a pattern that Python can't read") from None
    return {"matches": pattern}


def _pattern(kind: str, value: Any) -> str:
    """Write the regular expression for an assertion on text."""
    if kind.startswith("icontains"):
        return f"(?i:{_pattern(kind.removeprefix('i'), value)})"
    if kind in _ON_LISTS:
        items = [re.escape(json_text.as_text(item)) for item in value]
        if kind == "contains-any":
            return "|".join(items)
        return r"\A" + "".join(f"(?=(?s:.*){item})" for item in items)
    text = json_text.as_text(value)
    if kind == "regex":  # JavaScript names a group without the P.
        return re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", text)
    forms = {"equals": r"\A{}\Z", "starts-with": r"\A{}", "contains": "{}"}
    return forms[kind].format(re.escape(text))


def _schema(value: Any, place: str) -> Any:
    if not (value and isinstance(value, str)):
        return value or {}
    from agency_eval.core.yaml_text import parse_yaml

    try:
        return parse_yaml(value)
    except ValueError as error:
        raise InputError(
            f"{place}: the schema of is-json can't be read: {error}. Fix it."
        ) from None
