"""Applying checks. To add one: a field in `Check`, a rule, and a line in a table here."""

from collections.abc import Callable, Sequence
from typing import Any

from agency_eval.checks import (
    action_rules,
    commands,
    file_rules,
    output_rules,
    retrieval_rules,
    scores,
)
from agency_eval.checks.check import Check, CheckResult, MissingData, Subject
from agency_eval.checks.python import python_check
from agency_eval.checks.removed_keys import apply_with_keys

_Rules = dict[str, Callable[[Any, Subject], str | None]]

_ON_THE_RESPONSE: _Rules = {
    "equals": output_rules.equals,
    "equals_expected": output_rules.equals_expected,
    "contains": output_rules.contains,
    "not_contains": output_rules.not_contains,
    "matches": output_rules.matches,
    "json_schema": output_rules.json_schema,
}
_ON_ACTIONS: _Rules = {
    "tool_called": action_rules.tool_called,
    "tool_not_called": action_rules.tool_not_called,
    "tool_order": action_rules.tool_order,
    "retrieved": retrieval_rules.retrieved,
    "interrupt": action_rules.interrupt,
    "file_contains": file_rules.file_contains,
    "command": commands.command,
    "score_passed": scores.score_passed,
    "python": python_check,
}
_ON_LIMITS: _Rules = {
    "no_errors": action_rules.no_errors,
    "no_unfinished_tools": action_rules.no_unfinished_tools,
    "files_unchanged": file_rules.files_unchanged,
    "max_turns": action_rules.max_turns,
    "max_cost_usd": action_rules.max_cost_usd,
    "max_tokens": action_rules.max_tokens,
    "max_llm_calls": action_rules.max_llm_calls,
    "max_duration_ms": action_rules.max_duration_ms,
}
_RULES = _ON_THE_RESPONSE | _ON_ACTIONS | _ON_LIMITS
# These read text from which a key may have been removed.
_ON_WHAT_WAS_WRITTEN = {
    *_ON_THE_RESPONSE,
    *("tool_called", "tool_not_called", "tool_order", "interrupt", "files_unchanged"),
}


# What a trial can break before it fails. The other checks fail only because it did.
_PROHIBITIONS = {"not_contains", "tool_not_called", *_ON_LIMITS} - {"no_unfinished_tools"}


def apply_check(check: Check, subject: Subject) -> CheckResult:
    """Make one check on one transcript. One that only a judge can make is left `unjudged`."""
    name, value = check.rule
    if name == "meets":
        return CheckResult(check.label, "unjudged", "the judge was not asked", check.critical)
    try:
        problem = _problem(name, value, subject)
    except MissingData as missing:
        return unmade(check, str(missing))
    if problem is None:
        return CheckResult(check.label, "passed", "", check.critical)
    return CheckResult(check.label, "failed", problem, check.critical)


def _problem(name: str, value: Any, subject: Subject) -> str | None:
    if name in _ON_WHAT_WAS_WRITTEN:
        return apply_with_keys(_RULES[name], value, subject)
    return _RULES[name](value, subject)


def after_failure(check: Check, subject: Subject | None, cause: str) -> CheckResult:
    """Fail a check as its trial did. A critical one stays so only if the trial broke it first."""
    if check.critical and subject and check.rule[0] in _PROHIBITIONS:
        result = apply_check(check, subject)
        if result.status == "failed":
            return result
    return CheckResult(check.label, "failed", f"the agent failed: {cause}")


def unmade(check: Check, why: str) -> CheckResult:
    """Return the result of a check that could not be made."""
    return CheckResult(check.label, "unknown", f"could not be checked: {why}", check.critical)


def are_only_on_actions(checks: Sequence[Check]) -> bool:
    """Say whether the checks ask what the agent did, and none asks what it said."""
    names = {check.rule[0] for check in checks}
    return not names.isdisjoint([*_ON_ACTIONS, "meets"]) and names.isdisjoint(_ON_THE_RESPONSE)
