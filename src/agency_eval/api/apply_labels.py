"""Concluding a verdict again with people's labels, as `--labels` does for `judge` and `report`."""

import functools
import os

from msgspec.structs import asdict, replace

from agency_eval.analysis.decision import analyse
from agency_eval.analysis.labelling import count_labels
from agency_eval.analysis.measurements import PREFERENCE, FailIf
from agency_eval.api.label_matching import LogReader, Logs, MatchedLabels, match_labels
from agency_eval.api.result_paths import check_result_path
from agency_eval.api.rules import make_rules
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, write_json
from agency_eval.core.secrets import known_secrets
from agency_eval.judges.labels import read_labels
from agency_eval.judges.showing import showings, shown_of
from agency_eval.results.loading import Result, find_source, load_result
from agency_eval.results.verdicts import Labels, SuiteVerdict
from agency_eval.runs.reading import Run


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
    make_rules(fail_if=fail_if, tolerance=tolerance)
    name, near = "this result", ""
    if isinstance(verdict, str | os.PathLike):
        name, near = os.fspath(verdict), os.path.dirname(verdict)
        verdict = verdict if os.path.isdir(verdict) else load_result(verdict)
    if not isinstance(verdict, SuiteVerdict):
        raise InputError(f"{name}: --labels needs a verdict on two runs. Name one of those.")
    if not (verdict.rules and verdict.runs and verdict.show_budget):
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


def with_labels(verdict: SuiteVerdict, labels: MatchedLabels) -> SuiteVerdict:
    """Conclude a verdict again from its measurements, with these labels in place of any others."""
    assert verdict.rules
    rules = replace(verdict.rules, labels="drawn" if labels.has_positions else "unverified")
    inputs = list(map(labels.given_to, verdict.measurements))
    analysis = analyse(inputs, rules)
    own = (finding for finding in verdict.measures if finding.name == PREFERENCE)
    return replace(
        verdict,
        decision=analysis.decision,
        measures=analysis.measures,
        by_tag=analysis.by_tag,
        gate=analysis.gate,
        complete=analysis.is_complete,
        rules=rules,
        measurements=inputs,
        labels=Labels(
            source=labels.source,
            is_random=labels.is_random,
            weight=analysis.judge_weight,
            judge_preference=verdict.labels.judge_preference if verdict.labels else next(own, None),
            **asdict(count_labels(inputs)),
        ),
    )


def log_reader(run_paths: list[str], budget: int) -> LogReader:
    """Make a reader of the logs of two runs' pairs. It opens the runs only if it is used."""
    secrets = frozenset(known_secrets())

    @functools.cache
    def runs() -> list[Run]:
        return [Run(path) for path in run_paths if os.path.isdir(path)]

    def logs_of(input_id: str, trial: int) -> Logs | None:
        found = (run.trial(input_id, trial).transcript for run in runs())
        sides = [shown_of(transcript, "auto") for transcript in found if transcript]
        if len(sides) < 2:
            return None
        a, b = showings(sides, budget, secrets)
        return a.log, b.log

    return logs_of
