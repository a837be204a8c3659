"""The options that say which suite to read, and how."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from agency_eval.core.files import StrPath
from agency_eval.core.options import Heading, Options, option, path_option


def _column(holds: str) -> Any:
    return option(None, f"The field, or dotted path, of the {holds}.", metavar="NAME")


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(Options):
    """The names of a table's fields, where they are not the usual ones."""

    heading = Heading.COLUMNS
    id_column: str | None = _column("id")
    task_column: str | None = _column("task")
    goal_column: str | None = _column("goal")
    expected_column: str | None = _column("expected answer")
    tags_column: str | None = _column("tags")

    def columns(self) -> dict[str, str]:
        """Return the field that is named for each role."""
        named = {
            "id": self.id_column,
            "task": self.task_column,
            "goal": self.goal_column,
            "expected": self.expected_column,
            "tags": self.tags_column,
        }
        return {role: field for role, field in named.items() if field}


@dataclass(frozen=True)
class SuiteOptions(ColumnOptions):
    """The inputs to run."""

    heading = Heading.READING
    inputs: StrPath | None = path_option(
        None, "A .json, .jsonl, .yaml, .csv or .xlsx file, a folder or a run.", "SUITE"
    )
    _: KW_ONLY
    goal: str | None = option(
        None, "The goal for inputs without one; alone, one task to run.", metavar="TEXT"
    )
    no_grade: bool = option(False, "Allow inputs with no goal or checks.")
    only: Sequence[str] = option((), "Run only these inputs.", metavar="ID_OR_TAG")
    limit: int | None = option(None, "Run only the first N inputs.", metavar="N")
