import os
import re
from typing import Any

import click

from agency_eval.cli import options
from agency_eval.cli.results import exit_code, run_judging
from agency_eval.judging.comparing import judge
from agency_eval.judging.verdicts import SuiteVerdict


@click.command("judge")
@click.argument("a")
@click.argument("b")
@click.option("--goal", metavar="TEXT", help="What success looks like. Required for two records.")
@click.option("-o", "--out", metavar="PATH", help="Where to write.  [default: A.vs.B.verdict.json]")
@options.report_option
@options.suite_option
@options.sampling_options
@options.threshold_option
@click.option("--margin-threshold", type=int, help="The lead in wins to exceed.  [default: 0]")
@click.option("--stop-early", is_flag=True, help="Stop as soon as one side is shown to be better.")
@click.option(
    "--seed", type=int, default=0, show_default=True, help="For the order of --stop-early."
)
@click.option(
    "--fail-if",
    type=click.Choice(["worse", "not-better"]),
    help="Exit 1 if B is worse, or unless it is better. A regression fails both.",
)
@click.option(
    "--allow-regressions", type=int, default=0, metavar="N", help="Tolerate N regressed inputs."
)
@options.judge_option
@options.model_options
def command(a: str, b: str, **flags: Any) -> int:
    """Compare two eval records, statelogs or runs. A is the baseline, B the candidate."""
    flags["out"] = flags["out"] or f"{_stem(a)}.vs.{_stem(b)}.verdict.json"
    verdict = run_judging(judge, [a, b], flags)
    if not isinstance(verdict, SuiteVerdict):
        return 0
    failures = [
        entry.detail or "" for entry in verdict.not_counted if entry.reason == "judge failed"
    ]
    has_results = verdict.winner is not None
    return exit_code(
        verdict.gate.passed if verdict.gate else None, verdict.stopped, failures, has_results
    )


def _stem(path: str) -> str:
    return re.sub(
        r"(\.eval\.json|\.statelog\.jsonl|\.jsonl)$", "", os.path.basename(os.path.abspath(path))
    )
