"""The user's own Python checks and metrics: finding them, trusting them and calling them."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, SupportsFloat

from agency_eval.checks.check import Metric, MissingData, Subject
from agency_eval.checks.scores import score_value
from agency_eval.core.files import is_inside
from agency_eval.core.messages import one_line
from agency_eval.core.python_files import import_file, split_reference
from agency_eval.core.secrets import without_secrets

_LARGEST = 1e100  # So that sums of squares stay finite.
_GIVEN: dict[str, Callable[[Subject], Any]] = {
    "record": lambda subject: subject.transcript.record,
    "input": lambda subject: subject.input,
    "transcript": lambda subject: subject.transcript,
    "workdir": lambda subject: subject.left_files().workdir,
}


def python_check(function: str | Callable[..., Any], subject: Subject) -> str | None:
    """Call a Python check. Only True passes, since None may be a forgotten return."""
    try:
        returned = _call(function, subject)
    except AssertionError as error:
        return one_line(str(error), 300) or "an assertion failed"
    if returned is True:
        return None
    if returned is False or isinstance(returned, str):
        return one_line(returned or "the function returned False", 300)
    raise MissingData(
        f"the function returned {type(returned).__name__}, not True, False or a reason"
    )


def metric_value(metric: Metric, subject: Subject) -> float:
    """Call a metric. Raises MissingData unless it returns a finite number."""
    if metric.python is None:
        return score_value(metric.name, subject)
    try:
        returned = _call(metric.python, subject)
    except AssertionError as error:
        raise MissingData(_raised(error)) from None
    with contextlib.suppress(TypeError, OverflowError):
        if isinstance(returned, SupportsFloat) and abs(number := float(returned)) < _LARGEST:
            return number
    raise MissingData(f"the function returned {one_line(repr(returned), 40)}, not a number")


def anchored(reference: str, folder: Path, default_name: str) -> str:
    """Resolve `FILE:FUNCTION` against `folder`, and load it. Raises ValueError if that fails."""
    file, function = split_reference(reference)
    path = (folder / file).resolve()
    # Relative to the project where possible, so that it holds in another checkout.
    shown = os.path.relpath(path) if is_inside(path, ".") else path
    load_function(reference := f"{shown}:{function or default_name}")
    return reference


def load_function(reference: str) -> Callable[..., object]:
    """Import the function that `FILE:FUNCTION` names, or raise ValueError."""
    file, name = split_reference(reference)
    if not os.path.isfile(file):
        raise ValueError(f"no file {file}; a function is named as FILE.py:FUNCTION")
    function = getattr(_module(os.path.abspath(file), os.stat(file).st_mtime_ns), name or "", None)
    if not callable(function):
        raise ValueError(f"{file} has no function {name!r}")
    return function  # type: ignore[no-any-return]


def refusal_of_stored(reference: object) -> str | None:
    """Say why a function that a run names must not be called, or None if it may be.

    A run may come from anyone, so it can't make us execute a file that came with it.
    """
    if not isinstance(reference, str) or _is_project_code(reference, os.getcwd()):
        return None
    return "a run may only name Python files of the project in the current folder"


def _call(function: str | Callable[..., Any], subject: Subject) -> Any:
    try:
        loaded = load_function(function) if isinstance(function, str) else function
        positional, named = _arguments(loaded)
        return loaded(
            *(_GIVEN[name](subject) for name in positional),
            **{name: _GIVEN[name](subject) for name in named},
        )
    except (AssertionError, MissingData):
        raise
    except Exception as error:
        raise MissingData(_raised(error)) from None


def _arguments(function: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """Name what a function asks for, by position and by keyword. An unknown first is the record."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in callables have no signature.
        return ["record"], []
    if not parameters or parameters[0].kind is inspect.Parameter.KEYWORD_ONLY:
        return [], [each.name for each in parameters if each.name in _GIVEN]
    first, *rest = (each.name for each in parameters)
    return [first if first in _GIVEN else "record"], [name for name in rest if name in _GIVEN]


def _raised(error: Exception) -> str:
    cause = one_line(without_secrets(str(error)), 300)
    return f"the function raised {type(error).__name__}: {cause}"


@functools.lru_cache(maxsize=256)
def _module(path: str, _modified: int) -> object:
    try:
        return import_file(Path(path))
    except (Exception, SystemExit) as error:
        raise ValueError(f"{path} can't be imported: {type(error).__name__}: {error}") from None


@functools.lru_cache(maxsize=256)
def _is_project_code(reference: str, project: str) -> bool:
    file = Path(split_reference(reference)[0]).resolve()
    folders = [folder for folder in file.parents if is_inside(folder, project)]
    marks = ("pyvenv.cfg", "annotations.jsonl")
    return bool(folders) and not any(
        any((folder / mark).exists() for mark in marks)
        or ((folder / "inputs").is_dir() and any(folder.glob("inputs/*/input.json")))
        for folder in folders
    )
