"""Creating a run directory and filling it, so that a kill at any moment leaves it readable."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.files import write_atomic, write_json
from agency_eval.records.record import StatelogEvalRecord
from agency_eval.runs import layout
from agency_eval.runs.layout import Config, RunSummary, SummaryRow


class Outcome(msgspec.Struct):
    """How one input ended."""

    error: str | None = None
    cost_usd: float = 0
    unpriced_calls: int = 0


def outcome_of(record: StatelogEvalRecord | None, error: str | None) -> Outcome:
    if record is None:
        return Outcome(error)
    unpriced = sum(
        event.get("kind") == "llm" and not event.get("costUsd") for event in record.events
    )
    return Outcome(error, record.metrics["costUsdTotal"], unpriced)


def check_unused(folder: Path, advice: str) -> None:
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder}: already exists, and a run is never overwritten. {advice}")


@contextlib.contextmanager
def staged_run(folder: Path) -> Iterator[Path]:
    """A hidden folder to fill, which then becomes `folder` in one step."""
    staging = folder.absolute().parent / f".{os.urandom(8).hex()}.tmp"
    try:
        try:
            (staging / layout.INPUTS).mkdir(parents=True)
        except OSError as error:
            raise InputError(
                f"{folder}: can't be made: {error.strerror}. Choose another place."
            ) from None
        yield staging
        try:
            staging.rename(folder)
        except OSError as error:
            raise InputError(
                f"{folder}: can't be made: {error.strerror}. Choose another name."
            ) from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def clear_input(folder: Path) -> None:
    """Remove an earlier attempt. Its record goes first, so what is left never looks successful."""
    if folder.exists():
        (folder / layout.RECORD).unlink(missing_ok=True)
        (folder / layout.ERROR).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)


def finish_input(folder: Path, record: StatelogEvalRecord | None, error: str | None) -> None:
    if error is not None:
        write_atomic(folder / layout.ERROR, error.encode(errors="backslashreplace"))
    if record is not None:
        record.source = f"{layout.INPUTS}/{folder.name}/{layout.STATELOG}"
        write_json(folder / layout.RECORD, record)


def write_summary(
    root: Path, config: Config, folders: Mapping[str, str], outcomes: Mapping[str, Outcome]
) -> RunSummary:
    rows = [
        SummaryRow(
            input_id,
            "success" if outcome.error is None else "error",
            f"{layout.INPUTS}/{folder}/{layout.RECORD}",
            f"{layout.INPUTS}/{folder}/{layout.STATELOG}",
            f"{layout.INPUTS}/{folder}/{layout.WORKDIR}",
            error_message=outcome.error,
        )
        for input_id, folder in folders.items()
        if (outcome := outcomes.get(input_id))
    ]
    errors = sum(row.status == "error" for row in rows)
    summary = RunSummary(
        run_id=config.run_id,
        run_dir=".",
        agent_label=config.agent_label,
        inputs=rows,
        ok_count=len(rows) - errors,
        error_count=errors,
        input_count=len(folders),
        cost_usd=sum(outcome.cost_usd for outcome in outcomes.values()) or None,
        unpriced_calls=sum(outcome.unpriced_calls for outcome in outcomes.values()),
    )
    write_json(root / layout.SUMMARY, summary)
    return summary
