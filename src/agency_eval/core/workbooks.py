"""A spreadsheet's sheets as CSV text."""

import csv
import io
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import ParseError

from agency_eval.core.errors import InputError
from agency_eval.core.files import StrPath, read_bytes
from agency_eval.core.limits import MAX_FILE_BYTES, MAX_SUITE_BYTES, MEGABYTE
from agency_eval.core.number_formats import formats_by_cell, formatted

_MOST_CELLS = 50_000_000


def sheets_as_csv(path: StrPath) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each visible sheet."""
    import python_calamine as calamine

    data = io.BytesIO(read_bytes(path, MAX_SUITE_BYTES))
    try:
        parts = zipfile.ZipFile(data).infolist() if zipfile.is_zipfile(data) else []
        if sum(part.file_size for part in parts) > MAX_FILE_BYTES:
            raise InputError(f"{path}: unpacks to over {MAX_FILE_BYTES // MEGABYTE} MB. Split it.")
        data.seek(0)
        can_merge = not str(path).lower().endswith(".ods")
        workbook = calamine.CalamineWorkbook.from_filelike(data)
        for about in workbook.sheets_metadata:
            if about.visible == calamine.SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=can_merge)
                if sheet.height * sheet.width > _MOST_CELLS:
                    raise InputError(f"{path}: has over {_MOST_CELLS:,} cells. Split it.")
                rows, text = sheet.to_python(skip_empty_area=False), io.StringIO()
                if parts:
                    _apply_formats(rows, formats_by_cell(zipfile.ZipFile(data), about.name))
                # A cell that is merged down holds for each of its rows.
                for (top, column), (bottom, _) in sheet.merged_cell_ranges if can_merge else ():
                    for row in filter(any, rows[top + 1 : bottom + 1]):
                        row[column : column + 1] = rows[top][column : column + 1]
                csv.writer(text, quoting=csv.QUOTE_ALL).writerows(
                    map(_as_shown, row) for row in rows
                )
                yield about.name, text.getvalue()
    except (calamine.CalamineError, zipfile.BadZipFile, ParseError, KeyError) as error:
        raise InputError(
            f"{path}: not a workbook that can be read: {error}. Save it again."
        ) from None


def _apply_formats(rows: list[list[Any]], formats: dict[tuple[int, int], str]) -> None:
    for (row, column), code in formats.items():
        if row < len(rows) and column < len(rows[row]) and type(rows[row][column]) in (int, float):
            rows[row][column] = formatted(rows[row][column], code)


def _as_shown(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
