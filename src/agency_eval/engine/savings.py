"""What shared replies saved a comparison, and how far its change reached."""

from collections.abc import Iterable

from agency_eval.engine.compared_inputs import ComparedInput
from agency_eval.results.verdicts import Spend
from agency_eval.runs.trial import Trial


def add_savings(spend: Spend, paid: Iterable[Trial], inputs: Iterable[ComparedInput]) -> None:
    """Fill in what the gateway saw of the trials that were run, if it saw any call."""
    seen = [trial.gateway for trial in paid if trial.gateway]
    spend.model_calls = sum(totals.calls for totals in seen)
    spend.shared_calls = sum(totals.shared for totals in seen)
    spend.saved_usd = sum(totals.saved_usd for totals in seen)
    if not spend.model_calls:
        return
    for entry in inputs:
        pairs = zip(entry.paired.a, entry.paired.b, strict=False)
        finished = [(a, b) for a, b in pairs if "missing" not in (a.status, b.status)]
        spend.paired_inputs += bool(finished)
        spend.reached_inputs += any(_course(a) != _course(b) for a, b in finished)


def _course(trial: Trial) -> tuple[object, ...]:
    """Return what a change must alter to have reached a trial."""
    requests = trial.gateway.requests if trial.gateway else None
    return requests, trial.status, trial.response, [result.status for result in trial.checks]
