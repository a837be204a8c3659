"""Reading rows: CSV as people and spreadsheets save it, workbooks, JSON Lines, JSON or YAML."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from agency_eval.core.columns import LIST_KEYS, column_key, field_at
from agency_eval.core.documents import read_document, read_json_lines
from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_start, read_text
from agency_eval.core.formats import WHAT_IS_READ, format_suffix, refuse_other_tools_files
from agency_eval.core.limits import MAX_LINE_BYTES, MAX_SUITE_BYTES
from agency_eval.core.messages import listed, one_line, warn

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
ROW_SUFFIXES = (*TABLE_SUFFIXES, ".jsonl", ".ndjson")
DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50


def read_table(
    path: StrPath, columns: Collection[str], *, has_any_header: bool = False
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the location, for error messages, and the cells of each row that is not empty.

    The header is the row, and the separator the one, that names most of `columns`. Those come
    back as spelled in `columns`, and other headers as they stand. With `has_any_header`, a table
    that names none of them has its header in the first line.
    """
    spelling = {column_key(name): name for name in columns}
    is_workbook = Path(path).suffix.lower() in WORKBOOK_SUFFIXES
    text = _sheet_with_a_header(path, spelling) if is_workbook else read_text(path, MAX_SUITE_BYTES)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    found = _find_header(text, spelling)
    separator, start = found or (
        (",", 0) if has_any_header and text.strip() else _no_header(path, text)
    )
    # Not StringIO, which takes four bytes for each character.
    lines = itertools.islice(io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8"), start, None)
    del text
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    place = f"{path}, line {start + 1}"
    try:
        titles = next(reader)
        header = _column_names(place, titles, spelling)
        place = f"{path}, line {start + reader.line_num + 1}"
        for cells in reader:
            if any(map(str.strip, cells)) and (cells != titles or len(titles) == 1):
                yield place, _named_cells(place, header, cells, separator)
            place = f"{path}, line {start + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(
            f'{place}: broken quotes ({error}). Close the quote, and write "" inside a cell.'
        ) from None


def _column_names(place: str, titles: list[str], spelling: dict[str, str]) -> list[str]:
    names = [spelling.get(column_key(title), title.strip()) for title in titles]
    if not any(names):
        raise csv.Error("in the header")
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(f"{place}: the column {name!r} is repeated. Rename one.")
    return names


def _named_cells(place: str, header: list[str], cells: list[str], separator: str) -> dict[str, str]:
    named_width = max(index for index, name in enumerate(header) if name) + 1
    if any(map(str.strip, cells[named_width:])):
        raise InputError(
            f"{place}: more cells than the header has names. "
            f"Put quotes around a cell that holds {separator!r}."
        )
    return {name: _trimmed(cell) for name, cell in zip(header, cells, strict=False) if name}


def _trimmed(cell: str) -> str:
    """Remove the padding. Only a quoted cell still has leading spaces: its indentation."""
    cell = cell.rstrip()
    return cell if "\n" in cell or cell.startswith(("  ", "\t")) else cell.lstrip()


def _sheet_with_a_header(path: StrPath, known: dict[str, str]) -> str:
    from agency_eval.core.workbooks import read_sheets

    sheets = list(read_sheets(path))
    with_header = [sheet for sheet in sheets if _find_header(sheet.text, known)]
    if len(with_header) > 1:
        first, *others = (sheet.name for sheet in with_header)
        warn(f"{path}: only the sheet {first!r} is read, and not {listed(others, 5)}.")
    if not sheets:
        return ""
    sheet = (with_header or sheets)[0]
    if sheet.problem:
        raise InputError(f"{path}, sheet {sheet.name!r}: {sheet.problem}")
    return sheet.text


def _no_header(path: StrPath, text: str) -> NoReturn:
    first = one_line(text[:100_000].strip().partition("\n")[0], 200)
    raise InputError(
        f"{path}: none of its columns has a name that is known (it starts {first!r}). Name the "
        "task's with --task-column, or add a header such as task,response."
    )


def _find_header(text: str, known: dict[str, str]) -> tuple[str, int] | None:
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
    return found


def read_rows(path: StrPath, columns: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each row's location, for error messages, and its fields, from a file of any form."""
    suffix = format_suffix(path)
    if suffix in TABLE_SUFFIXES:
        return read_table(path, columns)
    if suffix in DOCUMENT_SUFFIXES:
        return rows_in(path, read_document(path))
    if suffix not in ROW_SUFFIXES and not read_start(path).lstrip(b"\xef\xbb\xbf \r\n").startswith(
        b"{"
    ):
        raise InputError(f"{path}: this kind of file is not read. {WHAT_IS_READ}")
    return _objects(read_json_rows(path))


def read_json_rows(path: StrPath) -> Iterator[tuple[str, Any]]:
    """Read JSON Lines, unless the first line shows them to be in a format that is not read."""
    for number, (place, row) in enumerate(read_json_lines(path)):
        if number == 0:
            refuse_other_tools_files(path, row)
        yield place, row


def rows_in(path: StrPath, document: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the rows of a parsed file, which is a list, an object that holds one, or one row."""
    refuse_other_tools_files(path, document)
    key = list_key(document)
    items = document[key] if key else document if isinstance(document, list) else [document]
    return _objects((f"{path}, item {number}", item) for number, item in enumerate(items, 1))


def list_key(document: Any) -> str | None:
    """Return the key under which another tool's file keeps its rows, if it has one."""
    for key in LIST_KEYS if isinstance(document, dict) else ():
        if isinstance(field_at(document, f"{key}.0"), dict) and key in document:
            return None if document.keys() & {"task", "input", "messages", "question"} else key
    return None


def _objects(rows: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    for place, row in rows:
        if not isinstance(row, dict):
            raise InputError(f"{place}: not an object. Write each row as one, with named fields.")
        yield place, row
