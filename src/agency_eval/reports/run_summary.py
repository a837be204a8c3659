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
from agency_eval.results.kinds import CheckedInput, CheckedTrial, CheckReport
from agency_eval.results.overview import RunOverview, TrialOverview

_MOST_FIGURE_ROWS = 15
_FEWEST_FOR_A_PATTERN = 5


def run_summary(run: RunOverview) -> Summary:
    trials, inputs = run.trials, counted(len(run.per_input), "input")
    known = [trial.passed for trial in trials if trial.passed is not None]
    verb = "pass" if any(trial.checks for trial in trials) else "finish"
    tally = f"{sum(known):,} of {len(known):,}, on {inputs}"
    if known and percent(run.pass_rate) != percent(statistics.fmean(known)):
        tally += " that each weigh the same"
    lead = f"{percent(run.pass_rate)} of trials {verb} ({tally})."
    commit = run.commit and run.commit[:12] + ", with changes" * run.has_uncommitted_changes
    facts = {
        "Started": run.started_at and run.started_at[:16].replace("T", " ") + " UTC",
        "Agent": run.agent,
        "Commit": commit,
        "Parameters": ", ".join(f"{key}={as_text(value)}" for key, value in run.params.items()),
        "Cost": None if run.cost_usd is None else dollars(run.cost_usd),
    }
    failed = [
        [item.input_id + f" (trial {trial.trial})" * (len(item.trials) > 1), failure_of(trial)]
        for item in run.per_input
        for trial in item.trials
        if trial.passed is False
    ]
    tables = [
        Table("Failed", ["Input", "Why"], failed),
        _check_counts([result for trial in trials for result in trial.checks or ()]),
        _means(trials),
        _tag_rates(run),
    ]
    unknown = len(trials) - len(known)
    return Summary(
        title=f"Run {run.name}",
        lead=[
            lead if known else f"No trial has a result, on {inputs}.",
            *(f"{name}: {fact}" for name, fact in facts.items() if fact),
        ],
        warnings=[f"Left out, as lost or awaiting a judge: {counted(unknown, 'trial')}."]
        * bool(unknown),
        tables=[table for table in tables if table.rows],
    )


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
    return Table("By tag", ["", "Passed", "Rate"], rows[:_MOST_FIGURE_ROWS], figures=True)


def checks_summary(report: CheckReport) -> Summary:
    results = [
        (item.input_id + (f" (trial {trial.trial})" if item.trials else ""), result)
        for item in report.per_input
        for trial in checked_trials(item)
        for result in trial.results
    ]
    counts = Counter[str](result.status for _, result in results)
    counted_checks = f"Checks: {counts['passed']:,} passed, {counts['failed']:,} failed"
    if counts["unknown"]:
        counted_checks += f", {counts['unknown']:,} could not be made"
    if counts["unjudged"]:
        counted_checks += f", {counts['unjudged']:,} not judged"
    lead, tables = [f"{counted_checks}, on {counted(len(report.per_input), 'input')}."], []
    if found := report.reliability:
        k = found.trials
        lead.append(
            f"{percent(found.pass_rate)} of trials pass. In {counted(k, 'trial')}, "
            f"{percent(found.pass_at_k)} of inputs pass at least once (pass@{k}), "
            f"and {percent(found.pass_all_k)} every time (pass^{k})."
        )
        tables += _pass_shares(report.per_input)
    titles = {"failed": "Failed", "unknown": "Could not be made", "unjudged": "Not judged"}
    for status, title in titles.items():
        rows = [[name, f"{r.check}: {r.detail}"] for name, r in results if r.status == status]
        tables.append(Table(title, ["Input", "Check"], rows))
    made = [result for _, result in results]
    if len(made) > len({result.check for result in made}):  # Else the counts say nothing new.
        tables.append(_check_counts(made))
    return Summary(
        title=f"Checks on {report.source}",
        lead=lead,
        advice=list(_check_advice(made)),
        tables=[table for table in tables if table.rows],
    )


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
