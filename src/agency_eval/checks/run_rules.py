"""Checks on the run as a whole. A rule returns None for a pass, or says what happened instead."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agency_eval.checks.check import InterruptPattern
from agency_eval.checks.evidence import Evidence, MissingData
from agency_eval.checks.loading import python_function
from agency_eval.core.files import is_inside
from agency_eval.core.messages import counted, one_line
from agency_eval.core.python_files import split_reference
from agency_eval.core.secrets import without_secrets
from agency_eval.records import response


def no_errors(_: bool, evidence: Evidence) -> str | None:
    if not (errors := evidence.record.errors):
        return None
    first = one_line(f"{errors[0].get('errorType')}: {errors[0].get('message')}", 200)
    return f"{counted(len(errors), 'error')}, starting with {first}"


def no_unfinished_tools(_: bool, evidence: Evidence) -> str | None:
    evidence.require_events()
    names = [str(call.get("tool")) for call in evidence.record.incomplete]
    return f"never finished: {one_line(', '.join(names), 200)}" if names else None


def interrupt(wanted: str | InterruptPattern, evidence: Evidence) -> str | None:
    pattern = InterruptPattern(kind=wanted) if isinstance(wanted, str) else wanted
    raised = evidence.record.interrupts
    for entry in raised:
        if (
            pattern.kind in (None, entry.get("kind"))
            and pattern.outcome in (None, entry.get("outcome"))
            and (pattern.message or "") in str(entry.get("message") or "")
        ):
            return None
    seen = (f"{e.get('kind')} {e.get('message')!r} ({e.get('outcome')})" for e in raised)
    return f"it raised {one_line(', '.join(seen), 300)}" if raised else "no interrupt was raised"


def max_cost_usd(limit: float, evidence: Evidence) -> str | None:
    return _within(limit, response.total_cost(evidence.record), "cost", "it cost ${:g}")


def max_tokens(limit: int, evidence: Evidence) -> str | None:
    return _within(
        limit, response.total_tokens(evidence.record), "token count", "it used {:,} tokens"
    )


def max_llm_calls(limit: int, evidence: Evidence) -> str | None:
    evidence.require_events()
    return _within(limit, evidence.record.metrics["llmCalls"], "count", "it made {:,}")


def max_duration_ms(limit: float, evidence: Evidence) -> str | None:
    return _within(limit, response.duration_ms(evidence.record), "duration", "it took {:,} ms")


def _within(limit: float, amount: float | None, what: str, too_much: str) -> str | None:
    if amount is None:
        raise MissingData(f"no {what} was recorded, or only for some calls")
    return None if round(amount, 12) <= limit else too_much.format(amount)


def python(function: str | Callable[..., Any], evidence: Evidence) -> str | None:
    """The function gets the record. Only True passes: None is also a forgotten return."""
    try:
        if isinstance(function, str):
            if not (evidence.trust_python or _is_project_code(function, os.getcwd())):
                raise MissingData(
                    "a run may only name Python files of the project in the current folder; "
                    "pass the suite as --inputs"
                )
            function = python_function(function)
        answer = function(evidence.record)
    except AssertionError as error:
        return one_line(str(error), 300) or "an assertion failed"
    except MissingData:
        raise
    except Exception as error:
        cause = one_line(without_secrets(str(error)), 300)
        raise MissingData(f"the function raised {type(error).__name__}: {cause}") from None
    if answer is True:
        return None
    if answer is False or isinstance(answer, str):
        return one_line(answer or "the function returned False", 300)
    raise MissingData(f"the function returned {type(answer).__name__}, not True, False or a reason")


@functools.lru_cache(maxsize=256)
def _is_project_code(reference: str, project: str) -> bool:
    """A run may come from anyone, so it can't make us execute a file that came with it."""
    file = Path(split_reference(reference)[0]).resolve()
    folders = [folder for folder in file.parents if is_inside(folder, project)]
    marks = ("pyvenv.cfg", "annotations.jsonl")
    return bool(folders) and not any(
        any((folder / mark).exists() for mark in marks)
        or ((folder / "inputs").is_dir() and any(folder.glob("inputs/*/input.json")))
        for folder in folders
    )
