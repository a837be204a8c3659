from typing import Any

import click

from agency_eval.api.calibrate import calibrate
from agency_eval.cli import options
from agency_eval.cli.exit_codes import exit_code
from agency_eval.cli.help import command_named
from agency_eval.cli.results import run_command


@command_named("calibrate", "labels.jsonl --judge openai:gpt-6-luna")
@click.argument("labels", metavar="FILE")
@options.column_options
@options.out_option
@options.report_option
@options.sampling_options
@options.threshold_option
@click.option(
    "--judge",
    metavar="PROVIDER:MODEL",
    multiple=True,
    help=f"Repeat to compare. {options.JUDGE_HELP}",
)
@options.model_options
def command(labels: str, **flags: Any) -> int:
    """Measure a judge against labelled pairs, each with id, goal, a, b and label (A, B or tie)."""
    result = run_command(calibrate, [labels], flags)
    if result is None:
        return 0
    stopped = next((judge.stopped for judge in result.judges if judge.stopped), None)
    return exit_code(
        None, stopped, [why for judge in result.judges for why in judge.failed.values()]
    )
