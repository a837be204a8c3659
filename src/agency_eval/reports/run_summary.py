"""The summaries of one run, and of its checks."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from agency_eval.analysis.measurements import Missing
from agency_eval.analysis.wording import amount
from agency_eval.checks.check import CheckResult
from agency_eval.checks.resources import RESOURCES
from agency_eval.core.json_text import as_text
from agency_eval.core.messages import counted, dollars, first_line, one_line
from agency_eval.reports.summary import Summary, Table, measure_label, percent
from agency_eval.results.kinds import CheckedInput, CheckedTrial, CheckReport, MetricMean
from agency_eval.results.overview import RunOverview, TrialOverview

_MOST_FIGURE_ROWS = 15
_FEWEST_FOR_A_PATTERN = 5


def run_summary(run: RunOverview) -> Summary:
    trials = run.trials
    tables = [
        _failed_trials(run),
        _check_counts([result for trial in trials for result in trial.checks or ()]),
        _means(trials),
        _tag_rates(run),
    ]
    warnings = []
    if unknown := sum(trial.passed is None for trial in trials):
        warnings.append(f"Left out, as lost or awaiting a judge: {counted(unknown, 'trial')}.")
    return Summary(
        title=f"Run {run.name}",
        lead=[_pass_rate_line(run), *_fact_lines(run)],
        warnings=warnings,
        tables=[table for table in tables if table.rows],
    )


def _pass_rate_line(run: RunOverview) -> str:
    inputs = counted(len(run.per_input), "input")
    passes = [trial.passed for trial in run.trials if trial.passed is not None]
    if not passes:
        return f"No trial has a result, on {inputs}."
    verb, rate = ("pass", run.pass_rate) if run.has_checks else ("finish", run.finish_rate)
    tally = f"{sum(passes):,} of {len(passes):,}, on {inputs}"
    if percent(rate) != percent(statistics.fmean(passes)):
        tally += " that each weigh the same"
    return f"{percent(rate)} of trials {verb} ({tally})."


def _fact_lines(run: RunOverview) -> list[str]:
    commit = (run.commit or "")[:12]
    if commit and run.has_uncommitted_changes:
        commit += ", with changes"
    facts = {
        "Started": run.started_at and run.started_at[:16].replace("T", " ") + " UTC",
        "Agent": run.agent,
        "Commit": commit,
        "Parameters": ", ".join(f"{key}={as_text(value)}" for key, value in run.params.items()),
        "Cost": None if run.cost_usd is None else dollars(run.cost_usd),
    }
    return [f"{name}: {fact}" for name, fact in facts.items() if fact]


def _failed_trials(run: RunOverview) -> Table:
    rows = []
    for item in run.per_input:
        for trial in item.trials:
            if trial.passed is False:
                which = f" (trial {trial.trial})" if len(item.trials) > 1 else ""
                rows.append([item.input_id + which, failure_of(trial)])
    return Table("Failed", ["Input", "Why"], rows)


def failure_of(trial: TrialOverview) -> str:
    """Say why a trial did not pass: its error, or each check that it missed."""
    return first_line(trial.error_message) or missed_checks(trial.checks or ())


def _means(trials: list[TrialOverview]) -> Table:
    values: dict[str, list[float]] = {}
    for name, value in (entry for trial in trials for entry in trial.values.items()):
        if not isinstance(value, Missing):
            values.setdefault(name, []).append(value)
    rows = [
        [measure_label(name), amount(name, statistics.fmean(found))]
        for name, found in values.items()
        if any(found) or name not in RESOURCES
    ]
    return Table("Means for a trial", ["", "Mean"], rows, figures=True)


def _tag_rates(run: RunOverview) -> Table:
    passes: dict[str, list[bool]] = {}
    for item in run.per_input:
        if known := [trial.passed for trial in item.trials if trial.passed is not None]:
            for tag in item.tags:
                passes.setdefault(tag, []).extend(known)
    rows = [
        [tag, f"{sum(found):,} of {len(found):,}", percent(statistics.fmean(found))]
        for tag, found in sorted(passes.items(), key=lambda entry: statistics.fmean(entry[1]))
    ]
    if not run.has_checks and run.finish_rate == 1:
        rows = []
    header = ["", "Passed" if run.has_checks else "Finished", "Rate"]
    return Table("By tag", header, rows[:_MOST_FIGURE_ROWS], figures=True)


def checks_summary(report: CheckReport) -> Summary:
    named_results = [
        (item.input_id + (f" (trial {trial.trial})" if item.trials else ""), result)
        for item in report.per_input
        for trial in checked_trials(item)
        for result in trial.results
    ]
    results = [result for _, result in named_results]
    lead = [_counts_line(results, len(report.per_input)) if results else "There are no checks."]
    tables = []
    if reliability := report.reliability:
        k = reliability.trials
        lead.append(
            f"{percent(reliability.pass_rate)} of trials pass. In {counted(k, 'trial')}, "
            f"{percent(reliability.pass_at_k)} of inputs pass at least once (pass@{k}), "
            f"and {percent(reliability.pass_all_k)} every time (pass^{k})."
        )
        tables += _pass_shares(report.per_input)
    tables += _missed_by_status(named_results)
    if len(results) > len({result.check for result in results}):  # Else they say nothing new.
        tables.append(_check_counts(results))
    tables += _metric_tables(report.metrics or [])
    return Summary(
        title=f"Checks on {report.source}",
        lead=lead,
        advice=list(_check_advice(results)),
        tables=[table for table in tables if table.rows],
    )


def _metric_tables(metrics: list[MetricMean]) -> list[Table]:
    means = [
        [metric.name, amount(metric.name, metric.mean), f"{metric.inputs:,}"]
        for metric in metrics
        if metric.mean is not None
    ]
    problems = [[metric.name, metric.problem] for metric in metrics if metric.problem]
    return [
        Table("Metrics", ["", "Mean", "Inputs"], means, figures=True),
        Table("Not measured in every trial", ["Metric", "Why"], problems),
    ]


def _counts_line(results: list[CheckResult], inputs: int) -> str:
    counts = Counter[str](result.status for result in results)
    line = f"Checks: {counts['passed']:,} passed, {counts['failed']:,} failed"
    if counts["unknown"]:
        line += f", {counts['unknown']:,} could not be made"
    if counts["unjudged"]:
        line += f", {counts['unjudged']:,} not judged"
    return f"{line}, on {counted(inputs, 'input')}."


def _missed_by_status(results: list[tuple[str, CheckResult]]) -> Iterator[Table]:
    titles = {"failed": "Failed", "unknown": "Could not be made", "unjudged": "Not judged"}
    for status, title in titles.items():
        rows = [[name, f"{r.check}: {r.detail}"] for name, r in results if r.status == status]
        yield Table(title, ["Input", "Check"], rows)


def checked_trials(item: CheckedInput) -> list[CheckedTrial]:
    """List an input's trials, also where there is one, which a result doesn't store as such."""
    passed = all(result.status == "passed" for result in item.results)
    return item.trials or [CheckedTrial(1, passed, item.results)]


def missed_checks(results: Sequence[CheckResult]) -> str:
    return "; ".join(f"{r.check}: {r.detail}" for r in results if r.status != "passed")


def _check_counts(results: Sequence[CheckResult]) -> Table:
    """Count each check's results, with the most failed first."""
    counts: dict[str, Counter[str]] = {}
    for result in results:
        counts.setdefault(result.check, Counter())[result.status] += 1
    columns = {"Passed": ["passed"], "Failed": ["failed"]}
    if any(result.status in ("unknown", "unjudged") for result in results):
        columns["Not made"] = ["unknown", "unjudged"]
    ordered = sorted(counts.items(), key=lambda entry: entry[1]["passed"] - entry[1].total())
    if rest := [found for _, found in ordered[_MOST_FIGURE_ROWS:]]:
        ordered[_MOST_FIGURE_ROWS:] = [(counted(len(rest), "other check"), sum(rest, Counter()))]
    rows = [
        [check, *(f"{sum(found[s] for s in statuses):,}" for statuses in columns.values())]
        for check, found in ordered
    ]
    return Table("By check", ["", *columns], rows, figures=True)


def _check_advice(results: Sequence[CheckResult]) -> Iterator[str]:
    failures = Counter(result.check for result in results if result.status == "failed")
    for check, count in failures.most_common(1):
        if count == sum(result.check == check for result in results) >= _FEWEST_FOR_A_PATTERN:
            yield f"No trial passes {one_line(check)}, so make sure that the check itself is right."
        elif count >= _FEWEST_FOR_A_PATTERN:
            yield (
                f"Start with {one_line(check)}, which is {count:,} of the "
                f"{counted(failures.total(), 'failure')}."
                if len(failures) > 1
                else f"Start with {one_line(check)}, the only check that fails."
            )


def _pass_shares(inputs: list[CheckedInput]) -> list[Table]:
    flaky, never = (Table(title, ["Input", "Passed"], []) for title in ("Flaky", "Never passed"))
    for item in sorted(inputs, key=lambda item: item.pass_rate or 0):
        passes = [trial.passed for trial in item.trials or ()]
        if not all(passes):
            row = [item.input_id, f"passed {sum(passes)} of {counted(len(passes), 'trial')}"]
            (flaky if any(passes) else never).rows.append(row)
    return [flaky, never]
