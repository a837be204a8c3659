"""Applying checks. To add one: a field in `Check`, a rule, and a line in `_RULES`."""

from collections.abc import Callable, Iterable
from typing import Any

from agency_eval.checks import output_rules, run_rules, tool_rules
from agency_eval.checks.check import Check, CheckResult
from agency_eval.checks.evidence import Evidence, MissingData

_RULES: dict[str, Callable[[Any, Evidence], str | None]] = {
    "equals": output_rules.equals,
    "equals_expected": output_rules.equals_expected,
    "contains": output_rules.contains,
    "not_contains": output_rules.not_contains,
    "matches": output_rules.matches,
    "json_schema": output_rules.json_schema,
    "tool_called": tool_rules.tool_called,
    "tool_not_called": tool_rules.tool_not_called,
    "tool_order": tool_rules.tool_order,
    "no_errors": run_rules.no_errors,
    "no_unfinished_tools": run_rules.no_unfinished_tools,
    "interrupt": run_rules.interrupt,
    "max_cost_usd": run_rules.max_cost_usd,
    "max_tokens": run_rules.max_tokens,
    "max_llm_calls": run_rules.max_llm_calls,
    "max_duration_ms": run_rules.max_duration_ms,
    "python": run_rules.python,
}


def apply_checks(checks: Iterable[Check], evidence: Evidence) -> list[CheckResult]:
    return [_apply(check, evidence) for check in checks]


def _apply(check: Check, evidence: Evidence) -> CheckResult:
    name, value = check.rule
    try:
        problem = _RULES[name](value, evidence)
    except MissingData as missing:
        return CheckResult(check.label, "unknown", f"could not be checked: {missing}")
    return CheckResult(check.label, "passed" if problem is None else "failed", problem or "")
