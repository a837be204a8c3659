"""Telling the kinds of source apart, and reading tables."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_lines
from agency_eval.core.messages import one_line
from agency_eval.core.tables import TABLE_SUFFIXES, read_rows
from agency_eval.runs.importing.from_chat import from_chat
from agency_eval.runs.importing.from_otlp import from_otlp
from agency_eval.runs.importing.imported import Imported
from agency_eval.suites.inputs import parse_tags

_TRIAL_COLUMNS = ("trial", "epoch")
_OTLP_START = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"(resourceSpans|batches)"')


class Columns(msgspec.Struct, frozen=True):
    """The columns that the user named. None means the usual name, which may be absent."""

    id: str | None = None
    task: str | None = None
    goal: str | None = None
    response: str | None = None


def read_source(path: StrPath, columns: Columns) -> Iterator[Imported]:
    is_csv = Path(path).suffix.lower() in TABLE_SUFFIXES
    if not is_csv and _OTLP_START.match(
        b"".join(line[:99] for _, line in itertools.islice(read_lines(path), 3))
    ):
        yield from from_otlp(path)
        return
    names = {role: name or role for role, name in msgspec.structs.asdict(columns).items()}
    for place, row in read_rows(
        path, [*names.values(), "input", "expected", *_TRIAL_COLUMNS, "tags", "category"]
    ):
        if is_csv:
            row = {name: cell.strip() for name, cell in row.items()}
        is_chat = isinstance(row.get("messages"), list) and names["response"] not in row
        _require_columns(
            place,
            row,
            msgspec.structs.replace(columns, response=None if is_chat else names["response"]),
        )
        if is_chat:
            imported = from_chat(place, row)
        else:
            response = row[names["response"]]
            task = row.get(names["task"], row.get("input"))
            imported = Imported(
                place=place,
                task=None if task == "" else task,
                output=UNSET if response is None else response,
            )
        imported.id, imported.goal = row.get(names["id"]), row.get(names["goal"])
        imported.expected = UNSET if row.get("expected") in (None, "") else row["expected"]
        imported.trial = next((row[name] for name in _TRIAL_COLUMNS if name in row), None)
        imported.tags = parse_tags(row.get("tags"), [row.get("category") or ""])
        yield imported


def _require_columns(place: str, row: dict[str, Any], columns: Columns) -> None:
    for role, name in msgspec.structs.asdict(columns).items():
        if name is not None and name not in row:
            raise InputError(
                f"{place}: has no {name!r}, only {one_line(', '.join(row))}. "
                f"Complete the row, or name the right column with --{role}-column."
            )
