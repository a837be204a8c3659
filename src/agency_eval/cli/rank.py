from typing import Any

import click

from agency_eval.api.rank import RankOptions, rank
from agency_eval.cli.exit_codes import exit_code
from agency_eval.cli.flags import flags, result_flags
from agency_eval.cli.help import command_named
from agency_eval.cli.results import run_command


@command_named("rank", "runs/small runs/medium runs/large")
@click.argument("runs", metavar="RUN RUN RUN...", nargs=-1, required=True)
@flags(RankOptions, without=["margin_threshold"])
@result_flags
def command(runs: tuple[str, ...], **given: Any) -> int:
    """Rank run directories by judging every two of them on every input."""
    ranking = run_command(rank, runs, given)
    return 0 if ranking is None else exit_code(None, ranking.stopped, ranking.judge_failures)
