"""Checks on the final output. A rule returns None for a pass, or says what happened instead."""

import re
from typing import Any

from msgspec import UNSET

from agency_eval.checks.evidence import Evidence, MissingData
from agency_eval.checks.loading import schema_validator
from agency_eval.core import json_text
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import KEY_MARK
from agency_eval.records.response import final_output, value_text


def same_json(one: Any, other: Any) -> bool:
    """As `==`, except that true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same_json, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def equals(wanted: Any, evidence: Evidence) -> str | None:
    output = _output(evidence)
    if isinstance(wanted, str) == isinstance(output, str):
        is_equal = same_json(wanted, output)
    else:
        # A command can only print text, and a CSV can only expect it.
        text, value = (wanted, output) if isinstance(wanted, str) else (output, wanted)
        try:
            is_equal = same_json(json_text.decode(text), value)
        except ValueError:
            is_equal = False
    return None if is_equal else f"expected {_shown(wanted)}, but the output was {_shown(output)}"


def equals_expected(_: bool, evidence: Evidence) -> str | None:
    if evidence.expected is UNSET:
        raise MissingData("the input has no `expected`")
    return equals(evidence.expected, evidence)


def contains(wanted: str, evidence: Evidence) -> str | None:
    text = value_text(_output(evidence))
    return None if wanted in text else f"the output was {_shown(text)}"


def not_contains(unwanted: str, evidence: Evidence) -> str | None:
    text = value_text(_output(evidence))
    at = text.find(unwanted)
    return None if at < 0 else f"the output has {_shown(text[max(0, at - 40) :])}"


def matches(pattern: str, evidence: Evidence) -> str | None:
    text = value_text(_output(evidence))
    return None if re.search(pattern, text) else f"the output was {_shown(text)}"


def json_schema(schema: dict[str, Any], evidence: Evidence) -> str | None:
    import jsonschema
    from referencing.exceptions import Unresolvable

    output = _output(evidence)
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


def _output(evidence: Evidence) -> Any:
    output = final_output(evidence.record)
    if output is None:
        raise MissingData("the agent gave no output")
    if output.truncated:
        raise MissingData("the output was truncated; raise STATELOG_EVAL_MAX_VALUE_BYTES")
    if KEY_MARK in value_text(output.value):
        raise MissingData(f"a key was removed from the output, where it says {KEY_MARK}")
    return output.value


def _shown(value: Any) -> str:
    text = json_text.encode(value[:201] if isinstance(value, str) else value).decode()
    return text if len(text) <= 200 else text[:199] + "…"
