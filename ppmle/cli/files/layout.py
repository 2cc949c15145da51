"""Where the table is in a grid: below titles and headings, above totals and footnotes."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppmle.cli.files.cells import Grid
from ppmle.cli.files.settings import Settings
from ppmle.cli.files.values import MISSING, VALUE, Column, Decimals, clean
from ppmle.errors import InputError

_WINDOW = 200  # rows at each end of the grid that are examined
_SUMMED = 10  # columns in which a total is looked for; it would show in most
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|somme|suma|totale|totaal)\W*", re.I)
_SUMMARY = re.compile(r"(mean|average|avg|median|sd|std|stdev|min|max|count|mittelwert)\W*", re.I)
_REMARK = re.compile(r"#.*|.*:")
_UNIT = re.compile(r"[(\[].*[)\]]")


@dataclass(frozen=True)
class TableLayout:
    """The rows of data, and for each column its headings, of which the first is its name."""

    body: pd.DataFrame
    headings: dict[int, list[str]]
    notes: list[str]


@dataclass(frozen=True)
class _Kinds:
    """Which cells of some rows hold a value, and which hold words."""

    value: pd.DataFrame
    word: pd.DataFrame

    @classmethod
    def of(cls, cells: pd.DataFrame) -> "_Kinds":
        flat = pd.Series(cells.to_numpy().ravel(), dtype="string[pyarrow]").str.lower()
        value = flat.str.fullmatch(VALUE).to_numpy(dtype=bool)
        word = ~value & ~flat.isin(MISSING).to_numpy(dtype=bool)
        shaped = (kind.reshape(cells.shape) for kind in (value, word))
        return cls(*(pd.DataFrame(kind, cells.index, cells.columns) for kind in shaped))


def find_layout(grid: Grid, settings: Settings) -> TableLayout:
    """Find the headings and the rows of data, and say what was left out."""
    cells = grid.cells.loc[: settings.last_line]
    if cells.empty:
        raise InputError("The file is empty.")
    notes: list[str] = []
    numeric = _numeric_columns(cells.iloc[:_WINDOW])
    if settings.header_line is None:
        heading, first = _find_heading(cells.iloc[:_WINDOW], numeric)
    elif settings.header_line and settings.header_line not in cells.index:
        raise InputError(f"Line {settings.header_line} is blank or past the end: it is no header.")
    else:
        heading, first = (
            [settings.header_line] * bool(settings.header_line),
            settings.header_line + 1,
        )
    body = cells.loc[first:]
    if settings.header_line is None:
        _note_skipped(cells.loc[: first - 1].drop(heading[:1]), "above the data", notes)
        if not heading:
            notes.append("The file has no header, so its columns are called x1, x2 and so on.")
    if settings.last_line is None:
        end = _find_end(body, numeric)
        _note_skipped(body.iloc[end:], "below the data", notes)
        body = body.iloc[:end]
    if body.empty:
        raise InputError("The file has a header but no rows of data.")
    _check_fields(grid, body, heading[:1])
    if settings.last_line is None:
        _check_summaries(body, numeric, notes)
    blank = int(np.sum((grid.blank > body.index[0]) & (grid.blank < body.index[-1])))
    if blank:
        notes.append(f"Skipped {blank} blank row{'s' * (blank > 1)} among the data.")
    names = cells.loc[heading].map(clean)
    headings = {k: [name for name in names[k] if name] for k in cells}
    kept = [k for k in cells if (heading and names[k].iloc[0]) or (body[k] != "").any()]
    return TableLayout(body[kept], {k: headings[k] for k in kept}, notes)


def _numeric_columns(top: pd.DataFrame) -> list[int]:
    """Return the well-filled columns with more values than words, from the first full row on."""
    kinds = _Kinds.of(top)
    values = kinds.value.sum(axis=1)
    start = values.index[np.argmax(values >= values[values > 0].median())]
    counts = kinds.value.loc[start:].sum()
    return list(top.columns[(counts > counts.max() / 2) & (counts >= kinds.word.loc[start:].sum())])


def _find_heading(top: pd.DataFrame, numeric: list[int]) -> tuple[list[int], int]:
    """Return the lines of the heading, the names' first, and the line at which the data start."""
    if not numeric:
        return [top.index[0]], top.index[0] + 1
    kinds = _Kinds.of(top)
    filled = (top != "").sum(axis=1)
    values, words = kinds.value[numeric].sum(axis=1), kinds.word[numeric].sum(axis=1)
    remark = top.apply(lambda row: _is_remark(row[row != ""].iloc[0]), axis=1)
    is_data = (values > words) & ~remark & (filled > filled[values > 0].median() / 2)
    start = top.index[np.argmax(is_data)] if is_data.any() else top.index[-1] + 1
    above = top.loc[(top.index < start) & (words > 0)]
    if above.empty:
        return _no_heading(top), top.index[0]
    # The names are in the row with the most different words; of equals, the nearest to the data.
    used = (top.loc[start:] != "").any() if is_data.any() else slice(None)
    score = above.loc[:, used].apply(
        lambda row: len({c for c in row if c and not _UNIT.fullmatch(c)}), axis=1
    )
    best = list(score.index[score == score.max()])
    while len(best) > 1 and best[-2] == best[-1] - 1 and _may_be_data(top, best[-1], numeric):
        best.pop()
    names = best[-1]
    first = names + 1
    while first in top.index and first < start:
        ruled = not "".join(top.loc[first]).strip("-")
        if not ruled and (first not in above.index or _may_be_data(top, first, numeric)):
            break
        first += 1  # a row of units
    others = [line for line in above.index if names - 1 <= line < first and line != names]
    return [names, *others], first


