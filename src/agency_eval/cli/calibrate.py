from typing import Any

import click

from agency_eval.api.calibrate import CalibrateOptions, calibrate
from agency_eval.cli.exit_codes import exit_code
from agency_eval.cli.flags import flag, flags, result_flags
from agency_eval.cli.help import command_named
from agency_eval.cli.results import run_command
from agency_eval.core.options import Heading
from agency_eval.core.settings import JUDGE_DEFAULT


@command_named("calibrate", "labels.jsonl --judge openai:gpt-6-luna")
@click.argument("labels", metavar="FILE")
@flag(
    "--judge",
    metavar="PROVIDER:MODEL",
    multiple=True,
    help=f"A judge. Repeat it to compare several.  [default: {JUDGE_DEFAULT}]",
    heading=Heading.JUDGE,
)
@flags(CalibrateOptions, without=("judge", "margin_threshold"))
@result_flags
def command(labels: str, **given: Any) -> int:
    """Measure a judge against labelled pairs, each with id, goal, a, b and label (A, B or tie)."""
    given["judge"] = given["judge"] or None
    result = run_command(calibrate, [labels], given)
    if result is None:
        return 0
    stopped = next((judge.stopped for judge in result.judges if judge.stopped), None)
    return exit_code(
        None, stopped, [why for judge in result.judges for why in judge.failed.values()]
    )
