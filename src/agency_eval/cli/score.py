from typing import Any

import click

from agency_eval.api.score import score
from agency_eval.cli import options
from agency_eval.cli.exit_codes import exit_code
from agency_eval.cli.help import command_named
from agency_eval.cli.results import run_command


@command_named("score", "runs/new --rubric rubric.yaml --min-score 70")
@click.argument("source", metavar="RECORD_OR_RUN")
@click.option(
    "--goal", metavar="TEXT", help="What success looks like.  [default: each input's goal]"
)
@click.option("--rubric", metavar="FILE", help="A JSON or YAML list of weighted criteria.")
@click.option("--min-score", type=float, help="Exit 1 if the mean is lower.")
@click.option("--samples", type=int, help="Ratings to average for each criterion.  [default: 1]")
@options.suite_option
@options.out_option
@options.report_option
@options.judge_option
@options.model_options
def command(source: str, **flags: Any) -> int:
    """Have the judge rate a record, a statelog or a run from 0 to 100."""
    result = run_command(score, [source], flags)
    if result is None:
        return 0
    has_results = any(item.criteria for item in result.per_input)
    return exit_code(
        result.passed if has_results or not result.judge_failures else None,
        result.stopped,
        result.judge_failures,
    )
