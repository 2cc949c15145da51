"""A CSV, TSV, xlsx or Parquet file read into a table."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from ppmle.cli.files.conversion import DecimalEvidence, TextColumn, clean_label
from ppmle.cli.files.grid import CellGrid, check_size, text_grid
from ppmle.cli.files.layout import TableLayout, find_layout
from ppmle.cli.files.settings import MAX_BYTES, FileSettings
from ppmle.cli.files.table import DataTable, find_column, quote_names
from ppmle.cli.files.workbooks import sheet_grids
from ppmle.errors import InputError

_XLSX_SIGNATURE = b"PK\x03\x04"  # that of any zip archive
_PARQUET_SIGNATURE = b"PAR1\x15"  # with the byte that follows, as a heading could begin "PAR1"
_MAX_PARQUET_BYTES = 2 * MAX_BYTES  # unpacked; it needs no working copies as text


class _FileColumn(NamedTuple):
    """A column before conversion: its headings, the main one first, and its values."""

    headings: list[str]
    values: pd.Series


def read_table(path: str | Path, settings: FileSettings | None = None) -> DataTable:
    """Read the table in a file. The content decides the format, since extensions often mislead.

    Parameters
    ----------
    path
        The file, or ``-`` for standard input.
    settings
        What the user has said about it.

    Returns
    -------
    DataTable
        Indexed by line, or for Parquet by row, counting from 1.
    """
    settings = settings or FileSettings()
    raw = _read_bytes(path)
    if raw.startswith(_XLSX_SIGNATURE):
        layout = _only_sheet(sheet_grids(raw, settings.sheet), settings)
        return _build_table(_layout_columns(layout), settings, layout.notes)
    if settings.sheet is not None:
        raise InputError("--sheet applies to xlsx workbooks, and this file is not one.")
    if raw.startswith(_PARQUET_SIGNATURE):
        return _build_table(_parquet_columns(raw), settings, notes=[])

    notes: list[str] = []
    grid = text_grid(raw, settings, notes)
    del raw  # to keep the peak of memory down
    layout = find_layout(grid, settings)
    return _build_table(_layout_columns(layout), settings, notes + layout.notes, grid.delimiter)


def _read_bytes(path: str | Path) -> bytes:
    try:
        if str(path) == "-":
            raw = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            _check_bytes(Path(path).stat().st_size)
            with open(path, "rb") as stream:
                raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    _check_bytes(len(raw))  # a pipe has no size until it is read
    if not raw.strip():
        raise InputError("The file is empty.")
    return raw


def _check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"The file is larger than {MAX_BYTES:,} bytes, which is the limit.")


def _only_sheet(grids: Mapping[str, CellGrid], settings: FileSettings) -> TableLayout:
    """Return the layout of the one sheet that has numbers in it, or else of the first."""
    numeric = [name for name, grid in grids.items() if _has_numbers(grid.cells)]
    if len(numeric) > 1:
        raise InputError(
            f"The sheets {quote_names(numeric)} all hold numbers. Choose one with --sheet."
        )
    name = numeric[0] if numeric else next(iter(grids))
    layout = find_layout(grids[name], settings)
    if len(grids) > 1:
        layout.notes.append(f"Read the sheet {name!r}; the others hold no numbers.")
    return layout


def _has_numbers(cells: pd.DataFrame) -> bool:
    """Whether a column has several numbers. A lone one may be a year on a sheet of notes."""
    number = r"[-+]?[0-9][0-9.,e+-]*"
    return any(cells[column].str.fullmatch(number).sum() > 1 for column in cells)


def _layout_columns(layout: TableLayout) -> list[_FileColumn]:
    return [
        _FileColumn(headings, layout.body[column]) for column, headings in layout.headings.items()
    ]


def _parquet_columns(raw: bytes) -> list[_FileColumn]:
    stored = _read_parquet(raw)
    if stored.num_rows == 0:
        raise InputError("The file has no rows of data.")
    index = pd.RangeIndex(1, stored.num_rows + 1, name="row")
    columns = []
    for name, values in zip(stored.column_names, stored.columns):
        if name.startswith("__index_level_"):  # the index that pandas saved
            continue
        if pa.types.is_decimal(values.type):
            values = values.cast(pa.string()).cast(pa.float64())  # by text, to round only once
        if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
            values = values.cast(pa.string())  # labels, as in a text file
        series = values.to_pandas().set_axis(index)
        if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
            series = series.astype("string[pyarrow]").fillna("").str.strip()
        columns.append(_FileColumn([clean_label(name)], series))
    return columns


def _read_parquet(raw: bytes) -> pa.Table:
    """Unpack a Parquet file, once its metadata show that it is within the limits."""
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(raw))
        metadata = file.metadata
        check_size(metadata.num_rows, metadata.num_columns)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        if sum(group.total_byte_size for group in groups) > _MAX_PARQUET_BYTES:
            raise InputError(
                f"The file unpacks to more than {_MAX_PARQUET_BYTES:,} bytes, the limit."
            )
        return file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The file is not a readable Parquet file ({error}).") from error


def _build_table(
    columns: list[_FileColumn],
    settings: FileSettings,
    notes: list[str],
    delimiter: str | None = None,
) -> DataTable:
    """Convert the columns of text, and keep what went wrong with each for when it is used."""
    headings = _name_columns(columns)
    values = {name: column.values for name, column in zip(headings, columns)}
    unconverted = {
        name: TextColumn(name, series)
        for name, series in values.items()
        if isinstance(series.dtype, pd.StringDtype)
    }
    as_labels = {find_column(name, headings) for name in settings.as_text}
    for name in as_labels - unconverted.keys():  # Parquet's numbers, which were never text
        values[name] = values[name].astype("category")

    evidence = _decimal_evidence(unconverted.values(), settings, delimiter)
    faults: dict[str, str] = {}
    cautions: dict[str, list[str]] = {name: [] for name in unconverted}
    for name in list(unconverted):
        column = unconverted.pop(name)  # so that its working copies are freed after its turn
        if name in as_labels:
            values[name] = column.as_labels()
            continue
        try:
            values[name] = column.convert(evidence, cautions[name])
        except InputError as error:
            values[name] = column.as_labels()
            faults[name] = str(error)

    table = DataTable(values)
    table.headings = headings
    table.unnamed = {name for name, column in zip(headings, columns) if not column.headings}
    table.faults = faults
    table.cautions = cautions
    table.notes = notes
    return table


def _name_columns(columns: list[_FileColumn]) -> dict[str, list[str]]:
    """Give each column a name of its own, and return its headings by that name."""
    all_headings = [
        column.headings or [f"x{position}"] for position, column in enumerate(columns, start=1)
    ]
    uses = Counter(headings[0] for headings in all_headings)
    by_name = {}
    for position, headings in enumerate(all_headings, start=1):
        name = headings[0]
        if uses[name] > 1:
            name = f"{name} (column {position})"
        by_name[name] = headings
    return by_name


def _decimal_evidence(
    columns: Iterable[TextColumn], settings: FileSettings, delimiter: str | None
) -> DecimalEvidence:
    marks = frozenset(column.evident_mark for column in columns if column.evident_mark)
    if delimiter is None:
        # The numbers that a workbook stores as such say nothing about those typed as text.
        marks -= {"."}
    return DecimalEvidence(settings.decimal, marks, delimiter)
