"""What checks found in a trial's world. The world doesn't last, so the run keeps these."""

import contextlib

import msgspec

from agency_eval.checks.check import LeftFiles, MissingData, Subject
from agency_eval.core import json_text
from agency_eval.core.errors import AgencyEvalError, InputError
from agency_eval.core.files import read_json, write_atomic


class KeptResult(msgspec.Struct, rename="camel", omit_defaults=True):
    """What one check or metric found."""

    files_digest: str | None = None
    """Of the hidden tests that a command was given, or the input that a function was."""
    problem: str | None = None
    value: float | None = None
    missing: str | None = None
    """Why it could not be made."""
    sources: dict[str, str] = {}
    """The digest of each file of a function, by its path from the function's folder."""


def kept_results(left: LeftFiles) -> dict[str, KeptResult]:
    """Read what is kept for a trial, by each check's value as JSON."""
    try:
        return read_json(left.results_file, dict[str, KeptResult], "checks' results")
    except InputError:
        return {}


def keep_results(left: LeftFiles, results: dict[str, KeptResult]) -> None:
    """Add to what is kept for a trial."""
    with contextlib.suppress(AgencyEvalError):  # The run may be read-only.
        write_atomic(left.results_file, json_text.encode(kept_results(left) | results, indent=2))


def require_state(subject: Subject) -> None:
    """Refuse to look at a trial's state once its input's teardown may have removed it."""
    if subject.input.teardown:
        raise MissingData("the input's teardown has run, so run the trial again with this check")
