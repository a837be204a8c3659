"""Concluding a verdict again with people's labels, as `--labels` does for `judge` and `report`."""

import os

from msgspec.structs import replace

from agency_eval.analysis.measurements import FailIf
from agency_eval.analysis.options import GateOptions
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_json
from agency_eval.engine.label_matching import match_labels
from agency_eval.engine.labels import log_reader, with_labels
from agency_eval.engine.result_paths import check_result_path
from agency_eval.judges.labels import read_labels
from agency_eval.results.loading import Result, find_source, load_result
from agency_eval.results.verdicts import SuiteVerdict


def apply_labels(
    verdict: Result | StrPath,
    labels: StrPath,
    *,
    fail_if: FailIf | None = None,
    tolerance: float | None = None,
    out: StrPath | None = None,
) -> SuiteVerdict:
    """Return a verdict whose preference, decision and gate are the people's. It calls no judge.

    Args:
        verdict: The verdict on two runs, or the JSON file that holds it.
        labels: A random sample of labelled pairs, as a report's label mode saves it.
        fail_if, tolerance: A gate in place of the verdict's own, as for `judge`.
        out: Where to write the new verdict, if anywhere.

    Example:
        apply_labels("old.vs.new.verdict.json", "labels.jsonl").decision.text
    """
    check_result_path(out, [verdict, labels])
    GateOptions.read({"fail_if": fail_if, "tolerance": tolerance}).check_gate()
    name, near = "this result", ""
    if isinstance(verdict, str | os.PathLike):
        name, near = os.fspath(verdict), os.path.dirname(verdict)
        verdict = verdict if os.path.isdir(verdict) else load_result(verdict)
    if not isinstance(verdict, SuiteVerdict):
        raise InputError(f"{name}: --labels needs a verdict on two runs. Name one of those.")
    if not (verdict.measurements and verdict.runs and verdict.show_budget):
        raise InputError(
            f"{name}: is from an earlier release, and lacks the measurements that labels need. "
            f"Run `agency eval judge A B --labels {labels}` on its runs."
        )
    paths = [find_source(run.path, near) or run.path for run in verdict.runs]
    logs_of = log_reader(paths, verdict.show_budget)
    matched = match_labels(labels, read_labels(labels), verdict.measurements, logs_of)
    rules = (
        replace(verdict.rules, fail_if=fail_if, tolerance=tolerance) if fail_if else verdict.rules
    )
    result = with_labels(replace(verdict, rules=rules), matched)
    if out is not None:
        write_json(out, result)
    return result
