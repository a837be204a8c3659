"""The user's own Python checks and metrics: finding them, trusting them and calling them."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, SupportsFloat

from msgspec import UNSET

from agency_eval.checks.check import Metric, MissingData, Subject
from agency_eval.checks.kept import KeptResult, kept_results, require_state
from agency_eval.checks.removed_keys import call_with_keys, lacks_a_key
from agency_eval.checks.scores import score_value
from agency_eval.core.digests import json_digest
from agency_eval.core.files import is_inside
from agency_eval.core.folders import file_digest
from agency_eval.core.messages import one_line
from agency_eval.core.python_files import import_file, split_reference
from agency_eval.core.secrets import without_secrets

_LARGEST = 1e100  # So that sums of squares stay finite.
_GIVEN = ("record", "input", "transcript", "workdir")

Kind = Literal["check", "metric"]


def python_check(function: str | Callable[..., Any], subject: Subject) -> str | None:
    """Make a Python check, unless it was made in the trial's world and has not changed since."""
    return _result("check", function, subject).problem


def metric_value(metric: Metric, subject: Subject) -> float:
    """Work out a metric. Raises MissingData unless it returns a finite number."""
    if metric.python is None:
        return score_value(metric.name, subject)
    return _result("metric", metric.python, subject).value or 0.0


def call_function(kind: Kind, function: str | Callable[..., Any], subject: Subject) -> KeptResult:
    """Call the function of a check or a metric, and say what came of it."""
    return call_with_keys(functools.partial(_outcome, kind, function), subject)


def _outcome(kind: Kind, function: str | Callable[..., Any], subject: Subject) -> KeptResult:
    try:
        returned = _call(function, subject)
    except MissingData as missing:
        return KeptResult(missing=str(missing))
    except AssertionError as error:
        if kind == "metric":
            return KeptResult(missing=_raised(error))
        return KeptResult(problem=one_line(str(error), 300) or "an assertion failed")
    return _as_metric(returned) if kind == "metric" else _as_check(returned)


def takes_workdir(function: str | Callable[..., Any]) -> bool:
    """Say whether a function asks for the files that the trial left."""
    try:
        loaded = load_function(function) if isinstance(function, str) else function
    except ValueError:
        return False
    positional, named = _arguments(loaded)
    return "workdir" in (*positional, *named)


def function_key(kind: Kind, reference: str) -> str:
    """Return the name under which a function's result is kept."""
    return f"{kind} {reference}"


def input_digest(item: Any) -> str:
    """Digest what a function may read of its input, and a later suite may give otherwise."""
    expected = None if item.expected is UNSET else item.expected
    return json_digest([expected, item.metadata, item.tags]).hex()


def _result(kind: Kind, function: str | Callable[..., Any], subject: Subject) -> KeptResult:
    if (result := _kept(kind, function, subject)) is None:
        if subject.input.teardown and takes_workdir(function):
            require_state(subject)
        result = call_function(kind, function, subject)
    if result.missing is not None:
        raise MissingData(result.missing)
    return result


def _kept(kind: Kind, function: object, subject: Subject) -> KeptResult | None:
    if not isinstance(function, str) or (left := subject.find_files()) is None:
        return None
    kept = kept_results(left).get(function_key(kind, function))
    if kept is None or kept.files_digest != input_digest(subject.input):
        return None
    if kept.missing and lacks_a_key(subject.transcript):  # This process may know the key.
        return None
    folder = Path(split_reference(function)[0]).parent
    for name, digest in kept.sources.items():
        if not (folder / name).is_file() or file_digest(folder / name) != digest:
            return None
    return kept


def _as_check(returned: object) -> KeptResult:
    """Only True passes, since None may be a forgotten return."""
    if returned is True:
        return KeptResult()
    if returned is False or isinstance(returned, str):
        return KeptResult(problem=one_line(returned or "the function returned False", 300))
    kind = type(returned).__name__
    return KeptResult(missing=f"the function returned {kind}, not True, False or a reason")


def _as_metric(returned: object) -> KeptResult:
    with contextlib.suppress(TypeError, OverflowError):
        if isinstance(returned, SupportsFloat) and abs(number := float(returned)) < _LARGEST:
            return KeptResult(value=number)
    return KeptResult(missing=f"the function returned {one_line(repr(returned), 40)}, not a number")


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
        transcript = subject.transcript
        given = {"record": transcript.record, "input": subject.input, "transcript": transcript}
        with contextlib.ExitStack() as stack:
            if "workdir" in (*positional, *named):
                given["workdir"] = stack.enter_context(subject.left_files().folder())
            return loaded(*map(given.get, positional), **{name: given[name] for name in named})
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
