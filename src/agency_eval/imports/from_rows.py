"""One result from each row of a table, with its cost, its error and its scores."""

import ast
import contextlib
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.columns import (
    USUAL_NAMES,
    Roles,
    column_key,
    field_at,
    missing_column,
    value_at,
)
from agency_eval.core.errors import InputError
from agency_eval.core.formats import unknown_rows
from agency_eval.core.messages import warn
from agency_eval.core.secrets import without_anything_like_a_key
from agency_eval.imports.from_chat import (
    CHAT_FIELDS,
    Chat,
    chat_in,
    ends_with_the_user,
    from_chat,
    service_failure,
    tool_events,
)
from agency_eval.imports.imported import Imported
from agency_eval.records import fields
from agency_eval.suites.inputs import parse_tags
from agency_eval.wire.messages import REDACTED, Returned, are_messages, has_failed, read_call

_NAMES = USUAL_NAMES | {"response": f"{USUAL_NAMES['response']} answer outputs"}
_ERROR = ("error", "error_message", "exception")
_CALLS = ("tools_called", "tool_calls")
_COST = ("cost_usd", "cost", "total_cost")
_TOKENS = ("total_tokens", "tokens", "totalTokenCount")
_TOKENS_IN = ("input_tokens", "prompt_tokens", "promptTokenCount")
_TOKENS_OUT = ("output_tokens", "completion_tokens", "candidatesTokenCount")
_COUNTED_APART = (
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "cache_write_input_tokens",
    "thoughtsTokenCount",
)
_MILLISECONDS = ("duration_ms", "latency_ms", "time_ms")
_SECONDS = tuple(f"{x}_{unit}" for x in ("duration", "latency") for unit in ("s", "sec", "seconds"))
_NOTHING = ("", "none", "null", "nan", "n/a", "na", "-", "[]", "{}")
_VERDICTS = dict.fromkeys(("c", "true", "pass", "passed", "yes", "correct"), True)
_VERDICTS |= dict.fromkeys(("i", "n", "false", "fail", "failed", "no", "incorrect"), False)
_PARTIAL = "p"  # Inspect's, which it counts as a half.
_REWARDS = ("reward", "reward_info.reward", "rewards")
_LIKELY_SCORES = ("score", "passed", "pass", "success", "correct", "iscorrect", "resolved", "grade")
_LONGEST_METADATA = 2000


def result_roles(named: Mapping[str, str]) -> Roles:
    """Make the finder of a result's fields."""
    roles = Roles(_NAMES, named)
    roles.headers += CHAT_FIELDS
    return roles


def from_rows(
    rows: Iterable[tuple[str, dict[str, Any]]], roles: Roles, scores: Sequence[str]
) -> Iterator[Imported]:
    """Read each row. `scores` names the fields that hold a verdict or a number."""
    unseen_scores = set(scores)
    has_tasks = False
    for number, (place, row) in enumerate(rows, 1):
        whole = dict(row)
        taken = roles.take(place, row)  # This leaves in `row` the fields that have no role.
        score_fields = {name: name for name in scores} or _reward_field(whole)
        if number == 1 and not score_fields:
            _warn_of_unread_scores(row)
        exchange = _exchange(place, whole, taken, has_scores=bool(score_fields))
        if exchange is None:
            refuse = unknown_rows if number == 1 else missing_column
            raise refuse(place, "response", "response", whole)
        imported, about = exchange
        _add_roles(imported, taken)
        others = {column_key(name): value for name, value in (about | row).items()}
        _add_usage(imported, others)
        imported.error = imported.error or _error_text(_among(others, _ERROR))
        _add_tool_calls(imported, others)
        has_tasks = has_tasks or imported.task is not None
        is_empty = not (imported.task or imported.output or imported.events or imported.error)
        if has_tasks and is_empty:
            raise InputError(f"{place}: has neither a task nor a response. Remove the row.")
        unseen_scores -= _add_scores(imported, whole, score_fields)
        imported.metadata = _metadata(row)
        yield imported
    if unseen_scores:
        raise missing_column(place, unseen_scores.pop(), "score", whole)


