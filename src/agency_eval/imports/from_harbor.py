"""One result from each trial of Harbor's jobs. Each job's agent and model is a system."""

import itertools
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from agency_eval.core import json_text
from agency_eval.core.columns import field_at
from agency_eval.core.documents import read_document
from agency_eval.core.errors import InputError
from agency_eval.core.files import is_inside, read_bytes
from agency_eval.core.messages import counted, warn
from agency_eval.imports.from_atif import from_atif, milliseconds_between
from agency_eval.imports.from_rows import add_score
from agency_eval.imports.imported import Imported
from agency_eval.records import fields

RESULT = "result.json"
_CONFIG = "config.json"
_NOT_THE_AGENTS_FAULT = (
    "CancelledError",
    "ApiRateLimitError",
    "ApiUsageLimitError",
    "ApiInternalServerError",
    "ApiOverloadedError",
    "ApiConnectionClosedError",
    "ApiResponseStalledError",
    "NetworkConnectionError",
    "EnvironmentStartTimeoutError",
    "AddTestsDirError",
    "DownloadVerifierDirError",
)


def trial_folders(folder: Path) -> list[Path]:
    """List Harbor's trials in a folder, which may be one trial, a job, or a folder of jobs."""
    for depth in ("", "*/", "*/*/"):
        files = itertools.chain(folder.glob(depth + RESULT), folder.glob(depth + _CONFIG))
        if found := {file.parent for file in files if _is_of_a_trial(file)}:
            return sorted(found)
    return []


def _is_of_a_trial(file: Path) -> bool:
    if not (file.is_file() and b'"trial_name"' in read_bytes(file)):
        return False
    document = read_document(file)
    has_task = any(fields.member(document, key) for key in ("task_name", "task"))
    return has_task and "trial_name" in document


def from_harbor(folders: list[Path]) -> Iterator[Imported]:
    """Read the trials of each job. A task's attempts are its trials."""
    for job, grouped in itertools.groupby(folders, key=lambda folder: folder.absolute().parent):
        results = {folder: _result_in(folder) for folder in grouped}
        _warn_of_unstarted(job, len(results))
        rewards = [reward for result in results.values() for reward in _rewards(result).items()]
        graded = {name for name, value in rewards if value not in (0, 1)}
        # A trial that has no result yet knows its task only by its path.
        names = {
            _task_path(result): result.get("task_name")
            for result in results.values()
            if "task_name" in result
        }
        for folder, result in results.items():
            imported = _imported(folder, result, graded)
            imported.id = (
                result.get("task_name") or names.get(_task_path(result)) or _task_path(result)
            )
            imported.system = _system(job, result)
            yield imported


def _result_in(folder: Path) -> dict[str, Any]:
    """Read a trial's result. One that never ended has only its config."""
    if not (folder / RESULT).is_file():
        return {"config": read_document(folder / _CONFIG)}
    result = read_document(folder / RESULT)
    if not isinstance(result, dict):
        raise InputError(f"{folder / RESULT}: not the result of a trial. Remove the folder.")
    return result


def _warn_of_unstarted(job: Path, found: int) -> None:
    if found > 1 and (job / RESULT).is_file():
        planned = fields.number(fields.member(read_document(job / RESULT), "n_total_trials")) or 0
        if planned > found:
            lacking = counted(int(planned - found), "trial")
            warn(f"{job}: lacks {lacking} that the job was to run. Resume it, and import it again.")


def _task_path(result: dict[str, Any]) -> str:
    """Return the name by which a trial's config knows its task."""
    path = PurePosixPath(str(field_at(result, "config.task.path")))
    return fields.text(field_at(result, "config.task.name")) or path.name


def _system(job: Path, result: dict[str, Any]) -> str:
    agent = field_at(result, "config.agent")
    parts = [fields.member(agent, key) for key in ("name", "import_path", "model_name", "kwargs")]
    return " ".join([f"{job.name}:", *map(json_text.as_text, filter(None, parts))]).rstrip(":")


def _rewards(result: dict[str, Any]) -> dict[str, Any]:
    rewards = field_at(result, "verifier_result.rewards")
    return rewards if isinstance(rewards, dict) else {}


def _imported(folder: Path, result: dict[str, Any], graded: set[str]) -> Imported:
    """Read a trial. `graded` names the rewards that are not just 0 or 1 in its job."""
    steps = [step for step in result.get("step_results") or () if isinstance(step, dict)]
    kind = field_at(result, "exception_info.exception_type")
    if kind in _NOT_THE_AGENTS_FAULT or "task_name" not in result:
        return Imported(place=str(folder), trial=folder.name, is_missing=True)

    places = [folder / "steps" / str(step.get("step_name")) for step in steps] or [folder]
    imported = _joined(str(folder), [_trajectory(place, folder) for place in places])
    imported.trial, imported.is_open_ended = folder.name, True
    imported.tags = [source] if (source := fields.text(result.get("source"))) else []
    _add_usage(imported, steps or [result])
    for name, value in _rewards(result).items():
        add_score(imported, name, value if name in graded else bool(value))
    # The verifier also runs after the agent's time is up, and Harbor goes by its reward.
    if kind and not imported.scores:
        imported.error = f"{kind}: {field_at(result, 'exception_info.exception_message')}"
    return imported


def _trajectory(place: Path, trial: Path) -> Imported:
    """Read what the agent did in a trial or a step. Not every agent writes a trajectory."""
    path = place / "agent" / "trajectory.json"
    if not (path.is_file() and is_inside(path, trial)):
        return Imported(place=str(place), shows_calls=False)
    return from_atif(str(path), read_document(path), path.parent)


def _joined(place: str, steps: list[Imported]) -> Imported:
    """Make one trial of the steps of a task."""
    if len(steps) == 1:
        return steps[0]
    joined = Imported(place=place, task=steps[0].task, output=steps[-1].output)
    for number, step in enumerate(steps, 1):
        joined.events += [
            (span and f"{number}-{span}", None, data) for span, _, data in step.events
        ]
        if step.shows_calls is False:
            joined.shows_calls = False
    return joined


def _add_usage(imported: Imported, steps: list[dict[str, Any]]) -> None:
    """Add what Harbor counted, which leaves out the time to set up and to verify."""

    def total(path: str) -> float | None:
        amounts = [fields.number(field_at(step, path)) for step in steps]
        return None if None in amounts else sum(filter(None, amounts))

    counts = [total(f"agent_result.n_{side}_tokens") for side in ("input", "output")]
    imported.tokens = sum(filter(None, counts)) or imported.tokens
    if (cost := total("agent_result.cost_usd")) is not None:
        imported.cost_usd = cost
    times = [
        milliseconds_between(
            *(field_at(step, f"agent_execution.{end}_at") for end in ("started", "finished"))
        )
        for step in steps
    ]
    if None not in times:
        imported.duration_ms = sum(filter(None, times))
