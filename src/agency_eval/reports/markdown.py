"""A summary as Markdown that fits a pull-request comment."""

import re

from agency_eval.core.folders import REPORT_MARK
from agency_eval.core.messages import one_line
from agency_eval.reports.summary import Summary, Table

MAX_CHARACTERS = 65_000
_JOINER = "\u2060"  # Invisible, and enough to stop a mention, an issue link or a bare link.


def markdown(summary: Summary) -> str:
    rows_shown = 25
    while len((text := _render(summary, rows_shown)).encode()) > MAX_CHARACTERS and rows_shown:
        rows_shown //= 2
    return text[:MAX_CHARACTERS]


def _render(summary: Summary, rows_shown: int) -> str:
    blocks = [REPORT_MARK, f"### {_text(summary.title)}", f"**{_text(summary.lead[0], 1000)}**"]
    blocks += [_text(line, 2000) for line in summary.lead[1:]]
    blocks += [f"**{_text(summary.gate)}**"] if summary.gate else []
    blocks += [_text(line, 1000) for line in summary.advice]
    blocks += ["\n".join(f"- {_text(warning, 500)}" for warning in summary.warnings)]
    blocks += [_table(table, rows_shown) for table in summary.tables]
    blocks += [_text(line) for line in summary.spend]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(table: Table, rows_shown: int) -> str:
    rows = table.rows if table.figures else table.rows[:rows_shown]
    rule = ["---"] + ["---:" if table.figures else "---"] * (len(table.header) - 1)
    lines = [list(map(_text, table.header)), rule, *(list(map(_text, row)) for row in rows)]
    more = len(table.rows) - len(rows)
    return (
        f"#### {_text(table.title)}\n\n"
        + "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        + (f"\n\nAnd {more:,} more." if more else "")
    )


def _text(text: str, width: int = 300) -> str:
    text = re.sub(
        r"[@#]|:(?=//|\w+:)|www(?=\.)", rf"\g<0>{_JOINER}", one_line(text, width), flags=re.I
    )
    text = re.sub(r"[\\`*_\[\]|~$#]|!(?=\[)|^[-+=]", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