def _add_roles(imported: Imported, taken: dict[str, Any]) -> None:
    imported.id = taken.get("id")
    imported.goal = taken.get("goal")
    imported.trial = taken.get("trial")
    imported.system = taken.get("system") and json_text.as_text(taken["system"])
    imported.expected = UNSET if taken.get("expected") in (None, "") else taken["expected"]
    imported.tags = parse_tags(*taken.get("tags", ()))


def _reward_field(row: dict[str, Any]) -> dict[str, str]:
    """Find a row's reward, which is a score without being named as one."""
    paths = (path for path in _REWARDS if value_at(row, path) is not UNSET)
    path = next((path for path in paths if not isinstance(field_at(row, path), list)), None)
    return {"reward": path} if path else {}


def _warn_of_unread_scores(row: dict[str, Any]) -> None:
    for name in row:
        if column_key(name) in _LIKELY_SCORES:
            warn(f"the field {name!r} is not read as a score. Name it with --score-column.")


def _add_scores(imported: Imported, row: dict[str, Any], paths: dict[str, str]) -> set[str]:
    """Add the score that each name has at its path. Return the names that the row has."""
    found = set()
    for name, path in paths.items():
        if (value := field_at(row, path)) is not None:
            add_score(imported, name, value)
            found.add(name)
    return found


def _metadata(row: dict[str, Any]) -> dict[str, Any]:
    """Keep the short texts and the numbers among a row's other fields."""
    kept = {}
    for name, value in row.items():
        if isinstance(value, str | int | float) and 0 < len(str(value)) <= _LONGEST_METADATA:
            kept[name] = without_anything_like_a_key(value, ()) if isinstance(value, str) else value
    return kept


def add_score(imported: Imported, name: str, value: Any) -> None:
    """Keep a score as a verdict or a number. An object holds one for each of its keys."""
    if isinstance(value, dict):
        for key, inner in value.items():
            add_score(imported, f"{name}.{key}", inner)
    elif (word := json_text.as_text(value).strip().lower()) in _VERDICTS:
        imported.scores[name] = _VERDICTS[word]
    elif word == _PARTIAL:
        imported.scores[name] = 0.5
        imported.partly_passed.add(name)
    elif (number := _number(value)) is not None:
        imported.scores[name] = number
    elif word not in _NOTHING:
        raise InputError(
            f"{imported.place}: the score {name} is {word!r:.40}. Write a number as 0.5, or a "
            "verdict as pass or fail."
        )


def add_tokens(imported: Imported, usage: Any) -> None:
    """Add what any service's `usage` object counts."""
    if not isinstance(usage, dict):
        return
    counts = {column_key(name): value for name, value in usage.items()}
    parts = [
        _amount(imported, counts, names)
        for names in (_TOKENS_IN, _TOKENS_OUT, *zip(_COUNTED_APART))
    ]
    total = _amount(imported, counts, _TOKENS)
    if total is not None or any(part is not None for part in parts):
        imported.tokens = (imported.tokens or 0) + (total or sum(filter(None, parts)))
    if (cost := _amount(imported, counts, _COST)) is not None:
        imported.cost_usd = (imported.cost_usd or 0) + cost


def _exchange(
    place: str, row: dict[str, Any], taken: dict[str, Any], *, has_scores: bool
) -> tuple[Imported, dict[str, Any]] | None:
    """Read what was asked and answered, with any request and response around it, if a row says."""
    task, response = taken.get("task"), taken.get("response")
    chat = chat_in(row)
    failure = _failure(row, chat)
    about: dict[str, Any] = {}
    if chat and _is_the_trial(chat, task, response):
        imported = _from_chat_row(place, chat, task, response)
        about = chat.about
    elif "response" in taken or failure or has_scores or any(field_at(row, e) for e in _ERROR):
        imported = Imported(
            place=place,
            task=None if task in ("", REDACTED) else task,
            output=UNSET if response in (None, REDACTED) else response,
        )
    else:
        return None
    if failure:
        imported.output = UNSET
        imported.error = _error_text(failure)
    return imported, about


def _failure(row: dict[str, Any], chat: Chat | None) -> Any:
    """Return the error that a row has in place of a reply, if any."""
    if chat and chat.has_reply:
        return None
    return service_failure(row) or field_at(row, "info.error")


