import os
import re
from typing import Any

import click

from agency_eval.api.judge import JudgeOptions, judge
from agency_eval.cli.exit_codes import verdict_exit_code
from agency_eval.cli.flags import flags, result_flags
from agency_eval.cli.help import command_named
from agency_eval.cli.results import run_command
from agency_eval.results.verdicts import SuiteVerdict


@command_named(
    "judge",
    "runs/old runs/new --fail-if worse --report report.html",
    "runs/old runs/new --labels labels.jsonl",
    'old.eval.json new.eval.json --goal "Name the capital."',
)
@click.argument("a")
@click.argument("b")
@flags(JudgeOptions)
@result_flags
def command(a: str, b: str, **given: Any) -> int:
    """Compare two eval records, statelogs or runs. A is the baseline, B the candidate."""
    given["out"] = given["out"] or f"{_stem(a)}.vs.{_stem(b)}.verdict.json"
    verdict = run_command(judge, [a, b], given)
    return verdict_exit_code(verdict) if isinstance(verdict, SuiteVerdict) else 0


def _stem(path: str) -> str:
    return re.sub(
        r"(\.eval\.json|\.statelog\.jsonl|\.jsonl)$", "", os.path.basename(os.path.abspath(path))
    )
