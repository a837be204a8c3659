from typing import Any

import click

from agency_eval.api.import_run import import_run
from agency_eval.cli import options
from agency_eval.cli.help import command_named
from agency_eval.cli.output import say
from agency_eval.core.messages import counted, one_line


@command_named("import", 'results.csv -o runs/old --goal "Answer correctly."')
@click.argument("source")
@click.option("-o", "--out", metavar="RUN_DIR", required=True, help="The run directory to make.")
@click.option("--goal", metavar="TEXT", help="The goal for results that have none.")
@click.option(
    "--inputs", metavar="SUITE", help="Take goals and checks from this suite, by id or by task."
)
@options.column_options
@click.option("--response-column", metavar="NAME", help="The field of the response.")
@click.option("--trial-column", metavar="NAME", help="The field that tells an input's tries apart.")
@click.option("--system-column", metavar="NAME", help="Make a run for each value of this field.")
@click.option(
    "--score-column",
    "score_columns",
    metavar="NAME",
    multiple=True,
    help="A field with a verdict, or a number of which more is better. May be repeated.",
)
def command(source: str, **flags: Any) -> None:
    """Make a run from tables, chats, traces, Inspect's logs or promptfoo's output."""
    first = import_run(source, **flags)
    for summary in (first, *(first.others or ())):
        what = counted(summary.input_count, "input")
        if summary.later_trials:
            what = f"{summary.trial_count:,} trials of {what}"
        errors = sum(row.status == "error" for row in summary.trials)
        failed = f" ({errors} failed)" if errors else ""
        label = f" ({one_line(summary.agent_label, 200)})" if first.others else ""
        say(f"Imported {what}{failed} into {summary.run_dir}{label}")
