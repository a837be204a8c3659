"""The summary of checks."""

from collections import Counter

from agency_eval.core.messages import counted
from agency_eval.judging.checking import CheckReport
from agency_eval.reports.summary import Summary, Table


def checks_summary(report: CheckReport) -> Summary:
    results = [(item.input_id, result) for item in report.per_input for result in item.results]
    counts = Counter[str](result.status for _, result in results)
    lead = f"Checks: {counts['passed']:,} passed, {counts['failed']:,} failed"
    if counts["unknown"]:
        lead += f", {counts['unknown']:,} could not be made"
    tables = [
        Table(
            title,
            ["Input", "Check"],
            [[i, f"{r.check}: {r.detail}"] for i, r in results if r.status == status],
        )
        for status, title in (("failed", "Failed"), ("unknown", "Could not be made"))
        if counts[status]
    ]
    lead += f", on {counted(len(report.per_input), 'input')}."
    return Summary(title=f"Checks on {report.source}", lead=[lead], tables=tables)
