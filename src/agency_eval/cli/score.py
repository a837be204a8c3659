from typing import Any

import click

from agency_eval.api.score import ScoreOptions, score
from agency_eval.cli.exit_codes import exit_code
from agency_eval.cli.flags import flags, result_flags
from agency_eval.cli.help import command_named
from agency_eval.cli.results import run_command
from agency_eval.core.settings import PAIR_OPTIONS


@command_named("score", "runs/new --rubric rubric.yaml --min-score 70")
@click.argument("source", metavar="RECORD_OR_RUN")
@flags(ScoreOptions, without=PAIR_OPTIONS)
@result_flags
def command(source: str, **given: Any) -> int:
    """Have the judge rate a record, a statelog or a run from 0 to 100."""
    result = run_command(score, [source], given)
    if result is None:
        return 0
    has_results = any(item.criteria for item in result.per_input)
    return exit_code(
        result.passed if has_results or not result.judge_failures else None,
        result.stopped,
        result.judge_failures,
    )