def _is_remark(cell: str) -> bool:
    """Whether a row that starts with ``cell`` is a comment or an entry such as "Year:"."""
    return bool(_REMARK.fullmatch(cell)) and not re.fullmatch(rf"{VALUE}|#n/a|#\d+", cell.lower())


def _may_be_data(top: pd.DataFrame, line: int, numeric: list[int]) -> bool:
    """Whether a row of words has a number among them, or a label that later rows repeat."""
    row, below = top.loc[line], top.loc[line + 1 :]
    if any(
        re.search(r"(?<![\w/^])\d", cell) and not _UNIT.fullmatch(cell) for cell in row[numeric]
    ):
        return True
    return any(cell and (below[k] == cell).any() for k, cell in row.drop(numeric).items())


def _no_heading(top: pd.DataFrame) -> list[int]:
    """Accept a first row as data only when it cannot be names, as years or 0, 1, 2 can."""
    row = top.iloc[0]
    fractional = any(re.fullmatch(r"[-+]?\d*\.\d+(e[-+]?\d+)?", cell.lower()) for cell in row)
    if not fractional:
        raise InputError(
            f"Line {row.name} ({_shown(row)}) could be the columns' names or the first row of "
            f"data. Give --header-line {row.name} for names, or --header-line 0 for data."
        )
    return []


def _find_end(body: pd.DataFrame, numeric: list[int]) -> int:
    """Return how many rows are data, and not a total or a footnote after them."""
    end = len(body)
    tail = body.iloc[-_WINDOW:]
    kinds = _Kinds.of(tail)
    for line in tail.index[:0:-1] if numeric else []:
        row = tail.loc[line]
        words = row[kinds.word.loc[line]]
        footnote = (row != "").sum() == 1 == len(words) and (row != "").idxmax() <= min(numeric)
        if footnote and len(row) == 1:  # here it could as well be a spoilt value
            footnote = line - 1 not in tail.index or bool(re.match(r"#|```|\D+:", words.iloc[0]))
        total = any(_TOTAL.fullmatch(w) and (body[k] == w).sum() == 1 for k, w in words.items())
        if not (footnote or total):
            break
        end -= 1
    return end


def _check_summaries(body: pd.DataFrame, numeric: list[int], notes: list[str]) -> None:
    """Refuse a last row that may sum the others up, and point out totals among the rows."""
    last = body.iloc[-1]
    named = any(_SUMMARY.fullmatch(c) and (body[k] == c).sum() == 1 for k, c in last.items())
    if named or any(_ends_in_sum(body[k]) for k in numeric[:_SUMMED]):
        raise InputError(
            f"Line {last.name} ({_shown(last)}) looks like a summary of the rows above. Give "
            f"--last-line {last.name - 1} to leave it out, or --last-line {last.name} to keep it."
        )
    for k in body.columns.difference(numeric):
        totals = body.index[body[k].str.fullmatch("(?i)(sub-?)?total").to_numpy(dtype=bool)]
        if len(totals):
            raise InputError(
                f"Line {totals[0]} ({_shown(body.loc[totals[0]])}) looks like a total among the "
                f"data. Remove such rows, or give --last-line {last.name} to keep them."
            )


def _ends_in_sum(text: pd.Series) -> bool:
    column = Column("", text)
    try:
        values = column.convert(Decimals(given=column.decimal or "."), []).to_numpy()
    except InputError:
        return False
    if values.dtype.kind not in "if" or not np.isfinite(values[-1]):
        return False
    others = values[:-1][np.isfinite(values[:-1]) & (values[:-1] != 0)].astype(float)
    # Small counts add up by chance, and so do the last of centred values.
    telling = (len(others) >= 3 and (others % 1).any()) or (len(others) >= 5 and values[-1] > 20)
    return bool(telling and np.isclose(others.sum(), values[-1], rtol=1e-9, atol=0))


def _check_fields(grid: Grid, body: pd.DataFrame, header: list[int]) -> None:
    """Refuse lines whose values may have slipped into the wrong columns."""
    if grid.delimiter is None:
        return
    reference = header[0] if header else body.index[0]
    expected = grid.fields[reference]
    used = 1 + max(np.flatnonzero(grid.cells.loc[reference] != ""))
    fields = grid.fields[body.index]
    wrong = (fields < used) | (body.iloc[:, expected:] != "").any(axis=1)
    if wrong.any():
        line = wrong.idxmax()
        raise InputError(
            f"Line {line} ({_shown(body.loc[line])}) has {fields[line]} field(s), but line "
            f"{reference} has {expected}. Check it for stray or missing separators, or give "
            "--delimiter, --header-line or --last-line."
        )


def _note_skipped(rows: pd.DataFrame, place: str, notes: list[str]) -> None:
    if len(rows):
        lines = f"line {rows.index[0]}"
        if len(rows) > 1:
            lines = f"{len(rows)} lines, from {lines}"
        notes.append(f"Skipped {lines} ({_shown(rows.iloc[0])}), {place}.")


def _shown(row: pd.Series) -> str:
    text = " | ".join(cell for cell in row if cell)
    return repr(text if len(text) <= 50 else text[:47] + "...")
