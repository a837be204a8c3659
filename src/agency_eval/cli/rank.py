from typing import Any

import click

from agency_eval.api.rank import rank
from agency_eval.cli import options
from agency_eval.cli.exit_codes import exit_code
from agency_eval.cli.help import command_named
from agency_eval.cli.results import run_command


@command_named("rank", "runs/small runs/medium runs/large")
@click.argument("runs", metavar="RUN RUN RUN...", nargs=-1, required=True)
@options.suite_option
@options.out_option
@options.report_option
@options.sampling_options
@options.threshold_option
@options.judge_option
@options.model_options
def command(runs: tuple[str, ...], **flags: Any) -> int:
    """Rank run directories by judging every two of them on every input."""
    ranking = run_command(rank, runs, flags)
    return 0 if ranking is None else exit_code(None, ranking.stopped, ranking.judge_failures)
