from typing import Any

import click

from agency_eval.api.compare import compare
from agency_eval.cli import options
from agency_eval.cli.exit_codes import verdict_exit_code
from agency_eval.cli.help import command_named
from agency_eval.cli.results import run_command


@command_named(
    "compare",
    "--agent agent.py --inputs suite.yaml --baseline main --fail-if worse",
    "--agent agent.py --inputs suite.yaml --param model=small --baseline-param model=large",
)
@options.agent_options
@click.option("--baseline", metavar="REVISION", help="Take A from this git revision, such as main.")
@click.option("--baseline-agent", metavar="AGENT", help="Another function, command or URL for A.")
@click.option(
    "--baseline-param",
    "baseline_params",
    metavar="KEY=VALUE",
    multiple=True,
    callback=options.key_values,
    help="A parameter that A has in place of B's. May be repeated.",
)
@click.option("--reuse", metavar="RUN", help="Take A's first trials from this earlier run of it.")
@options.run_options
@click.option(
    "-o", "--out", metavar="PATH", help="Where to write.  [default: runs/ID.verdict.json]"
)
@options.report_option
@options.sampling_options
@options.threshold_option
@options.margin_option
@options.decision_options
@options.judge_option
@options.model_options
def command(resume: str | None, run_id: str | None, **flags: Any) -> int:
    """Run the agent as it is now (B) beside a baseline (A), confirm what broke, and decide."""
    flags |= options.run_to_make_or_resume(resume, run_id)
    for name in ("stop_early", "seed"):  # Left out, they are as stored by what is resumed.
        flags[name] = flags[name] or None
    verdict = run_command(compare, [], flags)
    return verdict_exit_code(verdict) if verdict else 0
