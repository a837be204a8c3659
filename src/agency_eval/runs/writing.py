"""Creating a run directory and filling it, so that a kill at any moment leaves it readable."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from agency_eval.core.errors import InputError
from agency_eval.core.files import write_atomic, write_json
from agency_eval.core.folders import RUNS_GITIGNORE
from agency_eval.records.record import StatelogEvalRecord, UserSpend
from agency_eval.runs import layout
from agency_eval.runs.layout import Config, RunSummary, SummaryRow
from agency_eval.runs.trial import Trial, TrialKey


def check_unused(folder: Path, advice: str) -> None:
    """Refuse a run's folder that already holds something."""
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder}: already exists, and a run is never overwritten. {advice}")


@contextlib.contextmanager
def staged_run(
    folder: Path, *, ignore_in_git: bool, final: Callable[[], Path] | None = None
) -> Iterator[Path]:
    """Yield a hidden folder to fill, which in one step becomes `folder`, or what `final` names."""
    is_new_parent = ignore_in_git and not folder.parent.exists()
    staging = folder.absolute().parent / f".{os.urandom(8).hex()}.tmp"
    try:
        try:
            (staging / layout.INPUTS).mkdir(parents=True)
            if is_new_parent:
                (folder.parent / ".gitignore").write_bytes(RUNS_GITIGNORE)
        except OSError as error:
            raise InputError(
                f"{folder}: can't be made: {error.strerror}. Choose another place."
            ) from None
        yield staging
        try:
            staging.rename(folder := final() if final else folder)
        except OSError as error:
            raise InputError(
                f"{folder}: can't be made: {error.strerror}. Choose another name."
            ) from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def clear_trial(input_folder: Path, trial: int) -> None:
    """Remove an earlier try. Its record goes first, so what is left never looks successful."""
    folder = input_folder / layout.trial_folder(trial)
    if folder.exists():
        (folder / layout.RECORD).unlink(missing_ok=True)
        (folder / layout.ERROR).unlink(missing_ok=True)
        shutil.rmtree(input_folder / layout.workdir(trial), ignore_errors=True)
        shutil.rmtree(folder, ignore_errors=True)


def finish_trial(
    input_folder: Path, trial: int, record: StatelogEvalRecord | None, error: str | None
) -> None:
    """Write a trial's error and record, which marks it as finished."""
    name = layout.trial_folder(trial)
    if error is not None:
        write_atomic(input_folder / name / layout.ERROR, error.encode(errors="backslashreplace"))
    if record is not None:
        record.source = f"{layout.INPUTS}/{input_folder.name}/{name}/{layout.STATELOG}"
        write_json(input_folder / name / layout.RECORD, record)


def write_summary(
    root: Path, config: Config, folders: Mapping[str, str], finished: Mapping[TrialKey, Trial]
) -> RunSummary:
    """Write the summary of a run's trials. `folders` names each input's, in the suite's order."""
    places = {input_id: place for place, input_id in enumerate(folders)}
    rows = [
        _row(input_id, number, f"{layout.INPUTS}/{folders[input_id]}", finished[input_id, number])
        for input_id, number in sorted(finished, key=lambda key: (places[key[0]], key[1]))
    ]
    first = [row for row in rows if row.trial == 1]
    errors = sum(row.status == "error" for row in first)
    costs = [trial.cost_usd for trial in finished.values() if trial.cost_usd is not None]
    summary = RunSummary(
        run_id=config.run_id,
        run_dir=".",
        agent_label=config.agent_label,
        inputs=first,
        ok_count=len(first) - errors,
        error_count=errors,
        input_count=len(folders),
        cost_usd=sum(costs) if costs else None,
        unpriced_calls=sum(trial.unpriced_calls for trial in finished.values()),
        trial_count=len(folders) * config.trials if config.trials else len(rows),
        later_trials=[row for row in rows if row.trial > 1],
        simulated_user=_simulated_user(finished.values()),
    )
    write_json(root / layout.SUMMARY, summary)
    return summary


def _simulated_user(trials: Iterable[Trial]) -> UserSpend | None:
    total = None
    for spend in (trial.user for trial in trials if trial.user):
        total = total or UserSpend()
        total.add(spend.cost_usd, spend.duration_ms)
    return total


def _row(input_id: str, number: int, input_folder: str, trial: Trial) -> SummaryRow:
    folder = f"{input_folder}/{layout.trial_folder(number)}"
    return SummaryRow(
        input_id,
        "success" if trial.status == "ok" else "error",
        f"{folder}/{layout.RECORD}",
        f"{folder}/{layout.STATELOG}",
        f"{input_folder}/{layout.workdir(number)}",
        error_message=trial.error,
        no_response=trial.failure == "no response",
        trial=number,
    )
