"""A skill's `evals.json`, as the inputs of a suite."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.core.columns import field_at
from agency_eval.core.documents import convert
from agency_eval.core.messages import warn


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
    for number, row in enumerate(document["evals"], 1):
        place = f"{source}, eval {number}"
        written = convert(row, _Eval, place)
        others = {name: row[name] for name in row if name not in _Eval.__struct_fields__}
        statements = map(_statement, [*(written.expectations or ()), *(written.assertions or ())])
        yield (
            place,
            others
            | {
                "task": _with_files(source, written.prompt, written.files or []),
                "goal": written.expected_output,
                "checks": [{"meets": statement} for statement in statements if statement],
            },
        )


def _statement(expectation: Any) -> str | None:
    """Return what a judge is to confirm. One with a type is meant for a script of the skill's."""
    if isinstance(expectation, dict) and "type" not in expectation:
        expectation = expectation.get("text") or expectation.get("description")
    if isinstance(expectation, str):
        return expectation.strip()
    warn("the skill's assertions that are not sentences are not applied. Write them as sentences.")
    return None


def _with_files(source: Path, prompt: str, names: list[str]) -> str:
    """Tell the agent where its files are. It works in the project, which holds them."""
    folder = Path(os.path.abspath(source)).parent
    paths = []
    for name in names:
        # They are relative to the skill, in whose evals/ the suite usually is.
        found = [root / name for root in (folder.parent, folder) if os.path.exists(root / name)]
        if found:
            paths.append(os.path.relpath(found[0]))
        else:
            warn(f"{source}: its file {name!r} is not in the skill's folder, so it is left out.")
    return f"{prompt}\n\nInput files: {', '.join(paths)}" if paths else prompt
