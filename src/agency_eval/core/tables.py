"""Reading rows: CSV as people and spreadsheets save it, JSON Lines, JSON or YAML."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from agency_eval.core.documents import read_document, read_json_lines
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_text
from agency_eval.core.limits import MAX_LINE_BYTES, MAX_SUITE_BYTES
from agency_eval.core.messages import one_line

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50


def column_key(name: str) -> str:
    """Normalise a header, so that letter case, spacing and underscores don't matter."""
    return re.sub(r"[\s_\-\ufeff\u200b\"]", "", name).casefold()


def read_table(path: StrPath, columns: Collection[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the location, for error messages, and the cells of each CSV row that is not empty.

    The header is the row, and the separator the one, that names most of `columns`. Those come
    back as spelled in `columns`, and other headers as they stand.
    """
    text = read_text(path, MAX_SUITE_BYTES)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    spelling = {column_key(name): name for name in columns}
    separator, start = _find_header(path, text, spelling)
    lines = itertools.islice(io.StringIO(text, newline=None), start, None)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    place = f"{path}, line {start + 1}"
    try:
        titles = next(reader)
        header = [spelling.get(column_key(cell), cell.strip()) for cell in titles]
        if not any(header):
            raise csv.Error("in the header")
        for name, count in Counter(header).items():
            if name and count > 1:
                raise InputError(f"{place}: the column {name!r} is repeated. Rename one.")
        place = f"{path}, line {start + reader.line_num + 1}"
        for cells in reader:
            if any(map(str.strip, cells)) and (cells != titles or len(titles) == 1):
                yield place, _named_cells(place, header, cells, separator)
            place = f"{path}, line {start + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(
            f'{place}: broken quotes ({error}). Close the quote, and write "" inside a cell.'
        ) from None


def _named_cells(place: str, header: list[str], cells: list[str], separator: str) -> dict[str, str]:
    named_width = max(index for index, name in enumerate(header) if name) + 1
    if any(map(str.strip, cells[named_width:])):
        raise InputError(
            f"{place}: more cells than the header has names. "
            f"Put quotes around a cell that holds {separator!r}."
        )
    return {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _find_header(path: StrPath, text: str, known: dict[str, str]) -> tuple[str, int]:
    top = io.StringIO(text[:1_000_000], newline=None)
    lines = list(itertools.islice(top, _ROWS_ABOVE_HEADER))
    best, found = (0, 0), None
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            cells = [column_key(cell) for cell in line.split(separator)]
            matches = len({cell for cell in cells if cell in known})
            # Equal matches: the wider row, since a one-word title can match a column's name.
            score = (matches, min(2, sum(map(bool, cells))))
            if matches and score > best:
                best, found = score, (separator, number)
        if best[0] and best[1] > 1:
            break
    if found is None:
        first = one_line(next((line for line in lines if line.strip()), ""), 60)
        raise InputError(
            f"{path}: no header row with any of the columns {', '.join(known.values())} "
            f"(the file starts {first!r}). Add one."
        )
    return found


def read_rows(path: StrPath, columns: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each row's location, for error messages, and its fields, from a file of any form.

    Fields that match `columns` are spelled as they are there.
    """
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
