"""The sheets of an xlsx workbook, as grids of text cells."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING
from xml.etree.ElementTree import iterparse

from ppmle.cli.files.grid import CellGrid, NumberedRow, collect
from ppmle.cli.files.settings import MAX_BYTES
from ppmle.errors import InputError

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

# Stands for a formula with no saved value. Like a spreadsheet's own errors, it is no number.
_UNCALCULATED = "#UNCALCULATED!"


def sheet_grids(raw: bytes, sheet: str | None) -> dict[str, CellGrid]:
    """Read the worksheet called ``sheet``, or else every one that is not hidden, by name."""
    import openpyxl

    try:
        members = zipfile.ZipFile(io.BytesIO(raw)).infolist()
        if sum(member.file_size for member in members) > MAX_BYTES:
            raise InputError(f"The workbook unpacks to more than {MAX_BYTES:,} bytes, the limit.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
            return {
                worksheet.title: collect(_sheet_rows(worksheet), delimiter=None)
                for worksheet in _choose_sheets(book, sheet)
            }
    except InputError:
        raise
    except Exception as error:  # a damaged archive can fail in zipfile, zlib, XML or openpyxl
        raise InputError(f"The file is not a readable xlsx workbook ({error}).") from error


def _choose_sheets(book: Workbook, name: str | None) -> list[ReadOnlyWorksheet]:
    if name is None:
        chosen = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    else:
        chosen = [sheet for sheet in book.worksheets if sheet.title.lower() == name.lower()]
    if not chosen:
        raise InputError(f"There is no sheet {name!r}. The sheets are {book.sheetnames}.")
    return chosen


def _sheet_rows(sheet: ReadOnlyWorksheet) -> Iterator[NumberedRow]:
    uncalculated, merged_from_above = _hidden_cells(sheet)
    sheet.reset_dimensions()  # some programs record a size that cuts the table short
    above: dict[int, str] = {}
    merged_until: dict[int, int] = {}
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = dict(enumerate(map(_cell_text, values), start=1))
        cells |= dict.fromkeys(uncalculated.get(line, ()), _UNCALCULATED)
        if any(cells.values()):
            cells |= {
                column: above[column] for column, last in merged_until.items() if line <= last
            }
        for column, last in merged_from_above.get(line, ()):
            above[column] = cells.get(column, "")
            merged_until[column] = last
        width = max((column for column, text in cells.items() if text), default=0)
        yield line, [cells.get(column, "") for column in range(1, width + 1)]


def _hidden_cells(sheet: ReadOnlyWorksheet) -> tuple[dict[int, list], dict[int, list]]:
    """Find, by row, what openpyxl's quick reader shows as empty cells.

    Return the columns of formulas that were never calculated; and the column and the last row of
    each merged range that starts there.
    """
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    uncalculated: dict[int, list] = {}
    merged: dict[int, list] = {}
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "c" and element.get("t") != "str" and element.find("{*}f") is not None:
                if not element.findtext("{*}v"):
                    row, column = coordinate_to_tuple(element.attrib["r"])
                    uncalculated.setdefault(row, []).append(column)
            elif tag == "mergeCell":
                column, row, _, last = range_boundaries(element.attrib["ref"])
                merged.setdefault(row, []).append((column, last))
            elif tag == "row":
                element.clear()
    return uncalculated, merged


def _cell_text(value: object) -> str:
    """Write a worksheet's cell so that a number reads back exactly."""
    if value is None:
        return ""
    if isinstance(value, float):
        # 1.234 becomes 1.2340, which cannot be taken for a group of thousands.
        return re.sub(r"\.\d{3}$", r"\g<0>0", repr(value))
    return str(value)
