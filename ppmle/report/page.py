"""A report as a list of blocks, which text and HTML both render, so that they say the same."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape

from rich.cells import cell_len

WIDTH = 80  # of printed text, which then fits any terminal
GAP = "  "  # between a table's columns
_NARROWEST = 4  # for a table's first column, however wide the others are

_TONES = {"plain": "", "title": "font-weight:bold", "alarm": "font-weight:bold;color:#c0392b"}


@dataclass(frozen=True)
class Line:
    """A paragraph. ``tone`` is "plain", "title" or "alarm"."""

    text: str
    tone: str = "plain"
    indent: int = 0


@dataclass(frozen=True)
class Table:
    """Rows of text. The columns in ``left`` are aligned left, and the rest right.

    A column with nothing below its heading is not shown.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)


Block = Line | Table


def to_text(blocks: Sequence[Block]) -> str:
    """Render blocks within ``WIDTH`` columns, with a blank line around each table."""
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Line):
            lines += _line_text(block)
            continue
        if lines and lines[-1] != "":
            lines.append("")
        lines += _table_text(_without_empty_columns(block))
        lines.append("")
    return "\n".join(lines).rstrip()


def to_html(blocks: Sequence[Block]) -> str:
    """Render blocks as one element, styled inline so that it needs no style sheet."""
    parts = [
        _table_html(_without_empty_columns(x)) if isinstance(x, Table) else _line_html(x)
        for x in blocks
    ]
    return f'<div class="ppmle" style="max-width:50em">{"".join(parts)}</div>'


def _without_empty_columns(table: Table) -> Table:
    if not table.rows:
        return table
    kept = [k for k, cells in enumerate(zip(*table.rows)) if k == 0 or any(cells)]
    header, *rows = ([row[k] for k in kept] for row in (table.header, *table.rows))
    left = [place for place, k in enumerate(kept) if k in table.left]
    return replace(table, header=header, rows=rows, left=left)


def _printable(text: str) -> str:
    """Keep a name from moving the cursor or breaking the line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _line_text(line: Line) -> list[str]:
    margin = " " * line.indent
    return textwrap.wrap(
        _printable(line.text),
        WIDTH,
        initial_indent=margin,
        subsequent_indent=margin or "  ",
        break_on_hyphens=False,
    )


def _table_text(table: Table) -> list[str]:
    rows = [[_printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows)]
    room_for_names = WIDTH - sum(width + len(GAP) for width in widths[1:])
    widths[0] = min(widths[0], max(room_for_names, _NARROWEST))

    lines = []
    for row in rows:
        # A name too long for its column gets a line of its own, so that no digit is pushed out.
        if cell_len(row[0]) > widths[0]:
            lines += textwrap.wrap(row[0], WIDTH)
            row[0] = ""
            if not any(row):
                continue
        cells = []
        for column, (cell, width) in enumerate(zip(row, widths)):
            padding = " " * (width - cell_len(cell))
            cells.append(cell + padding if column in table.left else padding + cell)
        lines.append(GAP.join(cells).rstrip())
    return lines


def _line_html(line: Line) -> str:
    style = f"margin:.2em 0 .2em {line.indent / 2}em;white-space:pre-wrap;{_TONES[line.tone]}"
    return f'<p style="{style}">{escape(line.text)}</p>'


def _table_html(table: Table) -> str:
    head = _row_html(table.header, "th", table.left)
    body = "".join(_row_html(row, "td", table.left) for row in table.rows)
    style = "margin:.6em 0;border-collapse:collapse;font-variant-numeric:tabular-nums"
    return f'<table style="{style}"><thead>{head}</thead><tbody>{body}</tbody></table>'


def _row_html(row: Sequence[str], tag: str, left: Sequence[int]) -> str:
    cells = []
    for column, cell in enumerate(row):
        side = "left" if column in left else "right"
        indent = ";padding-left:1.6em" if cell.startswith(GAP) else ""
        style = f"text-align:{side};padding:.15em .6em{indent}"
        cells.append(f'<{tag} style="{style}">{escape(cell)}</{tag}>')
    return f"<tr>{''.join(cells)}</tr>"
