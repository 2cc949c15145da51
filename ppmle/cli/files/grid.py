"""The bytes of a text file, split into a grid of text cells."""

from __future__ import annotations

import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
from clevercsv import Detector

from ppmle.cli.files.settings import MAX_CELLS, MAX_COLUMNS, FileSettings
from ppmle.errors import InputError

# A table of numbers has too few letters to tell code pages apart: given the choice, chardet takes
# most short Western headings for Cyrillic or Japanese. So the commonest is the only candidate.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE_CHARACTERS = 30_000  # enough to show the delimiter; CleverCSV is slow on a whole file
_BATCH_ROWS = 500  # held as Python strings, which take ten times the memory of Arrow's
_NO_DELIMITER = "\x1f"  # for a single column: a character that text does not contain

NumberedRow = tuple[int, Sequence[str]]  # the line on which a row starts, and its cells


@dataclass(frozen=True)
class CellGrid:
    """The rows of a file that are not blank.

    Attributes
    ----------
    cells
        Text without surrounding spaces, indexed by line, in columns numbered from 0. Short rows
        are filled with "".
    field_counts
        How many fields each line had.
    blank_lines
        The numbers of the lines that were blank.
    delimiter
        What separated the fields; None for a worksheet.
    """

    cells: pd.DataFrame
    field_counts: pd.Series
    blank_lines: np.ndarray
    delimiter: str | None


def check_size(rows: int, columns: int) -> None:
    """Refuse a table past the limits."""
    if columns > MAX_COLUMNS:
        raise InputError(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"The table has more than {MAX_CELLS:,} cells, which is the limit.")


def text_grid(raw: bytes, settings: FileSettings, notes: list[str]) -> CellGrid:
    """Read delimited text, and add to ``notes`` what the user should know about how."""
    encoding = settings.encoding or _encoding(raw, notes)
    try:
        sample = _first_lines(raw, encoding)
        delimiter = settings.delimiter or _delimiter(sample)
        check_size(raw.count(b"\n"), 1)
        return collect(_csv_rows(_text_stream(raw, encoding), delimiter), delimiter)
    except (UnicodeError, LookupError) as error:
        message = f"The file cannot be read as {encoding} ({error}). Name its --encoding."
        raise InputError(message) from error


def _encoding(raw: bytes, notes: list[str]) -> str:
    encoding = chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            "The file has control characters, so it does not seem to be text, and it is not xlsx "
            "or Parquet. Save it as one of those, or name its --encoding if it is text."
        )
    if not encoding.lower().startswith(("utf", "ascii")):
        notes.append(f"Read the text as {encoding}. If names look wrong, give --encoding.")
    return encoding


def _text_stream(raw: bytes, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(raw), encoding)


def _first_lines(raw: bytes, encoding: str) -> str:
    """Return the start of the text, without a last line that would be cut short."""
    sample = _text_stream(raw, encoding).read(_SAMPLE_CHARACTERS).replace("\0", " ")
    if len(sample) < _SAMPLE_CHARACTERS:
        return sample
    complete_lines, _, _ = sample.rpartition("\n")
    return complete_lines or sample


def _delimiter(sample: str) -> str:
    """Return the character that separates the columns of ``sample``."""
    candidates = [";", "\t", "|"]
    # Commas that all stand between digits belong to numbers: a header would have had one too.
    if re.search(r"(?<!\d),|,(?!\d)", sample):
        candidates.append(",")
    dialect = Detector().detect(sample, delimiters=candidates, method="consistency")
    if dialect is None:
        raise InputError("Cannot tell what separates the columns. Give --delimiter.")
    if dialect.delimiter == "," and _may_be_one_column(sample):
        raise InputError(
            "Lines like 12,5 under a heading with a comma could be one number or two. Give "
            "--delimiter ';' for one column with decimal commas, or --delimiter ',' for two."
        )
    widths = {len(line.split(" ")) for line in sample.strip().splitlines()}
    if not dialect.delimiter and len(widths) == 1 and widths != {1} and re.search(r"\d \d", sample):
        raise InputError(
            "Lines like 1 120 could be one number or two. Give --delimiter ' ' if spaces separate "
            "the columns, or --delimiter ';' for one column."
        )
    return dialect.delimiter or _NO_DELIMITER


def _may_be_one_column(sample: str) -> bool:
    """Whether each comma is either inside a lone number or, as in prose, before a space."""
    other_lines, lone_numbers = re.subn(r"(?m)^[-+]?[\d.]+,\d+$", "", sample)
    return lone_numbers > 0 and not re.search(r",(?! )", other_lines)


def _csv_rows(lines: Iterable[str], delimiter: str) -> Iterator[NumberedRow]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1  # a quoted cell can span several lines
    except csv.Error as error:
        raise InputError(f"Line {line} cannot be read ({error}). Check its quotes.") from error


def collect(rows: Iterable[NumberedRow], delimiter: str | None) -> CellGrid:
    """Gather rows into a grid, stopping at the first that is past the limits."""
    lines = array("q")
    field_counts = array("q")
    blank_lines = array("q")
    packed = []
    batch = []
    width = 0
    for line, row in rows:
        if not "".join(row).strip():
            blank_lines.append(line)
            continue
        batch.append(row)
        lines.append(line)
        field_counts.append(len(row))
        width = max(width, len(row))
        check_size(len(lines), width)
        if len(batch) == _BATCH_ROWS:
            packed.append(_pack(batch))
            batch = []
    packed.append(_pack(batch))

    table = pa.concat_tables(packed, promote_options="default").combine_chunks()
    del packed  # to keep the peak of memory down
    index = pd.Index(np.array(lines, dtype=int), name="line")
    return CellGrid(
        cells=_as_frame(table, index),
        field_counts=pd.Series(np.array(field_counts, dtype=int), index),
        blank_lines=np.array(blank_lines, dtype=int),
        delimiter=delimiter,
    )


def _pack(rows: Sequence[Sequence[str]]) -> pa.Table:
    """Return rows as an Arrow table of text, with nulls at the end of the shorter ones."""
    columns = [pa.array(cells, pa.large_string()) for cells in zip_longest(*rows)]
    return pa.table(columns, names=[str(position) for position in range(len(columns))])


def _as_frame(table: pa.Table, index: pd.Index) -> pd.DataFrame:
    columns = {}
    for position, cells in enumerate(table.columns):
        text = pd.arrays.ArrowStringArray(cells.fill_null(""))
        columns[position] = pd.Series(text, index).str.strip()
    return pd.DataFrame(columns, index)
