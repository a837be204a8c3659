"""A summary as terminal text."""

from agency_eval.core.messages import one_line, without_ci_commands
from agency_eval.reports.summary import Summary, Table

_WIDEST_NAME = 44


def terminal_text(summary: Summary, rows_shown: int = 5, width: int = 160) -> str:
    """Users' text is kept to one line, so that it can't pose as a line of ours."""
    lists = [_listing(table, rows_shown, width) for table in summary.tables if not table.figures]
    figures = [_figures(table) for table in summary.tables if table.figures]
    lead = [one_line(line, 10_000) for line in summary.lead]
    warnings = [one_line(line, 1000) for line in summary.warnings]
    advice = [one_line(line, 1000) for line in summary.advice]
    closing = [one_line(line, 1000) for line in (*summary.spend, summary.gate) if line]
    blocks = (lead, *lists, warnings, *figures, advice, closing)
    return without_ci_commands("\n\n".join("\n".join(block) for block in blocks if block))


def _listing(table: Table, rows_shown: int, width: int) -> list[str]:
    rows = [(one_line(name, _WIDEST_NAME), remark) for name, remark in table.rows[:rows_shown]]
    indent = max(len(name) for name, _ in rows)
    lines = [f"  {name:{indent}}  {one_line(remark, width)}" for name, remark in rows]
    more = len(table.rows) - len(rows)
    return [f"{table.title}:", *lines, *([f"  and {more:,} more"] if more else [])]


def _figures(table: Table) -> list[str]:
    header = [table.header[0] or table.title, *table.header[1:]]
    rows = [
        [("  " if cell.startswith(" ") else "") + one_line(cell) for cell in row]
        for row in (header, *table.rows)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]
