"""Where the table is in a grid: below titles and headings, above totals and footnotes.

Each cell is a *value* (something meant as a number), a *word*, or missing. The columns that hold
mostly values are found first. The data start where those columns turn from words to values, and
the heading is among the rows above. Rows are known by their line in the file, and columns by
their position.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppmle.cli.files.conversion import (
    MISSING_NUMBERS,
    VALUE_PATTERN,
    DecimalEvidence,
    TextColumn,
    clean_label,
)
from ppmle.cli.files.grid import CellGrid
from ppmle.cli.files.settings import FileSettings
from ppmle.errors import InputError

_EXAMINED_ROWS = 200  # at each end of the grid; no title or footnote is longer
_MAX_QUOTED_CHARACTERS = 50  # of a row in a message, which is enough to recognise it

# Small counts add up by chance, and so do the last of centred values. So a last row that equals
# the sum of those above is taken for a total only where chance is unlikely.
_MIN_SUMMED_FRACTIONS = 3  # terms, if some are not integers
_MIN_SUMMED_INTEGERS = 5  # terms, if all are integers
_CHANCE_SUM = 20  # integers often add up to a value this small
_SUM_TOLERANCE = 1e-9  # relative; allows for rounding in the sum, and no more
_SUMMED_COLUMNS = 10  # in which a total is looked for; it would show in most

_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|somme|suma|totale|totaal)\W*", re.I)
_SUMMARY = re.compile(r"(mean|average|avg|median|sd|std|stdev|min|max|count|mittelwert)\W*", re.I)
_REMARK = re.compile(r"#.*|.*:")  # "# a comment", or "Year:"
_FOOTNOTE_START = re.compile(r"#|```|\D+:")  # a comment, a Markdown fence, or "Source: ..."
_UNIT = re.compile(r"[(\[].*[)\]]")  # "(kg)" or "[kg]"
_NUMBER_START = re.compile(r"(?<![\w/^])\d")  # the 3 of "about 3", but not of "m3" or "m^3"
_FRACTION = re.compile(r"[-+]?\d*\.\d+(e[-+]?\d+)?")


@dataclass(frozen=True)
class TableLayout:
    """The table that was found in a grid.

    Attributes
    ----------
    body
        The rows of data, as text.
    headings
        For each column of ``body``, its headings, of which the first is its name.
    notes
        What was left out, for the user.
    """

    body: pd.DataFrame
    headings: dict[int, list[str]]
    notes: list[str]


@dataclass(frozen=True)
class _Heading:
    """Where the heading is.

    Attributes
    ----------
    names_line
        The line that holds the columns' names; None if the file has no header.
    data_line
        The line from which the data start.
    other_lines
        Further lines of the heading, such as units, whose cells also name the columns.
    """

    names_line: int | None
    data_line: int
    other_lines: tuple[int, ...] = ()


def find_layout(grid: CellGrid, settings: FileSettings) -> TableLayout:
    """Find the headings and the rows of data, and say what was left out.

    Raises
    ------
    InputError
        If there are no data, or if it is unclear whether a row belongs to them.
    """
    cells = grid.cells.loc[: settings.last_line]
    if cells.empty:
        raise InputError("The file is empty.")
    top = cells.iloc[:_EXAMINED_ROWS]
    numeric = _numeric_columns(top)
    notes: list[str] = []

    if settings.header_line is None:
        heading = _find_heading(top, numeric)
        notes += _heading_notes(cells, heading)
    else:
        heading = _given_heading(cells, settings.header_line)
    body = cells.loc[heading.data_line :]

    if settings.last_line is None:
        end = len(body) - _count_footer_rows(body, numeric)
        notes += _skipped_notes(body.iloc[end:], "below the data")
        body = body.iloc[:end]
    if body.empty:
        raise InputError("The file has a header but no rows of data.")
    _check_field_counts(grid, body, heading)
    if settings.last_line is None:
        _check_last_row(body, numeric)
        _check_subtotals(body, numeric)
    notes += _blank_row_notes(grid, body)

    headings = _column_headings(cells, body, heading)
    return TableLayout(body[list(headings)], headings, notes)


def _classify(cells: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return which cells hold a value, and which a word, as two masks shaped like ``cells``."""
    flat = pd.Series(cells.to_numpy().ravel(), dtype="string[pyarrow]").str.lower()
    is_value = flat.str.fullmatch(VALUE_PATTERN).to_numpy(dtype=bool)
    is_missing = flat.isin(MISSING_NUMBERS).to_numpy(dtype=bool)
    is_word = ~is_value & ~is_missing
    return (
        pd.DataFrame(is_value.reshape(cells.shape), cells.index, cells.columns),
        pd.DataFrame(is_word.reshape(cells.shape), cells.index, cells.columns),
    )


