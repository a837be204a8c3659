"""One result from each cell of promptfoo's output. Each prompt and provider is a system."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from agency_eval.core import json_text
from agency_eval.core.columns import field_at
from agency_eval.core.files import StrPath
from agency_eval.imports.from_rows import add_score
from agency_eval.imports.imported import Imported
from agency_eval.records import fields
from agency_eval.suites.inputs import digest, parse_tags

_FAILED_ASSERTION = 1


def promptfoo_results(document: Any) -> list[Any] | None:
    """Return the results, if this is promptfoo's output."""
    for path in ("results.results", "results") if isinstance(document, dict) else ():
        found = field_at(document, path)
        if isinstance(found, list) and found and all(map(is_promptfoo_result, found)):
            return found
    return None


def is_promptfoo_result(row: Any) -> bool:
    return isinstance(row, dict) and row.keys() >= {"vars", "prompt", "provider", "success"}


def from_promptfoo(path: StrPath, results: list[Any]) -> Iterator[Imported]:
    """Read the results. Those that repeat a test are its trials."""
    tries: Counter[tuple[str, str]] = Counter()
    tests: dict[str, list[str]] = {}
    ordered = sorted(enumerate(results, 1), key=lambda entry: _position(entry[1]))
    for number, result in ordered:
        imported = _imported(f"{path}, result {number}", result)
        test = digest(imported.task, field_at(result, "testCase.assert"))
        # Tests with equal variables and other assertions are inputs of their own.
        if test not in (alike := tests.setdefault(digest(imported.task), [])):
            alike.append(test)
        if imported.task is None or alike.index(test):
            imported.id = f"test-{test[:10]}"
        tries[imported.system or "", test] += 1
        imported.trial = tries[imported.system or "", test]
        yield imported


def _position(result: dict[str, Any]) -> list[float]:
    return [fields.number(result.get(key)) or 0 for key in ("promptIdx", "testIdx")]


def _imported(place: str, result: dict[str, Any]) -> Imported:
    output = field_at(result, "response.output")
    imported = Imported(
        place=place,
        system=_system(result),
        task=_task(result["vars"]),
        output=UNSET if output is None else output,
        error=_error(result),
        tags=parse_tags(
            field_at(result, "testCase.metadata.tags"),
            field_at(result, "testCase.metadata.category"),
        ),
        cost_usd=fields.number(result.get("cost")),
        tokens=fields.number(field_at(result, "response.tokenUsage.total")),
    )
    if not field_at(result, "response.cached"):  # That is the cache's time, and not the model's.
        imported.duration_ms = fields.number(result.get("latencyMs"))
    add_score(imported, "success", bool(result["success"]))
    for name, value in (field_at(result, "namedScores") or {}).items():
        add_score(imported, name, value)
    return imported


def _system(result: dict[str, Any]) -> str:
    provider = field_at(result, "provider.label") or field_at(result, "provider.id")
    prompt = field_at(result, "prompt.label") or field_at(result, "prompt.raw")
    return f"{provider}: {prompt} (column {int(_position(result)[0]) + 1})"


def _task(variables: Any) -> Any:
    """Return a test's one variable, or an object of several. promptfoo's own start with "_"."""
    if not isinstance(variables, dict):
        return None
    own = {name: value for name, value in variables.items() if not name.startswith("_")}
    return next(iter(own.values())) if len(own) == 1 else own or None


def _error(result: dict[str, Any]) -> str | None:
    # `error` also holds the reason why an assertion failed.
    is_graded = result.get("failureReason") == _FAILED_ASSERTION or result.get("gradingResult")
    error = field_at(result, "response.error") or (None if is_graded else result.get("error"))
    return json_text.as_text(error) if error else None
