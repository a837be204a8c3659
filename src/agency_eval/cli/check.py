from typing import Any

import click

from agency_eval.cli import options
from agency_eval.cli.results import check_reports, present
from agency_eval.judging.checking import check


@click.command("check")
@click.argument("source", metavar="RECORD_OR_RUN")
@click.option(
    "--checks", metavar="FILE", help="A JSON or YAML list of checks to apply to every input."
)
@options.suite_option
@options.out_option
@options.report_option
def command(source: str, reports: tuple[str, ...], **flags: Any) -> int:
    """Apply behavioural checks to a record, a statelog or a run. Exits 1 unless all pass."""
    check_reports(reports, [source], flags)
    result = check(source, **flags)
    present(result, flags["out"], reports, rows_shown=50)
    return 0 if result.passed else 1
