"""Telling a provider's own faults from those of a request."""

import re

SPENT_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)"
    r'|"quotaId":\s*"[^"]*(PerDay|Daily)|credit balance is too low|API usage limits'
    r"|budget_exceeded|Budget has been exceeded|ExceededBudget|Key limit exceeded"
    r"|Too many tokens per day|billing_hard_limit_reached|billing_not_active"
    r"|used all available credits|[Ii]nsufficient [Bb]alance"
)
_REQUESTS_FAULT = re.compile(
    r"\b4(00|01|03|04|13|22)\b|invalid|validation|context_length|content_(filter|policy)", re.I
)


def is_outage(status: int, said: str) -> bool:
    """Say whether a failed call is the provider's fault, from its status and what it said."""
    if status < 400:  # The error came within a reply that had begun well.
        return bool(SPENT_QUOTA.search(said)) or not _REQUESTS_FAULT.search(said)
    return status in (402, 408, 429) or status >= 500 or bool(SPENT_QUOTA.search(said))
