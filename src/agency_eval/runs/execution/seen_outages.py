"""Telling, from what the gateway saw, whether a trial failed through a provider's fault."""

from collections.abc import Mapping

from agency_eval.agents.outages import Outage
from agency_eval.checks.applying import apply_check
from agency_eval.checks.check import Subject
from agency_eval.checks.kept import KeptResult
from agency_eval.gateway.tickets import Report
from agency_eval.records.transcript import Transcript
from agency_eval.runs.trial import Trial
from agency_eval.suites.inputs import Input


def outage_seen(
    seen: Report,
    trial: Trial,
    transcript: Transcript | None,
    item: Input,
    kept: Mapping[str, KeptResult],
) -> Outage | None:
    """Return the outage, if a trial that is summed up met a provider's fault and then failed."""
    # An agent's waits between retries can use up its time, though every retry works.
    fault = seen.outage or (seen.last_fault if trial.failure == "timeout" else None)
    if fault is None:
        return None
    if trial.status == "failed" or transcript is None:
        return Outage(fault)
    subject = Subject(transcript, item, lambda: None, False)
    # The user's own functions are not called here, but those that ran in its world are kept.
    failed = [
        check
        for check in item.checks
        if not check.python and apply_check(check, subject).status == "failed"
    ]
    # A provider's fault doesn't make an agent do what is forbidden.
    if any(check.tool_not_called or check.not_contains for check in failed if check.critical):
        return None
    has_failed = failed or any(result.problem for result in kept.values())
    # An agent that caught the error and apologised would lose by what only others can say.
    is_judged_later = item.goal or any(check.meets or check.python for check in item.checks)
    return Outage(fault) if has_failed or (seen.gave_up and is_judged_later) else None
