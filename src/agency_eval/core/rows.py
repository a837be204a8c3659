"""A table of objects, whether it is saved as CSV, JSON Lines, JSON or YAML."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from agency_eval.core.documents import read_document, read_json_lines
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath
from agency_eval.core.tables import TABLE_SUFFIXES, column_key, read_table


def read_rows(path: StrPath, columns: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row after the words that name its place, with `columns` spelled as they are given."""
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: a workbook can't be read. Save the sheet as CSV (UTF-8).")
    if suffix in TABLE_SUFFIXES:
        yield from read_table(path, columns)
        return
    if suffix in (".json", ".yaml", ".yml"):
        document = read_document(path)
        items = enumerate(document if isinstance(document, list) else [document], 1)
        rows: Iterator[tuple[str, Any]] = (
            (f"{path}, item {number}", item) for number, item in items
        )
    else:
        rows = read_json_lines(path)
    spelling = {column_key(name): name for name in columns}
    for place, row in rows:
        if not isinstance(row, dict):
            raise InputError(f"{place}: not an object. Write each row as one, with named fields.")
        yield (
            place,
            {spelling.get(column_key(key)) or key: value for key, value in row.items()} | row,
        )
