"""What differs between two versions, and whether it made them do anything differently."""

from collections.abc import Iterable
from typing import Any

from agency_eval.judges.showing import look_the_same
from agency_eval.records import fields
from agency_eval.runs.reading import Run
from agency_eval.runs.trial import Trial


def differences(a: Run, b: Run) -> list[str]:
    """Name what differs between the versions of two runs, as far as the runs say."""
    names = [f"--param {name}" for name in _differing_keys(a, b, "params")]
    names += _differing_keys(a, b, "uncommitted")
    commits = [fields.text(fields.member(run.provenance.get("git"), "commit")) for run in (a, b)]
    if commits[0] and commits[1] and commits[0] != commits[1]:
        names.append(f"the commit ({commits[0][:8]} against {commits[1][:8]})")
    if a.label != b.label:
        names.append(f"the agent ({a.label} against {b.label})")
    return names


def did_the_same(pairs: Iterable[tuple[Trial, Trial]]) -> bool:
    """Say whether there are pairs of trials, and in each the two did all the same things."""
    pairs = list(pairs)
    if not (pairs and all(_ended_the_same(a, b) for a, b in pairs)):
        return False
    # This reads the transcripts again, and so comes last.
    return all(a.shown and b.shown and look_the_same(a.shown, b.shown) for a, b in pairs)


def _ended_the_same(a: Trial, b: Trial) -> bool:
    results_a, results_b = ([result.status for result in trial.checks] for trial in (a, b))
    return a.status == b.status != "missing" and (a.response, results_a) == (b.response, results_b)


def _differing_keys(a: Run, b: Run, name: str) -> list[str]:
    tables: list[dict[str, Any]] = []
    for run in (a, b):
        table = run.provenance.get(name)
        tables.append(table if isinstance(table, dict) else {})
    return [key for key in tables[0] | tables[1] if tables[0].get(key) != tables[1].get(key)]
