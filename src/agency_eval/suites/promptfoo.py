"""The `__expected` columns of promptfoo's tables, as checks and a goal."""

import re
from typing import Any

from agency_eval.core.messages import warn

_GOALS = ("llm-rubric", "grade")
_LACKING = (
    r"(not-)?(javascript|python|ruby|fn|eval|file|similar|factuality|moderation|levenshtein|cost"
    r"|latency|webhook|classifier|perplexity|bleu|gleu|meteor|g-eval|guardrails|[a-z]+(-[a-z0-9]+)+)"
)


def take_assertions(row: dict[str, Any]) -> tuple[list[dict[str, Any]], str | None]:
    """Remove a row's assertions, and return them as checks and a goal."""
    checks, goals = [], []
    for name in [name for name in row if re.fullmatch(r"__expected\d*", name, re.I)]:
        text = str(row.pop(name)).strip()
        kind, _, value = (part.strip() for part in text.partition(":"))
        kind = re.sub(r"\(.*\)$", "", kind)
        if kind in _GOALS and value:
            goals.append(value)
        elif found := _checks(kind, value):
            checks += found
        elif _is_unsupported(kind, value):
            warn(f"promptfoo's {kind} has no check here, and is not applied.")
        elif text:
            checks.append({"equals": text})
    return checks, "\n".join(goals) or None


def _is_unsupported(kind: str, value: str) -> bool:
    """Say whether a cell names an assertion that we lack, and is not just the expected text."""
    takes_no_value = kind.startswith(("is-", "contains-"))
    return bool(re.fullmatch(_LACKING, kind) and (value or takes_no_value))


def _checks(kind: str, value: str) -> list[dict[str, Any]]:
    if kind == "is-json" and not value:
        return [{"jsonSchema": {}}]
    plain = kind.removeprefix("not-")
    if not value or kind in ("equals", "contains", "not-contains", "regex"):
        name = {"not-contains": "notContains", "regex": "matches"}.get(kind, kind)
        return [{name: value}] if value else []
    text, each = re.escape(value), [re.escape(item.strip()) for item in value.split(",")]
    patterns = {
        "equals": rf"\A{text}\Z",
        "regex": value,
        "starts-with": rf"\A{text}",
        "contains": text,
        "contains-any": "|".join(each),
        "contains-all": r"\A" + "".join(f"(?=(?s:.*){item})" for item in each),
    }
    if (pattern := patterns.get(plain.replace("icontains", "contains"))) is None:
        return []
    pattern = f"(?i:{pattern})" if plain.startswith("icontains") else pattern
    return [{"matches": pattern if plain == kind else rf"\A(?!(?s:.*?)(?:{pattern}))"}]
