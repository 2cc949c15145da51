"""The bytes of a text file or a workbook, turned into a grid of text."""

import csv
import io
import re
import warnings
import zipfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
from clevercsv import Detector

from ppmle.cli.files.settings import MAX_BYTES, MAX_CELLS, MAX_COLUMNS, Settings
from ppmle.errors import InputError

# A table of numbers has too few letters to tell code pages apart: given the choice, chardet takes
# most short Western headings for Cyrillic or Japanese. So the commonest is the only candidate.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE = 30_000
_BATCH = 500


@dataclass(frozen=True)
class Grid:
    """The rows of a file that are not blank.

    Attributes
    ----------
    cells
        Text without surrounding spaces, indexed by line; short rows are filled with "".
    fields
        How many fields each line had.
    blank
        The blank lines.
    delimiter
        What separated the fields; None for a worksheet.
    """

    cells: pd.DataFrame
    fields: pd.Series
    blank: np.ndarray
    delimiter: str | None


def check_size(rows: int, columns: int) -> None:
    """Refuse a table past the limits."""
    if columns > MAX_COLUMNS:
        raise InputError(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"The table has more than {MAX_CELLS:,} cells, which is the limit.")


def text_grid(raw: bytes, settings: Settings, notes: list[str]) -> Grid:
    """Read delimited text."""
    encoding = settings.encoding or _encoding(raw, notes)
    try:
        sample = _lines(raw, encoding).read(_SAMPLE).replace("\0", " ")
        if len(sample) == _SAMPLE:
            sample = sample.rpartition("\n")[0] or sample
        delimiter = settings.delimiter or _delimiter(sample)
        check_size(raw.count(b"\n"), 1)
        return _collect(_records(_lines(raw, encoding), delimiter), delimiter)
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


def _lines(raw: bytes, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(raw), encoding)


def _delimiter(sample: str) -> str:
    """Return the delimiter; for a single column, a character that text does not contain."""
    # Commas that all stand between digits belong to numbers: a header would have had one too.
    candidates = ";\t|" + ("," if re.search(r"(?<!\d),|,(?!\d)", sample) else "")
    dialect = Detector().detect(sample, delimiters=list(candidates), method="consistency")
    if dialect is None:
        raise InputError("Cannot tell what separates the columns. Give --delimiter.")
    if dialect.delimiter == "," and _may_be_one_column(sample):
        raise InputError(
            "Lines like 12,5 under a heading with a comma could be one number or two. Give "
            "--delimiter ';' for one column with decimal commas, or --delimiter ',' for two."
        )
    return dialect.delimiter or "\x1f"


def _may_be_one_column(sample: str) -> bool:
    """Whether each comma is either inside a lone number or, as in prose, before a space."""
    rest, numbers = re.subn(r"(?m)^[-+]?[\d.]+,\d+$", "", sample)
    return numbers > 0 and not re.search(r",(?! )", rest)


def _records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, Sequence[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            yield line, record
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Line {line} cannot be read ({error}). Check its quotes.") from error


def sheet_grids(raw: bytes, sheet: str | None) -> dict[str, Grid]:
    """Read the worksheet called ``sheet``, or else every one that is not hidden."""
    import openpyxl

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(raw)).infolist())
        if unpacked > MAX_BYTES:
            raise InputError(f"The workbook unpacks to more than {MAX_BYTES:,} bytes, the limit.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
            if sheet is None:
                pages = [page for page in book.worksheets if page.sheet_state == "visible"]
            else:
                pages = [page for page in book.worksheets if page.title.lower() == sheet.lower()]
            if not pages:
                raise InputError(f"There is no sheet {sheet!r}. The sheets are {book.sheetnames}.")
            return {page.title: _collect(_sheet_rows(page), None) for page in pages}
    except InputError:
        raise
    except Exception as error:  # a damaged archive can fail in zipfile, zlib, XML or openpyxl
        raise InputError(f"The file is not a readable xlsx workbook ({error}).") from error


def _sheet_rows(page: Any) -> Iterator[tuple[int, Sequence[str]]]:
    page.reset_dimensions()  # some programs record a size that cuts the table short
    for line, values in enumerate(page.iter_rows(values_only=True), start=1):
        row = [_as_text(value) for value in values]
        while row and not row[-1]:
            row.pop()
        yield line, row


def _as_text(value: Any) -> str:
    """Write a cell so that a number reads back exactly, and never as a group of thousands."""
    if isinstance(value, float):
        return re.sub(r"\.\d{3}$", r"\g<0>0", repr(value))
    return "" if value is None else str(value)


def _collect(rows: Iterable[tuple[int, Sequence[str]]], delimiter: str | None) -> Grid:
    # Packed in batches, since a Python string for every cell would take ten times the memory.
    frames, batch, width = [], [], 0
    lines, counts, blank = array("q"), array("q"), array("q")
    for line, row in rows:
        if not "".join(row).strip():
            blank.append(line)
            continue
        batch.append(row)
        lines.append(line)
        counts.append(len(row))
        width = max(width, len(row))
        check_size(len(lines), width)
        if len(batch) == _BATCH:
            frames.append(_pack(batch))
            batch = []
    if batch:
        frames.append(_pack(batch))
    index = pd.Index(np.array(lines, dtype=int), name="line")
    table = pa.concat_tables(frames or [pa.table({})], promote_options="default").combine_chunks()
    del frames
    columns = {
        position: pd.Series(pd.arrays.ArrowStringArray(values.fill_null("")), index).str.strip()
        for position, values in enumerate(table.columns)
    }
    fields = pd.Series(np.array(counts, dtype=int), index)
    return Grid(pd.DataFrame(columns, index), fields, np.array(blank, dtype=int), delimiter)


def _pack(batch: Sequence[Sequence[str]]) -> pa.Table:
    columns = [pa.array(values, pa.large_string()) for values in zip_longest(*batch)]
    return pa.table(columns, names=[str(position) for position in range(len(columns))])
