"""What differs between two versions, and whether it made them do anything differently."""

import os
from collections.abc import Iterable
from typing import Any

from agency_eval.core.files import read_json
from agency_eval.judges.showing import look_the_same
from agency_eval.records import fields
from agency_eval.runs import layout
from agency_eval.runs.reading import Run
from agency_eval.runs.trial import Trial
from agency_eval.worlds.fingerprint import Fingerprint


def differences(a: Run, b: Run) -> list[str]:
    """Name what differs between the versions of two runs, as far as the runs say."""
    params_a, params_b = _params(a), _params(b)
    names = [f"--param {n}" for n in params_a | params_b if params_a.get(n) != params_b.get(n)]
    if a.label != b.label:
        names.append(f"the agent ({a.label} against {b.label})")
    commit_a, commit_b = _commit(a), _commit(b)
    if (of_a := _fingerprint(a)) and (of_b := _fingerprint(b)):
        names += of_b.differing_files(of_a) + of_b.differing_variables(of_a)
    elif commit_a and commit_b and commit_a != commit_b:
        names.append(f"the commit ({commit_a[:8]} against {commit_b[:8]})")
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
    if a.status == "missing" or a.values.get("tokens") != b.values.get("tokens"):
        return False
    ending_a = (a.status, a.response, a.cost_usd, results_a)
    return ending_a == (b.status, b.response, b.cost_usd, results_b)


def _params(run: Run) -> dict[str, Any]:
    params = run.provenance.get("params")
    return params if isinstance(params, dict) else {}


def _commit(run: Run) -> str | None:
    return fields.text(fields.member(run.provenance.get("git"), "commit"))


def _fingerprint(run: Run) -> Fingerprint | None:
    path = os.path.join(run.path, layout.FINGERPRINT)
    return read_json(path, Fingerprint, "a run's fingerprint") if os.path.isfile(path) else None
