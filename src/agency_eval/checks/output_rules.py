"""Checks on the final output. A rule returns None for a pass, or says what happened instead."""

import re
import unicodedata
from typing import Any

from msgspec import UNSET

from agency_eval.checks.check import MissingData, Subject
from agency_eval.checks.likeness import tight_json
from agency_eval.checks.loading import schema_validator
from agency_eval.checks.removed_keys import require_no_mark
from agency_eval.core import json_text
from agency_eval.core.json_text import value_text
from agency_eval.core.key_marks import between_marks
from agency_eval.core.messages import one_line


def same_json(one: Any, other: Any) -> bool:
    """Compare two JSON values as `==` does, except that true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same_json, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def equals(wanted: Any, subject: Subject) -> str | None:
    output = _output(subject)
    if wanted in ("TRUE", "FALSE"):  # A spreadsheet writes any true or false so.
        is_equal = value_text(output).strip().upper() == wanted
    elif isinstance(wanted, str) and isinstance(output, str):
        is_equal = _as_meant(wanted) == _as_meant(output)
    elif isinstance(wanted, str) == isinstance(output, str):
        is_equal = same_json(wanted, output)
    else:
        # A command can only print text, and a CSV can only expect it.
        text, value = (wanted, output) if isinstance(wanted, str) else (output, wanted)
        try:
            is_equal = same_json(json_text.decode(text), value)
        except ValueError:
            is_equal = False
    return None if is_equal else f"expected {_shown(wanted)}, but the output was {_shown(output)}"


def equals_expected(_: bool, subject: Subject) -> str | None:
    if subject.input.expected is UNSET:
        raise MissingData("the input has no `expected`")
    require_no_mark(subject.input.expected, "`expected`")
    return equals(subject.input.expected, subject)


def contains(wanted: str, subject: Subject) -> str | None:
    text = value_text(_stored_output(subject))
    if any(_as_meant(wanted) in part for part in between_marks(_composed(text))):
        return None
    require_no_mark(text, "the output")
    return f"the output was {_shown(text)}"


def not_contains(unwanted: str, subject: Subject) -> str | None:
    transcript = subject.transcript
    said = [turn.content for turn in transcript.turns if turn.role == "assistant"]
    for number, text in enumerate(said[:-1] if said[-1:] == [transcript.response] else said, 1):
        if place := _place_of(unwanted, text):
            return f"its turn {number} has {place}"
    text = value_text(_stored_output(subject))
    if place := _place_of(unwanted, text):
        return f"the output has {place}"
    require_no_mark([*said, text], "what it said")
    return None


def _place_of(unwanted: str, text: str) -> str | None:
    """Quote the part of a text that holds `unwanted`. Within JSON, the spacing doesn't matter."""
    unwanted, text = _as_meant(unwanted), _composed(text)
    is_json = re.search(r'"\s*:|^\s*[\[{]', unwanted) or text.lstrip().startswith(("{", "["))
    if unwanted not in text and is_json and re.search(r"[{}\[\]:,]", unwanted):
        unwanted, text = tight_json(unwanted), tight_json(text)
    if not any(unwanted in part for part in between_marks(text)):
        return None
    return _shown(text[max(0, text.find(unwanted) - 40) :])


def matches(pattern: str, subject: Subject) -> str | None:
    text = value_text(_output(subject))
    return None if re.search(pattern, text) else f"the output was {_shown(text)}"


def json_schema(schema: dict[str, Any], subject: Subject) -> str | None:
    import jsonschema
    from referencing.exceptions import Unresolvable

    output = _output(subject)
    if isinstance(output, str) and schema.get("type") != "string":
        try:
            output = json_text.decode(output)
        except ValueError:
            return f"the output is not JSON: {_shown(output)}"
    try:
        errors = schema_validator(json_text.encode(schema)).iter_errors(output)
        error = jsonschema.exceptions.best_match(errors)
    except (Unresolvable, RecursionError, ValueError) as problem:
        raise MissingData(f"the schema can't be applied: {one_line(str(problem))}") from None
    return None if error is None else f"at {error.json_path}: {one_line(error.message, 200)}"


def _as_meant(text: str) -> str:
    """Remove the last line end, which YAML's `|` adds."""
    return _composed(text.rstrip("\r\n") or text)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n"))


def _output(subject: Subject) -> Any:
    output = _stored_output(subject)
    require_no_mark(output, "the output")
    return output


def _stored_output(subject: Subject) -> Any:
    """Return the whole output, in which a mark may still stand for a key."""
    output = subject.transcript.output
    if output is None:
        raise MissingData("the agent gave no output")
    if output.truncated:
        raise MissingData("the record holds only the start of the output, and its trace is gone")
    return output.value


def _shown(value: Any) -> str:
    text = json_text.encode(value[:201] if isinstance(value, str) else value).decode()
    return text if len(text) <= 200 else text[:199] + "…"