def _numeric_columns(top: pd.DataFrame) -> list[int]:
    """Return the well-filled columns with more values than words, from the first full row on."""
    is_value, is_word = _classify(top)
    values_per_row = is_value.sum(axis=1)
    typical = values_per_row[values_per_row > 0].median()
    first_full_line = top.index[np.argmax(values_per_row >= typical)]

    values = is_value.loc[first_full_line:].sum()
    words = is_word.loc[first_full_line:].sum()
    well_filled = values > values.max() / 2
    return list(top.columns[well_filled & (values >= words)])


# The heading


def _given_heading(cells: pd.DataFrame, header_line: int) -> _Heading:
    """Return the heading that ``--header-line`` asks for."""
    if header_line == 0:
        return _Heading(names_line=None, data_line=1)
    if header_line not in cells.index:
        raise InputError(f"Line {header_line} is blank or past the end: it is no header.")
    return _Heading(names_line=header_line, data_line=header_line + 1)


def _find_heading(top: pd.DataFrame, numeric: list[int]) -> _Heading:
    """Find the heading among the first rows of the grid."""
    first_line = top.index[0]
    if not numeric:  # nothing tells names from labels, so go by custom
        return _Heading(names_line=first_line, data_line=first_line + 1)

    is_value, is_word = _classify(top)
    values = is_value[numeric].sum(axis=1)
    words = is_word[numeric].sum(axis=1)
    filled = (top != "").sum(axis=1)
    well_filled = filled > filled[values > 0].median() / 2
    is_data = (values > words) & well_filled & ~top.apply(_is_remark, axis=1)
    if is_data.any():
        values_line = is_data.idxmax()
        has_data = (top.loc[values_line:] != "").any()
    else:
        values_line = top.index[-1] + 1
        has_data = pd.Series(True, top.columns)

    candidates = top.index[(top.index < values_line) & (words > 0)]
    if candidates.empty:
        _check_is_not_names(top.iloc[0])
        return _Heading(names_line=None, data_line=first_line)
    names_line = _choose_names_line(top, top.loc[candidates, has_data], numeric)

    # Between the names and the first row of values, pass over rules and rows of units.
    data_line = names_line + 1
    while data_line in top.index and data_line < values_line:
        is_rule = not "".join(top.loc[data_line]).strip("-")
        is_units = data_line in candidates and not _may_be_data(top, data_line, numeric)
        if not (is_rule or is_units):
            break
        data_line += 1

    adjoining = [line for line in candidates if names_line - 1 <= line < data_line]
    other_lines = tuple(line for line in adjoining if line != names_line)
    return _Heading(names_line, data_line, other_lines)


def _choose_names_line(top: pd.DataFrame, candidates: pd.DataFrame, numeric: list[int]) -> int:
    """Return the candidate row with the most different names; of equals, the nearest the data."""
    name_counts = candidates.apply(_count_names, axis=1)
    best = list(name_counts.index[name_counts == name_counts.max()])
    # A first row of data with a word in place of a number ties with the names just above it.
    while len(best) > 1 and best[-2] == best[-1] - 1 and _may_be_data(top, best[-1], numeric):
        best.pop()
    return best[-1]