def _is_the_trial(chat: Chat, task: Any, response: Any) -> bool:
    """Say whether a row's chat is its trial, and not only something that its task is about."""
    has_own_exchange = task and response and not are_messages(json_text.structure_in(task))
    return chat.has_reply or not has_own_exchange


def _from_chat_row(place: str, chat: Chat, task: Any, response: Any) -> Imported:
    has_own_response = not chat.has_reply and response not in (None, "", chat.messages)
    given = chat.request_length
    if has_own_response and ends_with_the_user(chat.messages):
        given = len(chat.messages)
    imported = from_chat(place, chat.messages, chat.about, given)
    if imported.task is None:
        imported.task = fields.text(task)
    if has_own_response:
        imported.output = response
    return imported


def _add_usage(imported: Imported, others: dict[str, Any]) -> None:
    usage = others.get("usage") or others.get("usagemetadata")
    add_tokens(imported, others | (usage if isinstance(usage, dict) else {}))
    seconds = _amount(imported, others, _SECONDS)
    imported.duration_ms = (
        _amount(imported, others, _MILLISECONDS) if seconds is None else 1000 * seconds
    )
    if imported.duration_ms is not None:
        return
    for name in others.keys() & ("duration", "latency"):
        warn(f"the field {name!r} has no unit, so it is not read. Name it {name}_ms or {name}_s.")


def _add_tool_calls(imported: Imported, others: dict[str, Any]) -> None:
    """Add the calls that a field lists, unless the row's chat has given some."""
    has_calls = any(data["type"] == "toolCallStart" for _, _, data in imported.events)
    if has_calls or not any(column_key(name) in others for name in _CALLS):
        return
    calls = _listed_calls(imported.place, _among(others, _CALLS) or [])
    if calls is None:
        return
    imported.shows_calls = True
    for number, call in enumerate(calls):
        outputs = (fields.member(call, key) for key in ("error", "output", "result"))
        result = Returned(None, None, next(filter(None, outputs), None), has_failed(call))
        imported.events += tool_events(f"t{number}", read_call(call), result)


def _listed_calls(place: str, field: Any) -> list[Any] | None:
    """Read a field as calls or as their names. Return None for a count, which names no call."""
    calls = json_text.structure_in(field)
    if isinstance(calls, str) and calls.startswith("["):  # As pandas writes a list.
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            calls = json_text.decode(json_text.encode(ast.literal_eval(calls)))
    if _number(calls) is not None:
        return None
    if not isinstance(calls, str):
        return calls if isinstance(calls, list) else [calls]
    if not re.fullmatch(r"[\w\s.,;|:/-]*", calls):
        raise InputError(f"{place}: its tool calls can't be read. List names, or use JSON.")
    return parse_tags(calls.replace("|", ","))


def _error_text(error: Any) -> str | None:
    text = json_text.as_text(fields.member(error, "message") or error or "").strip()
    return None if text.lower() in (*_NOTHING, "false", "no") or _number(text) == 0 else text


def _among(row: dict[str, Any], names: Iterable[str]) -> Any:
    return next((v for name in names if (v := row.get(column_key(name))) not in (None, "")), None)


def _amount(imported: Imported, row: dict[str, Any], names: Sequence[str]) -> float | None:
    value = _among(row, names)
    if names[0].endswith("tokens") and re.fullmatch(
        r"\d{1,3}([,.]\d{3})+", str(fields.text(value))
    ):
        value = re.sub(r"\D", "", value)  # A count has no decimals.
    number = _number(value)
    if number is None and isinstance(value, str) and value.strip().lower() not in _NOTHING:
        warn(
            f"{imported.place}: {value!r:.40} is not read as {names[0]}. Write a number as 1234.5."
        )
    return number


def _number(value: Any) -> float | None:
    """Read a number, with a decimal comma only where that can't be a mark for thousands."""
    if not isinstance(value, str):
        return fields.number(value)
    text = re.sub(r"[$\s']", "", unicodedata.normalize("NFKC", value))
    if "," in text and "." in text:  # Whichever comes first marks the thousands.
        text = text.replace(min(",.", key=text.index), "")
    if not re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        text = text.replace(",", ".")
    with contextlib.suppress(ValueError):
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        return fields.number(number) if math.isfinite(number) else None
    return None
