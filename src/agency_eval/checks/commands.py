"""Checks that run a command on what a trial left. Each runs once, and its result is kept."""

from pathlib import Path

from agency_eval.checks.check import Command, MissingData, Subject
from agency_eval.checks.kept import KeptResult, keep_results, kept_results, require_state
from agency_eval.core import json_text
from agency_eval.core.folders import folder_digest


def command(wanted: str | Command, subject: Subject) -> str | None:
    """Return what the command made of this trial. It is run only if the check is trusted."""
    wanted, left = as_command(wanted), subject.left_files()
    key = command_key(wanted)
    kept = kept_results(left).get(key)
    if not subject.is_trusted:
        if kept is None:
            raise MissingData("a command that only a run names is not run; pass --inputs SUITE")
        return _problem(kept)
    digest = folder_digest(Path(wanted.files)) if wanted.files else None
    # A program that could not be found may have been installed since.
    is_worth_retrying = (
        kept and kept.missing and not (subject.input.setup or subject.input.teardown)
    )
    if kept is None or kept.files_digest != digest or is_worth_retrying:
        require_state(subject)
        kept = KeptResult(digest, left.run(wanted))
        keep_results(left, {key: kept})
    return _problem(kept)


def as_command(written: str | Command) -> Command:
    return Command(written) if isinstance(written, str) else written


def command_key(wanted: Command) -> str:
    """Return the name under which a command's result is kept."""
    return json_text.encode(wanted).decode()


def _problem(kept: KeptResult) -> str | None:
    if kept.missing is not None:
        raise MissingData(kept.missing)
    return kept.problem
