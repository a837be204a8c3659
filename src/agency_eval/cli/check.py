from typing import Any

import click

from agency_eval.api.check import CheckOptions, check
from agency_eval.cli.exit_codes import exit_code
from agency_eval.cli.flags import flags, result_flags
from agency_eval.cli.help import command_named
from agency_eval.cli.results import run_command
from agency_eval.core.settings import PAIR_OPTIONS

_NOT_JUDGED = "the judge failed on some checks, or could not see a file. Each is listed with why."


@command_named("check", "runs/new", "runs/new --checks checks.yaml --report junit.xml")
@click.argument("source", metavar="RECORD_OR_RUN")
@flags(CheckOptions, without=("samples", *PAIR_OPTIONS))
@result_flags
def command(source: str, **given: Any) -> int:
    """Apply checks to a record, a statelog or a run. Exits 1 unless all pass."""
    result = run_command(check, [source], given, rows_shown=50)
    if result is None or result.passed:
        return 0
    if result.statuses() & {"failed", "unknown"}:
        return 1
    stopped = result.stopped or _NOT_JUDGED
    return exit_code(None, stopped, [])
