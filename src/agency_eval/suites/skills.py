"""A skill's `evals.json`, as the inputs of a suite."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.core.columns import field_at
from agency_eval.core.documents import convert
from agency_eval.core.messages import listed, warn


class _Eval(msgspec.Struct):
    prompt: str
    expected_output: str | None = None
    """What a good result is like, and not the result itself."""
    files: list[str] | None = None
    expectations: list[Any] | None = None
    assertions: list[Any] | None = None


def is_skills_evals(document: Any) -> bool:
    return isinstance(document, dict) and field_at(document, "evals.0.prompt") is not None


def skill_inputs(source: Path, document: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the place and the fields of each input."""
    lacking: set[str] = set()
    for number, row in enumerate(document["evals"], 1):
        place = f"{source}, eval {number}"
        written = convert(row, _Eval, place)
        others = {name: row[name] for name in row if name not in _Eval.__struct_fields__}
        paths = {name: _path_of(source, name) for name in written.files or ()}
        lacking |= {name for name, path in paths.items() if path is None}
        # The agent works in the project, which holds the files, so it is only told where they are.
        found = ", ".join(filter(None, paths.values()))
        task = f"{written.prompt}\n\nInput files: {found}" if found else written.prompt
        statements = map(_statement, [*(written.expectations or ()), *(written.assertions or ())])
        yield (
            place,
            others
            | {
                "task": task,
                "goal": written.expected_output,
                "checks": [{"meets": statement} for statement in statements if statement],
            },
        )
    if lacking:
        warn(f"{source}: the skill lacks {listed(sorted(lacking))}, which the tasks leave out.")


def _statement(expectation: Any) -> str | None:
    """Return what a judge is to confirm. One with a type is meant for a script of the skill's."""
    if isinstance(expectation, dict) and "type" not in expectation:
        expectation = expectation.get("text") or expectation.get("description")
    if isinstance(expectation, str):
        return expectation.strip()
    warn("the skill's assertions that are not sentences are not applied. Write them as sentences.")
    return None


def _path_of(source: Path, name: str) -> str | None:
    """Find a file, whose name is relative to the skill, in whose evals/ the suite usually is."""
    folder = Path(os.path.abspath(source)).parent
    paths = (folder.parent / name, folder / name)
    return next((os.path.relpath(path) for path in paths if os.path.exists(path)), None)
