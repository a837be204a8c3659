"""A result's rows as CSV, in which no text can act as a spreadsheet's formula."""

import csv
import io
import re

from agency_eval.core.json_text import well_formed
from agency_eval.reports.key_removal import KeyRemover
from agency_eval.results.rows import Row

_FORMULA = re.compile(r"[\t\r\n]|[\s\x00]*[=+\-@＝＋－＠]")
# Excel takes 32,767 UTF-16 units in a cell, and reads what is left over as new cells.
_LONGEST_CELL = 32_000


def csv_table(rows: list[Row]) -> bytes:
    """Write rows as CSV, with the byte-order mark by which Excel knows UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, rows[0] if rows else ["inputId"]))
    writer.writerows(map(_cell, row.values()) for row in map(KeyRemover(), rows))
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)  # A count reads back from a result's file as a float.
    if not isinstance(value, str):
        return value
    text = well_formed(value)
    if len(units := text.encode("utf-16-le")) > 2 * _LONGEST_CELL:
        kept = units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore")
        text = f"{kept}…[{len(text) - len(kept):,} more characters are left out]"
    return f"'{text}" if _FORMULA.match(text) else text
