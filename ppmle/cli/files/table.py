"""A data frame whose columns answer to their names as a person would type them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import pandas as pd

from ppmle.errors import InputError

_MAX_QUOTED = 30  # names in one message; more would bury its remedy


class _MissingColumnError(InputError, KeyError):
    """A KeyError too, which ``DataFrame.get`` and its like expect."""

    __str__ = InputError.__str__


class DataTable(pd.DataFrame):
    """The table of a file, indexed by line.

    ``table["body_mass"]`` finds a column headed "Body Mass". A column that could not be read
    stays text, and raises its error only when it is asked for: a bad column that no model uses
    stops nothing.

    Attributes
    ----------
    headings
        For each column, every name that the file gives it.
    unnamed
        The columns with an empty heading, as row numbers written by pandas or R have.
    faults
        Why a column could not be read.
    cautions
        What to tell the user if a column is used.
    notes
        What to tell the user: how the file was read, and the cautions so far.
    """

    _metadata: ClassVar = ["headings", "unnamed", "faults", "cautions", "notes"]  # type: ignore[misc]
    headings: dict[str, list[str]]
    unnamed: set[str]
    faults: dict[str, str]
    cautions: dict[str, list[str]]
    notes: list[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.headings = {}
        self.unnamed = set()
        self.faults = {}
        self.cautions = {}
        self.notes = []

    @property
    def _constructor(self) -> type:  # copies and selections of rows stay tables
        return DataTable

    def __getitem__(self, key: Any) -> Any:
        if isinstance(self.columns, pd.MultiIndex):  # made by pandas, as in a pivot
            return super().__getitem__(key)
        if isinstance(key, str):
            return super().__getitem__(self._use_column(key))
        if isinstance(key, list) and all(isinstance(name, str) for name in key):
            columns = super().__getitem__([self._use_column(name) for name in key])
            return columns.set_axis(key, axis=1)
        return super().__getitem__(key)

    def _use_column(self, wanted: str) -> str:
        """Return the column's name in the table, after raising its fault or noting its cautions."""
        headings = {name: self.headings.get(name, [str(name)]) for name in self.columns}
        name = find_column(wanted, headings)
        if name in self.faults:
            raise InputError(self.faults[name])
        self.notes.extend(self.cautions.pop(name, []))
        return name


def find_column(wanted: str, headings: Mapping[str, list[str]]) -> str:
    """Return the one column that ``wanted`` names.

    An exact match comes first. Failing that, letter case, spaces and underscores are ignored.

    Parameters
    ----------
    wanted
        The name as the user typed it.
    headings
        For each column's name in the table, its headings in the file, the main one first.
    """
    found = [name for name, given in headings.items() if wanted == given[0]]
    if not found:
        if wanted in headings:  # the name made for a repeated heading, such as "x (column 2)"
            return wanted
        key = _normalised(wanted)
        found = [name for name, given in headings.items() if key in map(_normalised, given)]
    if len(found) > 1:
        raise InputError(f"{wanted!r} could mean any of the columns {quote_names(found)}.")
    if not found:
        raise _MissingColumnError(
            f"There is no column {wanted!r}. The columns are {quote_names(headings)}."
        )
    return found[0]


def quote_names(names: Iterable[str]) -> str:
    """Return names in quotes and between commas, counting those that are too many to show."""
    quoted = [repr(name) for name in names]
    text = ", ".join(quoted[:_MAX_QUOTED])
    if len(quoted) > _MAX_QUOTED:
        text += f" and {len(quoted) - _MAX_QUOTED} more"
    return text


def _normalised(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_]+", "", folded)
