from typing import Any

import click

from agency_eval.api.import_run import ImportOptions, import_run
from agency_eval.cli.flags import flag, flags
from agency_eval.cli.help import command_named
from agency_eval.cli.output import say
from agency_eval.core.messages import counted, one_line
from agency_eval.core.options import Heading


@command_named("import", 'results.csv -o runs/old --goal "Answer correctly."')
@click.argument("source")
@flag(
    "-o",
    "--out",
    metavar="RUN_DIR",
    required=True,
    help="The run directory to make.",
    heading=Heading.WRITING,
)
@flags(ImportOptions)
def command(source: str, **given: Any) -> None:
    """Make a run from tables, chats, traces, Inspect, Harbor or promptfoo."""
    first = import_run(source, **given)
    for summary in (first, *(first.others or ())):
        what = counted(summary.input_count, "input")
        if summary.later_trials:
            what = f"{summary.trial_count:,} trials of {what}"
        errors = sum(row.status == "error" for row in summary.trials)
        failed = f" ({errors} failed)" if errors else ""
        label = f" ({one_line(summary.agent_label, 200)})" if first.others else ""
        say(f"Imported {what}{failed} into {summary.run_dir}{label}")
