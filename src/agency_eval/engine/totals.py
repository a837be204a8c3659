"""One run's sums over the inputs that both runs of a comparison have."""

from collections.abc import Sequence

from agency_eval.results.verdicts import RunTotals
from agency_eval.runs.reading import Run
from agency_eval.runs.trial import Trial


def totals_of(run: Run, inputs: Sequence[Sequence[Trial]]) -> RunTotals:
    """Add up the measured trials of some inputs."""
    trials = [trial for planned in inputs for trial in planned if trial.status != "missing"]
    results = [result.status for trial in trials for result in trial.checks]
    with_calls = [trial for trial in trials if trial.has_llm_calls]
    recorded = [trial for trial in trials if trial.path]
    return RunTotals(
        path=run.path,
        name=run.name,
        inputs=len(inputs),
        failures=sum(trial.status == "failed" for trial in trials),
        checks=len(results),
        checks_passed=results.count("passed"),
        cost_usd=_total(with_calls, "costUsd"),
        tokens=_total(with_calls, "tokens"),
        tool_calls=int(sum(_amounts(recorded, "toolCalls"))),
        duration_ms=_total(recorded, "durationMs"),
    )


def _total(trials: list[Trial], name: str) -> float | None:
    """Return the sum of an amount, or None unless every trial recorded it."""
    amounts = _amounts(trials, name)
    return sum(amounts) if amounts and len(amounts) == len(trials) else None


def _amounts(trials: list[Trial], name: str) -> list[float]:
    values = (trial.values.get(name) for trial in trials)
    return [value for value in values if isinstance(value, int | float)]