def _count_names(row: pd.Series) -> int:
    return len({cell for cell in row if cell and not _UNIT.fullmatch(cell)})


def _is_remark(row: pd.Series) -> bool:
    """Whether a row is a comment or an entry such as "Year:", going by its first cell."""
    cell = row[row != ""].iloc[0]
    if not _REMARK.fullmatch(cell):
        return False
    # Cells of data can start with "#" too: #DIV/0!, #N/A, or an identifier such as #12.
    return not re.fullmatch(rf"{VALUE_PATTERN}|#n/a|#\d+", cell.lower())


def _may_be_data(top: pd.DataFrame, line: int, numeric: list[int]) -> bool:
    """Whether a row of words has a number among them, or a label that later rows repeat."""
    row = top.loc[line]
    if any(_NUMBER_START.search(cell) and not _UNIT.fullmatch(cell) for cell in row[numeric]):
        return True
    below = top.loc[line + 1 :]
    labels = row.drop(numeric)
    return any(label and (below[column] == label).any() for column, label in labels.items())


def _check_is_not_names(row: pd.Series) -> None:
    """Accept a first row of values as data only if it cannot be names, as years or 0, 1, 2 can."""
    if not any(_FRACTION.fullmatch(cell.lower()) for cell in row):
        raise InputError(
            f"Line {row.name} ({_quote_row(row)}) could be the columns' names or the first row of "
            f"data. Give --header-line {row.name} for names, or --header-line 0 for data."
        )


def _column_headings(
    cells: pd.DataFrame, body: pd.DataFrame, heading: _Heading
) -> dict[int, list[str]]:
    """Return the headings of each column that has a name or any data."""
    lines = [] if heading.names_line is None else [heading.names_line, *heading.other_lines]
    text = cells.loc[lines].map(clean_label)
    headings = {}
    for column in cells:
        has_name = heading.names_line is not None and text.at[heading.names_line, column] != ""
        if has_name or (body[column] != "").any():
            headings[column] = [name for name in text[column] if name]
    return headings


# The rows of data


def _count_footer_rows(body: pd.DataFrame, numeric: list[int]) -> int:
    """Return how many of the last rows are totals or footnotes. The first row never is."""
    if not numeric:
        return 0
    tail = body.iloc[-_EXAMINED_ROWS:]
    _, is_word = _classify(tail)
    count = 0
    for line in reversed(tail.index[1:]):
        row = tail.loc[line]
        words = row[is_word.loc[line]]
        follows_blank = line - 1 not in tail.index
        is_footnote = _is_footnote(row, words, numeric, follows_blank)
        if not is_footnote and not _has_unique_label(words, _TOTAL, body):
            break
        count += 1
    return count


def _is_footnote(row: pd.Series, words: pd.Series, numeric: list[int], follows_blank: bool) -> bool:
    """Whether a row is one cell of words, no further right than the first column of numbers."""
    filled = row[row != ""]
    is_lone_text = len(filled) == 1 and len(words) == 1
    if not is_lone_text or filled.index[0] > min(numeric):
        return False
    if len(row) > 1:
        return True
    # In a table of one column it could as well be a mistyped value, so it takes a further sign.
    return follows_blank or bool(_FOOTNOTE_START.match(words.iloc[0]))


def _has_unique_label(cells: pd.Series, pattern: re.Pattern[str], body: pd.DataFrame) -> bool:
    """Whether a cell matches ``pattern`` and is not a category that other rows have too."""
    return any(
        pattern.fullmatch(cell) and (body[column] == cell).sum() == 1
        for column, cell in cells.items()
    )


def _check_last_row(body: pd.DataFrame, numeric: list[int]) -> None:
    """Refuse a last row that may be a summary of the others."""
    last = body.iloc[-1]
    is_labelled = _has_unique_label(last, _SUMMARY, body)
    if is_labelled or any(_ends_in_sum(body[column]) for column in numeric[:_SUMMED_COLUMNS]):
        raise InputError(
            f"Line {last.name} ({_quote_row(last)}) looks like a summary of the rows above. Give "
            f"--last-line {last.name - 1} to leave it out, or --last-line {last.name} to keep it."
        )


