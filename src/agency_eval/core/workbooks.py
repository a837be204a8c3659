"""A spreadsheet's sheets as CSV text.

calamine reads the values, of every kind of workbook. It gives no formats or formulas, so openpyxl
reads those.
"""

import contextlib
import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import python_calamine as calamine

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_bytes
from agency_eval.core.limits import MAX_FILE_BYTES, MAX_SUITE_BYTES, MEGABYTE

_MOST_CELLS = 50_000_000
_PLAIN_FORMAT = re.compile(r"(?P<whole>0+)(?:\.(?P<decimals>0+))?(?P<percent>%?)")

_FORMULA = re.compile(rb"<(\w+:)?f[\s/>]")

_Rows = list[list[Any]]


class Sheet(NamedTuple):
    name: str
    text: str
    problem: str | None
    """Names a cell that has no value to read, with the next step."""


def read_sheets(path: StrPath) -> Iterator[Sheet]:
    """Yield each visible sheet."""
    data = read_bytes(path, MAX_SUITE_BYTES)
    try:
        has_formats = "xl/styles.xml" in _zipped_files(path, data)
        has_formulas = _has_formulas(path, data)
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        for sheet in workbook.sheets_metadata:
            is_of_cells = sheet.typ == calamine.SheetTypeEnum.WorkSheet
            if sheet.visible != calamine.SheetVisibleEnum.Visible or not is_of_cells:
                continue
            rows, merged = _read_sheet(path, workbook, sheet.name)
            problem = _error_cell(rows)
            if has_formulas and not problem:
                problem = _unsaved_formula(path, data, sheet.name)
            if has_formats and any(_is_number(value) for row in rows for value in row):
                _apply_formats(path, data, sheet.name, rows)
            _fill_merged_cells(rows, merged)
            yield Sheet(sheet.name, _as_csv(rows), problem)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise _unreadable(path, error) from None


def _unreadable(path: StrPath, error: Exception) -> InputError:
    return InputError(f"{path}: not a workbook that can be read: {error}. Save it again.")


def _zipped_files(path: StrPath, data: bytes) -> list[str]:
    """List the files within a workbook that is an archive, and refuse one that is too large."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return []
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(file.file_size for file in archive.infolist()) > MAX_FILE_BYTES:
        raise InputError(f"{path}: unpacks to over {MAX_FILE_BYTES // MEGABYTE} MB. Split it.")
    return archive.namelist()


def _read_sheet(
    path: StrPath, workbook: calamine.CalamineWorkbook, name: str
) -> tuple[_Rows, list[Any]]:
    """Return a sheet's values, and the first and last corner of each range that is merged."""
    can_merge = not str(path).lower().endswith(".ods")
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=can_merge)
    if sheet.height * sheet.width > _MOST_CELLS:
        raise InputError(f"{path}: has over {_MOST_CELLS:,} cells. Split it.")
    merged = sheet.merged_cell_ranges if can_merge else []
    return sheet.to_python(skip_empty_area=False, preserve_errors=True), list(merged)


def _fill_merged_cells(rows: _Rows, merged: list[Any]) -> None:
    """Repeat a cell that is merged downwards in each of its rows that is not empty."""
    for (top, column), (bottom, _) in merged:
        for row in filter(any, rows[top + 1 : bottom + 1]):
            row[column : column + 1] = rows[top][column : column + 1]


def _error_cell(rows: _Rows) -> str | None:
    """Describe the first cell that holds an error, such as #N/A."""
    for row_number, row in enumerate(rows, 1):
        for column_number, value in enumerate(row, 1):
            if isinstance(value, calamine.CellError):
                from openpyxl.utils import get_column_letter

                cell = f"{get_column_letter(column_number)}{row_number}"
                return f"the cell {cell} holds the error {value.value}. Fix it, or empty it."
    return None


def _has_formulas(path: StrPath, data: bytes) -> bool:
    """Say whether an .xlsx file may have a formula, in a fraction of openpyxl's time."""
    sheets = [name for name in _zipped_files(path, data) if name.startswith("xl/worksheets/")]
    return any(_FORMULA.search(zipfile.ZipFile(io.BytesIO(data)).read(name)) for name in sheets)


def _unsaved_formula(path: StrPath, data: bytes, name: str) -> str | None:
    """Describe the first formula that has no saved value, as when a script wrote the file."""
    with (
        _xlsx_sheet(path, data, name) as formulas,
        _xlsx_sheet(path, data, name, values=True) as values,
    ):
        written = itertools.chain.from_iterable(formulas.iter_rows())
        saved = itertools.chain.from_iterable(values.iter_rows())
        for cell, result in zip(written, saved, strict=True):
            # One that gives the empty text has no value either, but has the type of a text.
            if cell.data_type == "f" and result.value is None and result.data_type == "n":
                return (
                    f"the formula in {cell.coordinate} has no saved value. Open the file in a "
                    "spreadsheet program, and save it again."
                )
    return None


@contextlib.contextmanager
def _xlsx_sheet(path: StrPath, data: bytes, name: str, *, values: bool = False) -> Iterator[Any]:
    """Open a sheet with openpyxl, for its formulas or for their saved `values`."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # They name what it could not save again.
            workbook = openpyxl.load_workbook(
                io.BytesIO(data), read_only=True, keep_links=False, data_only=values
            )
            with contextlib.closing(workbook):
                sheet: Any = workbook[name]
                sheet.reset_dimensions()  # Some programs write a wrong size.
                yield sheet
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise _unreadable(path, error) from None


def _apply_formats(path: StrPath, data: bytes, name: str, rows: _Rows) -> None:
    """Replace each number of an .xlsx sheet by its text, if its format changes that."""
    with _xlsx_sheet(path, data, name) as sheet:
        cell_rows = sheet.iter_rows(max_row=len(rows), max_col=len(rows[0]))
        for row, cells in zip(rows, cell_rows, strict=False):
            row[:] = map(_formatted, row, cells)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _formatted(value: Any, cell: Any) -> Any:
    """Write a number with the zeros and the percent sign of its format. No digit is rounded off."""
    form = _PLAIN_FORMAT.fullmatch(cell.number_format or "") if _is_number(value) else None
    if form is None:
        return value
    exact = Decimal(f"{abs(value):.15g}").scaleb(2 if form["percent"] else 0)
    whole, _, decimals = f"{exact:f}".partition(".")
    whole = whole.zfill(len(form["whole"]))
    decimals = decimals.ljust(len(form["decimals"] or ""), "0")
    sign = "-" if value < 0 else ""
    point = "." if decimals else ""
    return f"{sign}{whole}{point}{decimals}{form['percent']}"


def _as_csv(rows: _Rows) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_as_shown, row) for row in rows)
    return text.getvalue()


def _as_shown(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)
