"""The rows of promptfoo's tables of tests, whose own columns start with two underscores."""

import re
from pathlib import Path
from typing import Any

from agency_eval.suites.promptfoo.assertions import (
    Checks,
    checks_and_goal,
    split_list,
    warn_of_threshold,
)
from agency_eval.suites.promptfoo.values import Scope, is_code, is_file_reference

_KINDS = """
    agent-rubric answer-relevance bleu classifier contains contains-all contains-any contains-html
    contains-json contains-sql contains-xml context-faithfulness context-recall context-relevance
    conversation-relevance cost equals factuality finish-reason g-eval gleu guardrails icontains
    icontains-all icontains-any is-html is-json is-refusal is-sql is-valid-function-call
    is-valid-openai-function-call is-valid-openai-tools-call is-xml javascript latency levenshtein
    llm-rubric meteor model-graded-closedqa model-graded-factuality moderation perplexity
    perplexity-score pi python regex rouge-n ruby search-rubric similar skill-used starts-with
    tool-call-f1 trace-error-spans trace-span-count trace-span-duration trajectory webhook
    word-count
"""
_ASSERTION = re.compile(
    rf"((?:not-)?(?:{'|'.join(_KINDS.split())}))(?:\([\d.]+\))?(?::(.*))?", re.S
)
_OTHER_NAMES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}


def take_assertions(place: str, folder: Path, row: dict[str, Any]) -> tuple[Checks, str | None]:
    """Remove a row's assertions, and return them as checks and a goal.

    If it has any such columns it is promptfoo's, so the files that its cells name are read.
    """
    names = [name for name in row if _is_assertion(name)]
    if not names:
        return [], None
    assertions = as_test(place, row)["assert"]
    for name in names:
        del row[name]
    if row.get("__threshold"):
        warn_of_threshold()
    scope = Scope(place, folder, row)
    scope.load_variables()
    return checks_and_goal(assertions, scope)


def as_test(place: str, row: dict[str, Any]) -> dict[str, Any]:
    """Write a row as a config writes a test."""
    cells = (
        str(row[name]).strip() for name in row if _is_assertion(name) and row[name] is not None
    )
    metadata = {
        name.removeprefix("__metadata:").removesuffix("[]"): value
        for name, value in row.items()
        if name.startswith("__metadata:") and value
    }
    return {
        "vars": {name: value for name, value in row.items() if not name.startswith("__")},
        "assert": [_assertion(place, cell) for cell in cells if cell],
        "description": row.get("__description"),
        "threshold": row.get("__threshold") or None,
        "options": {"prefix": row.get("__prefix"), "suffix": row.get("__suffix")},
        "metadata": metadata,
    }


def _is_assertion(column: str) -> bool:
    return column.lower().startswith("__expected")


def _assertion(place: str, cell: str) -> dict[str, Any]:
    """Read a cell. One that names no kind of assertion is the exact output."""
    name, colon, rest = cell.partition(":")
    if colon and name in _OTHER_NAMES:
        return {"type": _OTHER_NAMES[name], "value": rest}
    if is_file_reference(cell) and is_code(cell):
        return {"type": "script"}
    if (found := _ASSERTION.fullmatch(cell)) is None:
        return {"type": "equals", "value": cell}
    kind, value = found[1], found[2] and found[2].strip()
    if value and kind.endswith(("-any", "-all")):  # Before a variable can bring a comma in.
        return {"type": kind, "value": split_list(place, value)}
    return {"type": kind, "value": value}