def _ends_in_sum(text: pd.Series) -> bool:
    """Whether a column's last value is the sum of the others, and hardly by chance."""
    column = TextColumn("", text)
    evidence = DecimalEvidence(given=column.evident_mark or ".")
    try:
        values = column.convert(evidence, notes=[]).to_numpy()
    except InputError:
        return False
    last = values[-1]
    if values.dtype.kind not in "if" or not np.isfinite(last):
        return False

    above = values[:-1]
    terms = above[np.isfinite(above) & (above != 0)].astype(float)
    many_fractions = len(terms) >= _MIN_SUMMED_FRACTIONS and (terms % 1).any()
    large_sum = len(terms) >= _MIN_SUMMED_INTEGERS and last > _CHANCE_SUM
    if not (many_fractions or large_sum):
        return False
    return bool(np.isclose(terms.sum(), last, rtol=_SUM_TOLERANCE, atol=0))


def _check_subtotals(body: pd.DataFrame, numeric: list[int]) -> None:
    """Refuse a row among the data that is labelled as a total."""
    for column in body.columns.difference(numeric):
        is_total = body[column].str.fullmatch("(?i)(sub-?)?total").to_numpy(dtype=bool)
        if is_total.any():
            line = body.index[np.argmax(is_total)]
            raise InputError(
                f"Line {line} ({_quote_row(body.loc[line])}) looks like a total among the "
                f"data. Remove such rows, or give --last-line {body.index[-1]} to keep them."
            )


def _check_field_counts(grid: CellGrid, body: pd.DataFrame, heading: _Heading) -> None:
    """Refuse lines whose values may have slipped into the wrong columns."""
    if grid.delimiter is None:  # a worksheet's cells cannot slip
        return
    reference = body.index[0] if heading.names_line is None else heading.names_line
    expected = grid.field_counts[reference]
    counts = grid.field_counts[body.index]
    # Empty fields at the end of a line do not matter, whether present or absent.
    needed = 1 + max(np.flatnonzero(grid.cells.loc[reference] != ""))
    too_few = counts < needed
    too_many = (body.iloc[:, expected:] != "").any(axis=1)
    wrong = too_few | too_many
    if wrong.any():
        line = wrong.idxmax()
        raise InputError(
            f"Line {line} ({_quote_row(body.loc[line])}) has {counts[line]} field(s), but line "
            f"{reference} has {expected}. Check it for stray or missing separators, or give "
            "--delimiter, --header-line or --last-line."
        )


# Notes for the user


def _heading_notes(cells: pd.DataFrame, heading: _Heading) -> list[str]:
    if heading.names_line is None:
        return ["The file has no header, so its columns are called x1, x2 and so on."]
    skipped = cells.loc[: heading.data_line - 1].drop(heading.names_line)
    return _skipped_notes(skipped, "above the data")


def _skipped_notes(rows: pd.DataFrame, place: str) -> list[str]:
    if len(rows) == 0:
        return []
    lines = f"line {rows.index[0]}"
    if len(rows) > 1:
        lines = f"{len(rows)} lines, from {lines}"
    return [f"Skipped {lines} ({_quote_row(rows.iloc[0])}), {place}."]


def _blank_row_notes(grid: CellGrid, body: pd.DataFrame) -> list[str]:
    among_data = (grid.blank_lines > body.index[0]) & (grid.blank_lines < body.index[-1])
    count = np.count_nonzero(among_data)
    if count == 0:
        return []
    rows = "row" if count == 1 else "rows"
    return [f"Skipped {count} blank {rows} among the data."]


def _quote_row(row: pd.Series) -> str:
    text = " | ".join(cell for cell in row if cell)
    if len(text) > _MAX_QUOTED_CHARACTERS:
        text = text[: _MAX_QUOTED_CHARACTERS - len("...")] + "..."
    return repr(text)
