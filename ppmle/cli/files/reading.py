"""A CSV, TSV, xlsx or Parquet file read into a table."""

import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ppmle.cli.files.cells import Grid, check_size, sheet_grids, text_grid
from ppmle.cli.files.layout import TableLayout, find_layout
from ppmle.cli.files.settings import MAX_BYTES, Settings
from ppmle.cli.files.table import DataTable, find_column, listed
from ppmle.cli.files.values import Column, Decimals, clean
from ppmle.errors import InputError

_Columns = list[tuple[list[str], pd.Series]]  # each with its headings


def read_table(path: str | Path, settings: Settings | None = None) -> DataTable:
    """Read the table in a file, or in standard input for ``-``.

    The content decides the format, since extensions often mislead.
    """
    settings = settings or Settings()
    raw = _read_bytes(path)
    notes: list[str] = []
    if raw.startswith(b"PK\x03\x04"):
        layout = _only_sheet(sheet_grids(raw, settings.sheet), settings)
        return _table(_columns(layout), settings, [*notes, *layout.notes], None)
    if settings.sheet is not None:
        raise InputError("--sheet applies to xlsx workbooks, and this file is not one.")
    if raw.startswith(b"PAR1\x15"):
        return _table(_parquet_columns(raw), settings, notes, None)
    grid = text_grid(raw, settings, notes)
    del raw
    layout = find_layout(grid, settings)
    return _table(_columns(layout), settings, [*notes, *layout.notes], grid.delimiter)


def _read_bytes(path: str | Path) -> bytes:
    too_large = InputError(f"The file is larger than {MAX_BYTES:,} bytes, which is the limit.")
    try:
        if str(path) == "-":
            raw = sys.stdin.buffer.read(MAX_BYTES + 1)
        elif Path(path).stat().st_size > MAX_BYTES:
            raise too_large
        else:
            with open(path, "rb") as stream:
                raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    if len(raw) > MAX_BYTES:
        raise too_large
    if not raw.strip():
        raise InputError("The file is empty.")
    return raw


def _only_sheet(grids: Mapping[str, Grid], settings: Settings) -> TableLayout:
    """Return the layout of the one sheet that has numbers in it."""
    filled = [name for name, grid in grids.items() if _has_numbers(grid.cells)] or list(grids)[:1]
    if len(filled) > 1:
        raise InputError(f"The sheets {listed(filled)} all hold numbers. Choose one with --sheet.")
    layout = find_layout(grids[filled[0]], settings)
    if len(grids) > 1:
        layout.notes.append(f"Read the sheet {filled[0]!r}; the others hold no numbers.")
    return layout


def _has_numbers(cells: pd.DataFrame) -> bool:
    return any(cells[k].str.fullmatch(r"[-+]?[0-9][0-9.,e+-]*").sum() > 1 for k in cells)


def _columns(layout: TableLayout) -> _Columns:
    return [(headings, layout.body[k]) for k, headings in layout.headings.items()]


def _parquet_columns(raw: bytes) -> _Columns:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(raw))
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        if sum(group.total_byte_size for group in groups) > 2 * MAX_BYTES:
            raise InputError(f"The file unpacks to more than {2 * MAX_BYTES:,} bytes, the limit.")
        stored = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The file is not a readable Parquet file ({error}).") from error
    if stored.num_rows == 0:
        raise InputError("The file has no rows of data.")
    index = pd.RangeIndex(1, stored.num_rows + 1, name="row")
    columns = []
    for name, values in zip(stored.column_names, stored.columns):
        if pa.types.is_decimal(values.type):
            values = values.cast(pa.string()).cast(pa.float64())  # by text, to round only once
        series = values.to_pandas().set_axis(index)
        if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
            series = series.astype("string[pyarrow]").fillna("").str.strip()
        if not name.startswith("__index_level_"):
            columns.append(([clean(name)], series))
    return columns


def _table(
    columns: _Columns, settings: Settings, notes: list[str], delimiter: str | None
) -> DataTable:
    """Convert the columns of text, and keep what went wrong with each for when it is used."""
    every = [given or [f"x{position}"] for position, (given, _) in enumerate(columns, start=1)]
    counts = Counter(given[0] for given in every)
    names = [
        given[0] if counts[given[0]] == 1 else f"{given[0]} (column {position})"
        for position, given in enumerate(every, start=1)
    ]
    headings = dict(zip(names, every))
    values = {name: series for name, (_, series) in zip(names, columns)}
    text = {n: Column(n, v) for n, v in values.items() if isinstance(v.dtype, pd.StringDtype)}
    labels = {find_column(name, headings) for name in settings.as_text}
    shown = frozenset(column.decimal for column in text.values() if column.decimal)
    # The numbers that a workbook stores as such say nothing about those typed as text.
    decimals = Decimals(settings.decimal, shown if delimiter else shown - {"."}, delimiter)
    faults: dict[str, str] = {}
    cautions: dict[str, list[str]] = {name: [] for name in text}
    for name in labels - text.keys():
        values[name] = values[name].astype("category")
    for name in list(text):
        column = text.pop(name)  # lets its working copies go
        try:
            if name in labels:
                values[name] = column.labels()
            else:
                values[name] = column.convert(decimals, cautions[name])
        except InputError as error:
            values[name], faults[name] = column.labels(), str(error)
    table = DataTable(values)
    table.headings, table.faults, table.cautions, table.notes = headings, faults, cautions, notes
    table.unnamed = {name for name, (given, _) in zip(names, columns) if not given}
    return table
