import os
from typing import Any

import click

from agency_eval.analysis.options import GateOptions
from agency_eval.api.report import check_report_path, folder_of, result_in, write_report
from agency_eval.cli.exit_codes import gate_exit_code
from agency_eval.cli.flags import flag, flags
from agency_eval.cli.help import command_named
from agency_eval.cli.output import say
from agency_eval.core.errors import InputError
from agency_eval.core.files import write_json
from agency_eval.core.options import Heading
from agency_eval.engine.options import LabelOptions
from agency_eval.engine.result_paths import check_result_path
from agency_eval.reports.summaries import summarise
from agency_eval.reports.terminal import terminal_text
from agency_eval.results.loading import Result
from agency_eval.runs.options import RunsDirOptions
from agency_eval.runs.reading import find_run


@command_named(
    "report",
    "old.vs.new.verdict.json -o report.html -o rows.csv",
    "old.vs.new.verdict.json --labels labels.jsonl --fail-if worse",
    "runs/new",
)
@click.argument("source", metavar="FILE_OR_RUN")
@flag(
    "-o",
    "--out",
    metavar="PATH",
    multiple=True,
    help="Where to write: .html, .md, .xml (JUnit), .csv, or .json for the result itself. May be "
    "repeated.  [default: its name with .html]",
    heading=Heading.WRITING,
)
@flags(LabelOptions)
@flags(GateOptions)
@flags(RunsDirOptions)
def command(
    source: str, out: tuple[str, ...], labels: str | None, runs_dir: str | None, **gate: Any
) -> int:
    """Write a JSON result, or one run, as a report. It calls no judge.

    With --labels, a verdict is concluded again, and its gate sets the exit code.
    """
    source = os.fspath(find_run(source, runs_dir))
    is_run = os.path.isdir(source)
    name = os.path.basename(os.path.abspath(source)) if is_run else source.removesuffix(".json")
    out = out or (f"{name}.html",)
    for path in out:
        (check_result_path if _is_json(path) else check_report_path)(path, [source, labels])
    code = 0
    if labels is not None:
        from agency_eval.api.apply_labels import apply_labels

        verdict = apply_labels(source, labels, **gate)
        result: Result = verdict
        code = gate_exit_code(verdict.gate)
    elif any(value is not None for value in gate.values()):
        raise InputError("here, --fail-if and --tolerance need --labels. Or give them to `judge`.")
    else:
        result = result_in(source)
    if is_run or labels is not None:
        say(terminal_text(summarise(result)) + "\n")
    for path in out:
        if _is_json(path):
            write_json(path, result)
        else:
            write_report(result, path, folder_of(source))
        say(f"Wrote {'result' if _is_json(path) else 'report'} to {path}")
    return code


def _is_json(path: str) -> bool:
    return path.lower().endswith(".json")
