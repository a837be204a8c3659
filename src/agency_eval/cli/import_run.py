from typing import Any

import click

from agency_eval.api.import_run import import_run
from agency_eval.cli.output import say
from agency_eval.core.messages import counted


@click.command("import")
@click.argument("source")
@click.option("-o", "--out", metavar="RUN_DIR", required=True, help="The run directory to make.")
@click.option("--goal", metavar="TEXT", help="The goal for results that have none.")
@click.option(
    "--inputs", metavar="SUITE", help="Take goals and checks from this suite, by id or by task."
)
@click.option("--id-column", metavar="NAME", help="[default: id, or an id made from the task]")
@click.option("--task-column", metavar="NAME", help="[default: task or input]")
@click.option("--goal-column", metavar="NAME", help="[default: goal]")
@click.option("--response-column", metavar="NAME", help="[default: response]")
def command(source: str, **flags: Any) -> None:
    """Make a run from a CSV or JSON Lines table, OTLP JSON traces or OpenAI chat transcripts."""
    summary = import_run(source, **flags)
    what = counted(summary.input_count, "input")
    if summary.later_trials:
        what = f"{summary.trial_count:,} trials of {what}"
    errors = sum(row.status == "error" for row in summary.trials)
    failed = f" ({errors} failed)" if errors else ""
    say(f"Imported {what}{failed} into {summary.run_dir}")
