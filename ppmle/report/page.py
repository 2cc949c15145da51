"""A report as a list of blocks, which text and HTML both render, so that they say the same."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from rich.cells import cell_len

WIDTH = 80

_TONES = {"plain": "", "title": "font-weight:bold", "alarm": "font-weight:bold;color:#c0392b"}


@dataclass(frozen=True)
class Line:
    """A paragraph. ``tone`` is "plain", "title" or "alarm"."""

    text: str
    tone: str = "plain"
    indent: int = 0


@dataclass(frozen=True)
class Table:
    """Rows of text. The columns in ``left`` are aligned left, and the rest right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)


Block = Line | Table


def _printable(text: str) -> str:
    """Keep a name from moving the cursor or breaking the line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _table_text(table: Table) -> list[str]:
    rows = [[_printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(cell_len(cell) for cell in column) for column in zip(*rows)]
    # A name too long for its column gets a line of its own, so that no digit is pushed out.
    widths[0] = min(widths[0], max(WIDTH - sum(widths[1:]) - 2 * len(widths[1:]), 4))
    lines = []
    for row in rows:
        if cell_len(row[0]) > widths[0]:
            lines += textwrap.wrap(row[0], WIDTH)
            row[0] = ""
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths)]
        cells = [
            c + gap if k in table.left else gap + c for k, (c, gap) in enumerate(zip(row, gaps))
        ]
        lines.append("  ".join(cells).rstrip())
    return ["", *lines, ""]


def to_text(blocks: Sequence[Block]) -> str:
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Table):
            lines += _table_text(block)[not lines or not lines[-1] :]
        else:
            margin = " " * block.indent
            lines += textwrap.wrap(
                _printable(block.text),
                WIDTH,
                initial_indent=margin,
                subsequent_indent=margin or "  ",
                break_on_hyphens=False,
            )
    return "\n".join(lines).rstrip()


def _table_html(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        sides = ("left" if k in table.left else "right" for k in range(len(cells)))
        return "".join(
            f'<{tag} style="text-align:{side};padding:.15em .6em">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides)
        )

    body = "".join(f"<tr>{row(cells, 'td')}</tr>" for cells in table.rows)
    style = "margin:.6em 0;border-collapse:collapse;font-variant-numeric:tabular-nums"
    head = f"<thead><tr>{row(table.header, 'th')}</tr></thead>"
    return f'<table style="{style}">{head}<tbody>{body}</tbody></table>'


def _line_html(line: Line) -> str:
    style = f"margin:.2em 0 .2em {line.indent / 2}em;{_TONES[line.tone]}"
    return f'<p style="{style}">{escape(line.text)}</p>'


def to_html(blocks: Sequence[Block]) -> str:
    parts = [_table_html(x) if isinstance(x, Table) else _line_html(x) for x in blocks]
    return f'<div class="ppmle" style="max-width:50em">{"".join(parts)}</div>'
