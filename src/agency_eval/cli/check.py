from typing import Any

import click

from agency_eval.api.check import check
from agency_eval.cli import options
from agency_eval.cli.exit_codes import exit_code
from agency_eval.cli.help import command_named
from agency_eval.cli.results import run_command


@command_named("check", "runs/new", "runs/new --checks checks.yaml --report junit.xml")
@click.argument("source", metavar="RECORD_OR_RUN")
@click.option(
    "--checks", metavar="FILE", help="A JSON or YAML list of checks to apply to every input."
)
@options.suite_option
@options.out_option
@options.report_option
@options.judge_option
@options.model_options
def command(source: str, **flags: Any) -> int:
    """Apply checks to a record, a statelog or a run. Exits 1 unless all pass."""
    result = run_command(check, [source], flags, rows_shown=50)
    if result is None or result.passed:
        return 0
    if result.statuses() & {"failed", "unknown"}:
        return 1
    stopped = result.stopped or "the judge failed. Run the command again to retry those checks."
    return exit_code(None, stopped, [])
